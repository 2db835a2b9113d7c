"""Scoring a folder of predicted masks, from fewscan or from any other tool."""

import math
from pathlib import Path
from typing import Any

from fewscan.cohort.cases import Case, read_cases
from fewscan.cohort.files import NameIndex, find_images
from fewscan.errors import InputError, Problems, some
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv, write_json
from fewscan.progress import log
from fewscan.report.page import write_page
from fewscan.tasks.results import Prediction
from fewscan.tasks.segment.predict import UNCERTAINTY
from fewscan.tasks.segment.scores import DEFAULT_TOLERANCE, METRICS, Pair, Reading, score_pairs
from fewscan.tasks.segment.summary import count, score_sections, verdict, whom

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
            protect_inputs((output / name for name in _FILES), [cases] if cases else [])
            check_output(output, overwrite=overwrite)
    with problems.gather():
        pairs, notes = _pair(results, labels, cases, scans, record)
        reading = Reading(spacing or (record.spacing if record else None))
        evaluation = score_pairs(pairs, reading, tolerance)
    problems.raise_any()

    if evaluation.reading.binary:
        notes.append("The values 1 and 255 were taken as the same foreground.")
    scores, basis = evaluation.scores(), " ".join([f"Scored on {whom(evaluation)}.", *notes])
    metrics = {"task": "segment", "basis": basis, **evaluation.failures(), "scores": scores}
    if output:
        with claim(output):
            sections = score_sections(evaluation, scores)
            write_csv(output / "cases.csv", _COLUMNS, evaluation.rows())
            write_page(
                output / "report.html",
                "fewscan: segmentation scores",
                verdict(scores),
                basis,
                sections,
            )
            write_json(output / "metrics.json", metrics)
    log.info("%s. %s", verdict(scores).rstrip("."), basis)
    return metrics


def _pair(
    results: Path, labels: Path, table: Path | None, scans: Path | None, record: Prediction | None
) -> tuple[list[Pair], list[str]]:
    """The pairs to score, and a sentence on each group of scans that is left out."""
    failed = record.failed if record else {}
    scan_names = {mask: name for name, mask in record.written.items()} if record else {}
    masks = find_images(results, skip=[labels, *([results / UNCERTAINTY] if record else [])])
    predicted = {scan_names.get(name, name): path for name, path in masks.items()}
    stale = NameIndex(failed)
    predicted = {name: path for name, path in predicted.items() if not stale.find(name, path)}
    named = predicted | {name: results / name for name in failed}
    index = NameIndex(named)
    truths, unpredicted = index.pair(find_images(labels, skip=[results]))
    if not truths:
        raise InputError(
            f"{labels}: no mask here is named like a prediction in {results} (such as "
            f"{some(named)}). Give the folder with those scans' true masks."
        )
    if scans:
        sources = index.pair(find_images(scans))[0]
    else:
        sources = {name: results / record.scans / name for name in named} if record else {}

    every = read_cases(named, table)
    chosen, split = _held_out([case for case in every if case.name in truths])
    left_out = {
        "No true mask, so not scored": [name for name in named if name not in truths],
        "No prediction, so not scored": [path.name for path in unpredicted],
        f"Not in the {split or 'held-out'} split, so not scored": sorted(
            truths.keys() - {c.name for c in chosen}
        ),
        "Prediction failed, so scored as empty": [c.name for c in chosen if c.name in failed],
    }
    notes = [
        f"{why}: {count(len(names), 'scan')} ({some(names)})."
        for why, names in left_out.items()
        if names
    ]
    if split == "train":
        notes.append("The table marks them for training: if the model saw them, this flatters it.")
    return [
        Pair(c, predicted.get(c.name), truths[c.name], sources.get(c.name)) for c in chosen
    ], notes


def _held_out(cases: list[Case]) -> tuple[list[Case], str]:
    """Scans of different splits never share a mean: the test's lead, then the validation's."""
    split = next(s for s in ("test", "val", "", "train") if any(case.split == s for case in cases))
    return [case for case in cases if case.split == split], split
