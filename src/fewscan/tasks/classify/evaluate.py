"""Scoring a table of predicted classes or grades."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case, read_cases
from fewscan.errors import InputError, Problems, some
from fewscan.io.outputs import claim, write_csv, write_json
from fewscan.progress import log
from fewscan.report.page import write_page
from fewscan.tasks.classify.labels import class_key, class_order, grades_between, read_labels
from fewscan.tasks.classify.predictions import Target, read_predictions
from fewscan.tasks.classify.scores import Outcomes, joint_accuracy, target_scores
from fewscan.tasks.classify.summary import target_sections, verdict
from fewscan.tasks.results import TABLE
from fewscan.tasks.scored import check_scores_folder, choose_scored, whom

MOST_CLASSES = 200
_FACTS = ("patient", "centre", "split")
_COLUMNS = ("image", "patient", "centre", "target", "truth", "predicted", "right")


def evaluate(
    results: Path,
    labels: Path,
    output: Path | None,
    *,
    overwrite: bool,
    cases: Path | None = None,
    target: Sequence[str] = (),
    order: Sequence[str] | None = None,
) -> dict[str, Any]:
    problems, table = Problems(), results / TABLE if results.is_dir() else results
    if output:
        with problems.gather():
            check_scores_folder(
                output, [table, labels, *filter(None, [cases])], overwrite=overwrite
            )
    outcomes = []
    with problems.gather():
        targets = read_predictions(table, target)
        tried = dict.fromkeys(name for each in targets for name in each.by_scan)
        truths = read_labels(labels, [each.name for each in targets], tried)
        if truths.keys().isdisjoint(tried):
            raise InputError(
                f"{labels}: no label here is for a scan in {table} ({some(tried)}). "
                "Name the scans alike in both."
            )
        chosen, notes = choose_scored(_cases([*tried, *truths], labels, cases, truths), tried)
        for predicted in targets:
            with problems.gather():
                outcomes.append(_outcomes(predicted, chosen, truths, order, table))
    problems.raise_any()

    scores = [entry for each in outcomes for entry in target_scores(each)] + joint_accuracy(
        outcomes
    )
    centres: dict[str, list[dict[str, Any]]] = {}
    for each in outcomes:
        for centre, part in each.by_centre().items():
            centres.setdefault(centre, []).extend(target_scores(part))
    basis = " ".join([f"Scored on {whom(chosen)}.", *notes])
    metrics = {
        "task": "grade" if all(each.graded for each in outcomes) else "classify",
        "basis": basis,
        "scores": scores,
        "centres": centres,
        "confusion": {
            each.target: {"classes": each.classes, "counts": each.confusion().astype(int).tolist()}
            for each in outcomes
        },
    }
    if output:
        sections = [
            section for each in outcomes for section in target_sections(each, scores, centres)
        ]
        with claim(output):
            write_json(output / "metrics.json", metrics)
            write_csv(output / "cases.csv", _COLUMNS, _rows(outcomes))
            write_page(output / "report.html", "fewscan: scores", verdict(scores), basis, sections)
    log.info("%s. %s", verdict(scores), basis)
    return metrics


def _cases(
    names: list[str], labels: Path, table: Path | None, truths: dict[str, Any]
) -> list[Case]:
    """The labelled cases. Patient, centre and split count in the labels' table too."""
    images = {name: Path(name) for name in names}
    rows = read_cases(images, labels if labels.is_file() else None, labels_too=True)
    if table:
        rows = [
            replace(own, **{fact: getattr(other, fact) or getattr(own, fact) for fact in _FACTS})
            for own, other in zip(rows, read_cases(images, table), strict=True)
        ]
    return [case for case in rows if case.name in truths]


def _outcomes(
    target: Target,
    chosen: Sequence[Case],
    truths: dict[str, dict[str, str]],
    order: Sequence[str] | None,
    table: Path,
) -> Outcomes:
    cases = [case for case in chosen if target.name in truths[case.name]]
    if not cases:
        raise InputError(
            f"{table}: none of its scored scans has a label for {target.name}. "
            "Leave it out with --target."
        )
    if missing := [case.name for case in cases if case.name not in target.by_scan]:
        raise InputError(
            f"{table}: it has no {target.name} for {some(missing)}, and leaving hard scans out "
            "would flatter the score. Predict them, or remove them from the labels."
        )
    true = [truths[case.name][target.name] for case in cases]
    found = [target.by_scan[case.name] for case in cases]
    named = [*found[0].probabilities, *(predicted.name for predicted in found)]
    true_keys, named_keys = ({class_key(name) for name in names} for names in (true, named))
    if len(true_keys) > 1 and true_keys.isdisjoint(named_keys):
        raise InputError(
            f"{table}: it calls the classes of {target.name} {some(sorted(named_keys), 8)}, but "
            f"the labels call them {some(sorted(true_keys), 8)}. Use the same names in both."
        )
    graded = target.graded or bool(order)
    absent = (
        grades_between([*true, *named]) if graded and not (order or found[0].probabilities) else []
    )
    classes = class_order([*true, *named, *absent], order, target.name, graded=graded)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{table}: {target.name} has {len(classes)} different values, and the limit is "
            f"{MOST_CLASSES} classes. Give class names there, and probabilities "
            f"under {target.name}_p_CLASS."
        )
    index = {class_key(name): place for place, name in enumerate(classes)}
    return Outcomes(
        target=target.name,
        classes=classes,
        graded=graded,
        cases=cases,
        truth=np.array([index[class_key(name)] for name in true]),
        predicted=np.array([index[class_key(predicted.name)] for predicted in found]),
        probabilities=_probabilities([predicted.probabilities for predicted in found], index),
        directions=None if found[0].direction is None else np.array([p.direction for p in found]),
    )


def _probabilities(rows: list[dict[str, float]], index: dict[str, int]) -> np.ndarray | None:
    """(cases, classes). A class without a column has none, unless it is the other of two."""
    if not rows[0]:
        return None
    given = [index[class_key(name)] for name in rows[0]]
    probabilities = np.zeros((len(rows), len(index)))
    probabilities[:, given] = [list(row.values()) for row in rows]
    if len(index) == 2 and len(given) == 1:
        probabilities[:, 1 - given[0]] = 1 - probabilities[:, given[0]]
    return probabilities


def _rows(outcomes: Sequence[Outcomes]) -> Iterator[dict[str, Any]]:
    for each in outcomes:
        for case, true, found in zip(each.cases, each.truth, each.predicted, strict=True):
            names = each.classes[true], each.classes[found]
            values = case.name, case.patient, case.centre, each.target, *names, int(true == found)
            yield dict(zip(_COLUMNS, values, strict=True))
