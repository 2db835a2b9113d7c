"""Scoring a folder of predicted masks, from fewscan or from any other tool."""

import math
from pathlib import Path
from typing import Any

from fewscan.errors import InputError, Problems, some
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv, write_json
from fewscan.progress import log
from fewscan.report.page import write_page
from fewscan.tasks.model_folder import DESCRIPTION
from fewscan.tasks.results import Prediction
from fewscan.tasks.segment.pairing import choose_pairs
from fewscan.tasks.segment.scores import (
    DEFAULT_TOLERANCE,
    METRICS,
    Evaluation,
    Reading,
    score_pairs,
)
from fewscan.tasks.segment.summary import score_sections, verdict, whom

_FILES = ("metrics.json", "cases.csv", "report.html")
_COLUMNS = ("image", "patient", "centre", "class", *METRICS, "true_volume", "predicted_volume")


def evaluate(
    results: Path,
    labels: Path,
    output: Path | None,
    *,
    cases: Path | None,
    scans: Path | None,
    spacing: tuple[float, ...] | None,
    tolerance: float | None,
    overwrite: bool,
) -> dict[str, Any]:
    problems, record = Problems(), Prediction.find(results)
    tolerance = DEFAULT_TOLERANCE if tolerance is None else tolerance
    if not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance must be 0 or more, not {tolerance:g}.")
    if output:
        with problems.gather():
            check_output(output, overwrite=overwrite)
            protect_inputs((output / name for name in _FILES), [cases] if cases else [])
            _protect_others(output)
    with problems.gather():
        pairs, notes = choose_pairs(results, labels, cases, scans, record)
        reading = Reading(spacing or (record.spacing if record else None))
        evaluation = score_pairs(pairs, reading, tolerance)
        if renamed := _renaming(evaluation, record, labels):
            evaluation = score_pairs(pairs, Reading(reading.spacing, renamed), tolerance)
            notes.append("The predictions' value {} was taken as the truth's {}.".format(*renamed))
    problems.raise_any()

    scores, basis = evaluation.scores(), " ".join([f"Scored on {whom(evaluation)}.", *notes])
    metrics = {"task": "segment", "basis": basis, **evaluation.failures(), "scores": scores}
    if output:
        with claim(output):
            sections = score_sections(evaluation, scores)
            write_json(output / "metrics.json", metrics)
            write_csv(output / "cases.csv", _COLUMNS, evaluation.rows())
            write_page(
                output / "report.html",
                "fewscan: segmentation scores",
                verdict(scores),
                basis,
                sections,
            )
    log.info("%s. %s", verdict(scores).rstrip("."), basis)
    return metrics


def _protect_others(output: Path) -> None:
    """A model's report, and a user's own table, have the same names as these results."""
    is_foreign = (output / "cases.csv").exists() and not (output / "metrics.json").exists()
    if is_foreign or (output / DESCRIPTION).exists():
        raise InputError(
            f"{output}: it holds a model, or a cases.csv that fewscan did not write. "
            "Give the scores a folder of their own."
        )


def _renaming(
    evaluation: Evaluation, record: Prediction | None, labels: Path
) -> tuple[int, int] | None:
    """Truth and predictions that share no value follow different conventions, such as 1 and 255."""
    scored = set(evaluation.classes)
    true = scored.intersection(v for scan in evaluation.scans for v in scan.true_values)
    found = scored.intersection(v for scan in evaluation.scans for v in scan.predicted_values)
    possible = set(record.classes[1:]) if record else found
    if not true or not found or true & possible:
        return None
    if len(true) > 1 or len(possible) > 1:
        raise InputError(
            f"{labels}: the masks here hold {some(sorted(true), 8)}, but the predictions hold "
            f"{some(sorted(possible), 8)}. Use the same values in both."
        )
    return possible.pop(), true.pop()
