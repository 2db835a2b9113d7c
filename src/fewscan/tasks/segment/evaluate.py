"""Scoring a folder of predicted masks, from fewscan or from any other tool."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.errors import InputError, Problems, some
from fewscan.io.legend import Legend, legend_of
from fewscan.io.scan import Scan
from fewscan.report.closing import Reporting
from fewscan.tasks.results import Prediction
from fewscan.tasks.scored import check_scores_folder, deliver
from fewscan.tasks.segment.pairing import choose_pairs
from fewscan.tasks.segment.predict import UNCERTAINTY
from fewscan.tasks.segment.scores import (
    DEFAULT_TOLERANCE,
    METRICS,
    Evaluation,
    Reading,
    ScanScores,
    score_pairs,
)
from fewscan.tasks.segment.summary import score_sections
from fewscan.tasks.views import read_map

_COLUMNS = ("image", "patient", "centre", "class", *METRICS, "true_volume", "predicted_volume")


def evaluate(
    results: Path,
    labels: Path,
    output: Path | None,
    *,
    overwrite: bool,
    reporting: Reporting,
    cases: Path | None = None,
    scans: Path | None = None,
    spacing: tuple[float, ...] | None = None,
    tolerance: float | None = None,
    target: Sequence[str] = (),
    ignore: int | str | None = None,
) -> dict[str, Any]:
    problems, record = Problems(), Prediction.find(results)
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    if not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance must be 0 or more, not {tolerance:g}.")
    if output:
        with problems.gather():
            check_scores_folder(output, [cases] if cases else [], overwrite=overwrite)
    with problems.gather():
        pairs, notes = choose_pairs(results, labels, cases, scans, record)
        masks = [pair.truth for pair in pairs]
        masks += [pair.predicted for pair in pairs if pair.predicted and not record]
        legend = record.legend if record and record.legend != Legend() else legend_of(labels)
        legend = legend.including(masks, target, ignore)
        reading = Reading(spacing or (record.spacing if record else None), legend)
        evaluation = score_pairs(pairs, reading, tolerance)
        if renamed := _renaming(evaluation, record, labels):
            evaluation = score_pairs(pairs, replace(reading, renamed=renamed), tolerance)
            notes.append("The predictions' value {} was taken as the truth's {}.".format(*renamed))
        true = {value for scan in evaluation.scans for value in scan.true_values}
        if strangers := sorted(set(evaluation.classes) - true):
            notes.append(f"Predicted, but in no true mask: label {some(strangers, 8)}.")
    problems.raise_any()

    def doubt(scan: Scan, scores: ScanScores) -> np.ndarray | None:
        file = f"{UNCERTAINTY}/{record.written.get(scores.pair.case.name)}" if record else ""
        return read_map(results / file, scan) if record and file in record.maps else None

    metrics = {"task": "segment", **evaluation.failures(), **evaluation.metrics()}
    return deliver(
        metrics,
        evaluation.cases,
        notes,
        output,
        reporting,
        table=(_COLUMNS, evaluation.rows()),
        sections=lambda: score_sections(evaluation, metrics, doubt),
    )


def _renaming(
    evaluation: Evaluation, record: Prediction | None, labels: Path
) -> tuple[int, int] | None:
    """Truth and predictions that share no value follow different conventions, such as 1 and 255."""
    scored = set(evaluation.classes)
    true = scored.intersection(v for scan in evaluation.scans for v in scan.true_values)
    found = scored.intersection(v for scan in evaluation.scans for v in scan.predicted_values)
    possible = set(record.classes[1:]) if record else found
    # Where only the predictions hold 0, the truth's lowest value may well be its background.
    shifted = len(true) > 1 and not any(0 in scan.true_values for scan in evaluation.scans)
    shifted &= any(0 in scan.predicted_values for scan in evaluation.scans)
    if not shifted and (not true or not found or true & possible):
        return None
    if len(true) > 1 or len(possible) > 1:
        raise InputError(
            f"{labels}: the masks here hold {some(sorted(true), 8)}, but the predictions hold "
            f"{some(sorted(possible), 8)}. Use the same values in both."
        )
    return possible.pop(), true.pop()
