"""Scoring a table of predicted classes or grades."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from fewscan.errors import InputError, Problems, some
from fewscan.io.outputs import claim, write_csv, write_json
from fewscan.progress import log
from fewscan.report.page import write_page
from fewscan.tasks.classify.alignment import align
from fewscan.tasks.classify.labels import Order, order_for, read_labels
from fewscan.tasks.classify.predictions import read_predictions
from fewscan.tasks.classify.scores import Outcomes, all_scores
from fewscan.tasks.classify.summary import score_sections, verdict
from fewscan.tasks.results import TABLE, Prediction
from fewscan.tasks.scored import check_scores_folder, choose_scored, gather_cases, whom

_COLUMNS = ("image", "patient", "centre", "target", "truth", "predicted", "right")


def evaluate(
    results: Path,
    labels: Path,
    output: Path | None,
    *,
    overwrite: bool,
    cases: Path | None = None,
    target: Sequence[str] = (),
    order: Order | None = None,
) -> dict[str, Any]:
    problems, table = Problems(), results / TABLE if results.is_dir() else results
    if output:
        with problems.gather():
            check_scores_folder(
                output, [table, labels, *filter(None, [cases])], overwrite=overwrite
            )
    outcomes = []
    with problems.gather():
        record = Prediction.find(table.parent) if table.name == TABLE else None
        targets = read_predictions(table, target)
        tried = targets[0].by_scan.keys()
        truths = read_labels(labels, [each.name for each in targets], tried)
        if tried.isdisjoint(truths.by_scan):
            raise InputError(
                f"{labels}: no label here is for a scan in {table} ({some(tried)}). "
                "Name the scans alike in both."
            )
        known = gather_cases(
            tried, truths.names, [table, *([labels] if labels.is_file() else [])], cases
        )
        chosen, notes = choose_scored(known, truths.by_scan, tried, record.taught if record else ())
        for predicted in targets:
            if predicted.name not in truths.targets:
                notes.append(f"The labels have nothing for the column {predicted.name}.")
                continue
            with problems.gather():
                name, grades = predicted.name, record.grades if record else {}
                true = [classes[name] for classes in truths.by_scan.values() if name in classes]
                own = order_for(order, name, true, [each.name for each in targets])
                outcomes.append(
                    align(predicted, chosen, truths, own, table, known=grades.get(name, ()))
                )
    problems.raise_any()

    basis = " ".join([f"Scored on {whom(chosen)}.", *notes])
    task = "grade" if all(each.graded for each in outcomes) else "classify"
    metrics: dict[str, Any] = {"task": task, "basis": basis} | all_scores(outcomes)
    scores = metrics["scores"]
    if output:
        sections = score_sections(outcomes, metrics)
        with claim(output):
            write_json(output / "metrics.json", metrics)
            write_csv(output / "cases.csv", _COLUMNS, _rows(outcomes))
            write_page(output / "report.html", "fewscan: scores", verdict(scores), basis, sections)
    log.info("%s. %s", verdict(scores), basis)
    return metrics


def _rows(outcomes: Sequence[Outcomes]) -> Iterator[dict[str, Any]]:
    for each in outcomes:
        for case, true, found in zip(each.cases, each.truth, each.predicted, strict=True):
            names = each.classes[true], each.classes[found]
            values = case.name, case.patient, case.centre, each.target, *names, int(true == found)
            yield dict(zip(_COLUMNS, values, strict=True))
