"""Scoring a table of predicted classes or grades."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.cohort.files import as_named
from fewscan.errors import InputError, Problems
from fewscan.io.formats import read_scan
from fewscan.io.layouts import has_table
from fewscan.io.scan import Scan
from fewscan.report.closing import Reporting
from fewscan.tasks.classify.alignment import align
from fewscan.tasks.classify.labels import Order, order_for, read_labels
from fewscan.tasks.classify.pictures import case_sections
from fewscan.tasks.classify.predict import saliency_file
from fewscan.tasks.classify.predictions import read_predictions
from fewscan.tasks.classify.scores import Outcomes, all_scores
from fewscan.tasks.classify.summary import score_sections
from fewscan.tasks.results import TABLE, Prediction
from fewscan.tasks.scored import (
    check_any_labelled,
    check_scores_folder,
    choose_scored,
    deliver,
    gather_cases,
)
from fewscan.tasks.views import read_map

_COLUMNS = ("image", "patient", "centre", "target", "truth", "predicted", "right")


def evaluate(
    results: Path,
    labels: Path,
    output: Path | None,
    *,
    overwrite: bool,
    reporting: Reporting,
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
        known = record.tried() if record else {}
        tried = {name: known.get(name) or as_named(name) for name in targets[0].by_scan}
        truths = read_labels(labels, [each.name for each in targets], tried)
        check_any_labelled(tried, truths.by_scan, labels, table)
        listed = gather_cases(
            tried, truths.names, [table, *([labels] if has_table(labels) else [])], cases
        )
        chosen, notes = choose_scored(
            listed, truths.by_scan, tried, record.taught if record else ()
        )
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

    def look(case: Case, target: str) -> tuple[Scan, np.ndarray | None]:
        assert record
        if case.name not in sources:
            raise InputError(f"{case.name} is no longer where it was.")
        scan = read_scan(sources[case.name], record.spacing)
        file = saliency_file(target, case.name, scan)
        return scan, read_map(table.parent / file, scan) if file in record.maps else None

    sources = record.sources(table.parent) if record and output else {}
    task = "grade" if all(each.graded for each in outcomes) else "classify"
    metrics: dict[str, Any] = {"task": task} | all_scores(outcomes)
    return deliver(
        metrics,
        chosen,
        notes,
        output,
        reporting,
        table=(_COLUMNS, _rows(outcomes)),
        sections=lambda: (
            score_sections(outcomes, metrics) + (case_sections(outcomes, look) if sources else [])
        ),
    )


def _rows(outcomes: Sequence[Outcomes]) -> Iterator[dict[str, Any]]:
    for each in outcomes:
        for case, true, found in zip(each.cases, each.truth, each.predicted, strict=True):
            names = each.classes[true], each.classes[found]
            values = case.name, case.patient, case.centre, each.target, *names, int(true == found)
            yield dict(zip(_COLUMNS, values, strict=True))
