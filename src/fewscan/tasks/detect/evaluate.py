"""Scoring a table of detections."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.cohort.cases import IMAGE_HEADINGS, Case
from fewscan.cohort.files import Images, as_named, find_images
from fewscan.cohort.names import NameIndex
from fewscan.errors import InputError, Problems, some
from fewscan.io.formats import read_scan
from fewscan.io.layouts import has_table
from fewscan.io.points import Points, read_point_rows
from fewscan.io.scan import Grid
from fewscan.io.tables import plain_heading
from fewscan.parallel import map_files
from fewscan.report.closing import Reporting
from fewscan.tasks.detect.labels import Marks, read_marks
from fewscan.tasks.detect.scores import (
    Judged,
    all_scores,
    check_hit_radius,
    hit_radius_for,
    scale_of,
)
from fewscan.tasks.detect.summary import score_sections
from fewscan.tasks.results import DETECTIONS, Prediction
from fewscan.tasks.scored import (
    check_any_labelled,
    check_scores_folder,
    choose_scored,
    deliver,
    gather_cases,
    note,
)

_COLUMNS = ("image", "patient", "centre", "lesions", "found", "false_positives")
_SCORE_HEADINGS = ("score", "probability", "confidence")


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
    hit_radius: float | None = None,
    coordinates: str | None = None,
    score: str | None = None,
) -> dict[str, Any]:
    table = results / DETECTIONS if results.is_dir() else results
    check_hit_radius(hit_radius)
    if output:
        check_scores_folder(output, [table, labels, *filter(None, [cases])], overwrite=overwrite)
    record = Prediction.find(table.parent) if table.name == DETECTIONS else None
    spacing = spacing or (record.spacing if record else None)
    files = find_images(scans, skip=[labels]) if scans else {}
    if record and not scans:
        files = record.sources(table.parent)
    elif record:  # its names count, wherever the scans now lie
        index = NameIndex(files)
        files = {
            name: files[moved] for name in record.tried() if (moved := index.find(name, scans))
        }
    found = _read_detections(table, files, score)
    tried = (record.tried() if record else {name: as_named(name) for name in found}) | files
    marks = read_marks(labels, tried, coordinates, scans)
    _check_names(marks, set(tried), table, is_complete=bool(record or files))
    if not record and not files:  # a scan without detections has no row, and must still count
        tried |= {name: as_named(name) for name in marks.by_scan}
    tried = dict(sorted(tried.items()))
    known = gather_cases(tried, marks.names, [labels] * has_table(labels), cases)
    chosen, notes = choose_scored(known, marks.by_scan, tried, record.taught if record else ())
    if silent := [case.name for case in chosen if case.name not in found]:
        notes.append(note("Scored as having no detection", silent))

    if score:
        notes.append(f"Ranked by {score}; what is accepted still follows the final score.")

    failed = record.failed if record else {}
    readable = {name: path for name, path in files.items() if name not in failed}
    lost = {case.name for case in chosen if files} - readable.keys() - found.keys()
    truths = map_files(
        lambda case: _truth(case, marks, readable, spacing, case.name in lost),
        chosen,
        "Reading labels",
    )
    radius = hit_radius or (record.hit_radius if record else None) or _radius_of(truths, labels)
    judged = []
    for case, (grid, lesions) in zip(chosen, truths, strict=True):
        own = found.get(case.name, np.zeros((0, 6)))
        proposed = Marks(table, {case.name: Points(own[:, :3], own[:, 3])}, {})
        places = proposed.on(case.name, grid, case.origin).places  # checked as labels are
        accepted = np.nan_to_num(own[:, 5], nan=1)
        judged.append(Judged.of(case, grid, lesions, places, own[:, 4], accepted, radius))
    metrics: dict[str, Any] = {"task": "detect", "hit_radius": radius} | all_scores(judged)
    rows = (
        (s.case.name, s.case.patient, s.case.centre, len(s.lesions), s.found.sum(), s.false.sum())
        for s in judged
    )
    return deliver(
        metrics,
        chosen,
        notes,
        output,
        reporting,
        table=(_COLUMNS, (dict(zip(_COLUMNS, row, strict=True)) for row in rows)),
        sections=lambda: score_sections(judged, metrics, radius),
    )


def _check_names(marks: Marks, tried: set[str], table: Path, *, is_complete: bool) -> None:
    """`is_complete` if `tried` holds the scans without detections too."""
    labels = marks.source
    check_any_labelled(tried, marks.by_scan, labels, table)
    strays, unlabelled = marks.by_scan.keys() - tried, tried - marks.by_scan.keys()
    if strays and unlabelled and is_complete and labels.is_file():
        raise InputError(
            f"{labels}: no scan matches {some(sorted(strays))}, while {some(sorted(unlabelled))} "
            "have no row. A misspelt name would hide lesions. Correct the names; or give each scan "
            "without lesions a row with blank x and y."
        )


def _read_detections(table: Path, files: Images, score: str | None) -> dict[str, np.ndarray]:
    """For each scan, (x, y, z, radius, score, accepted)."""
    headings = (plain_heading(score),) if score else _SCORE_HEADINGS
    rows, found = read_point_rows(
        table, IMAGE_HEADINGS, may_be_empty=True, score=headings, accepted=("accepted",)
    )
    if any(np.isnan(own[:, 4]).any() for own in found.values()):
        raise InputError(
            f"{table}: each detection needs a number under '{score or 'score'}'. Add it."
        )
    if rows and rows[0].headings["x"] in ("xmm", "coordx"):
        raise InputError(
            f"{table}: it gives mm. Give detections as x, y and z in the scan's indices."
        )
    problems = Problems()
    matched = NameIndex(files).match(found, table, problems)
    problems.raise_any()
    by_scan: dict[str, list[np.ndarray]] = {}
    for given, own in found.items():
        by_scan.setdefault(matched.get(given, given), []).append(own)
    return {name: np.vstack(parts) for name, parts in by_scan.items()}


def _truth(
    case: Case,
    marks: Marks,
    files: Images,
    spacing: tuple[float, ...] | None,
    is_lost: bool,
) -> tuple[Grid | None, Points]:
    grid = read_scan(case.origin, spacing).grid if case.name in files else None
    if is_lost and isinstance(given := marks.by_scan[case.name], Points):
        # It was not predicted, so its lesions are missed wherever they are.
        return None, Points(np.zeros_like(given.places), np.full(len(given), np.nan))
    lesions = marks.on(case.name, grid, case.origin)
    if grid is None and lesions.places[:, 2].any():
        raise InputError("Distances in a volume are in mm, which needs its spacing. Give --scans.")
    return grid, lesions


def _radius_of(truths: Sequence[tuple[Grid | None, Points]], labels: Path) -> float:
    radii = np.concatenate([lesions.radii * scale_of(grid)[0] for grid, lesions in truths])
    if np.isnan(radii).all():
        raise InputError(
            f"{labels}: it gives no lesion's size, so it is unknown how near a hit must be. "
            "Give --hit-radius."
        )
    return hit_radius_for(2 * float(np.nanmedian(radii)))
