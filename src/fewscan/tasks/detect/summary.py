"""Detection scores in words, tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fewscan.cohort.fingerprint import sample_values
from fewscan.errors import InputError, count
from fewscan.io.formats import read_scan
from fewscan.io.points import xyz_axes
from fewscan.metrics.detection import RATES
from fewscan.report import figures, marks
from fewscan.report.page import Cell, Picture, Section, Table
from fewscan.report.scores import score_cell, sentence
from fewscan.tasks.detect.scores import Entry, Judged, scale_of, unit_of

_NAMES = {
    "mean_recall": "Mean recall at the five rates below",
    **{
        f"recall_at_{rate}": f"Recall at {count(rate, 'false positive')} an image" for rate in RATES
    },
    "sensitivity": "Sensitivity at the working threshold",
    "precision": "Precision at the working threshold",
    "false_positives": "False positives an image at the working threshold",
}
_KINDS = ("Found", "Missed", "False")
_WHOLE_IMAGES, _SCANS_SHOWN, _A_GALLERY = 2, 4, 16


def verdict(scores: Sequence[Entry]) -> str:
    found = {entry["metric"]: entry for entry in scores if entry["class"] is None}
    if "mean_recall" not in found:
        return sentence("No scan has a lesion. False positives an image:", found["false_positives"])
    return sentence("Mean recall at 1 to 20 false positives an image:", found["mean_recall"])


def score_table(scores: Sequence[Entry]) -> Table:
    rows = [
        [
            Cell(f"Sensitivity, diameter {e['class']}", count(e["scans"], "lesion"))
            if e["class"]
            else Cell(_NAMES[e["metric"]]),
            score_cell(e),
        ]
        for e in scores
    ]
    return Table(["", "Score"], rows)


def score_sections(
    scans: Sequence[Judged], metrics: Mapping[str, Any], hit_radius: float
) -> list[Section]:
    note = (
        f"{count(sum(len(scan.lesions) for scan in scans), 'lesion')}. In falling order of score, "
        f"each detection claims the nearest unclaimed lesion within {hit_radius:g} "
        f"{unit_of(scans)}, or is a false positive. Beneath each figure is its 95% interval, from "
        "resampling patients; it does not cover how much another seed would change the model."
    )
    curve = Picture(figures.froc_curve(metrics["froc"]), "FROC curve, with its 95% band.")
    key = [(marks.INKS[index], kind) for index, kind in enumerate(_KINDS)]
    sections = [Section("Scores", [note], score_table(metrics["scores"]), [curve])]
    if pictures := _pictures(scans, hit_radius):
        sections.append(Section("At the working threshold", pictures=pictures, key=key))
    return sections


def _pictures(scans: Sequence[Judged], hit_radius: float) -> list[Picture]:
    """From the scan with the most errors, then others down to the one with the fewest."""
    shown = [scan for scan in scans if scan.grid and (scan.lesions or scan.false.any())]
    shown.sort(key=lambda scan: -(scan.false.sum() + (~scan.found).sum()))
    places = np.unique(np.linspace(0, len(shown) - 1, _SCANS_SHOWN if shown else 0).round())
    pictures: list[Picture] = []
    galleries: list[list[np.ndarray]] = [[] for _ in _KINDS]
    for scan in (shown[int(place)] for place in places):
        try:
            image = _as_shown(scan)
        except InputError:  # it has moved since, and the scores do not need it
            continue
        kinds = (
            scan.lesions.places[scan.found],
            scan.lesions.places[~scan.found],
            scan.places[scan.false],
        )
        reach = max(8, round(2.5 * hit_radius / scale_of(scan.grid)[0]))
        for gallery, points in zip(galleries, kinds, strict=True):
            gallery += [
                marks.around(image, point, reach) for point in points[: _A_GALLERY // len(places)]
            ]
        if len(pictures) < _WHOLE_IMAGES:
            counts = ", ".join(
                f"{len(p)} {kind.lower()}" for p, kind in zip(kinds, _KINDS, strict=True)
            )
            caption = f"{scan.case.name}: {counts}."
            pictures.append(Picture(marks.marked_image(image, kinds), caption, wide=True))
    return pictures + [
        Picture(
            marks.gallery(patches, index), f"{kind}, zoomed, each at its own contrast.", wide=True
        )
        for index, (kind, patches) in enumerate(zip(_KINDS, galleries, strict=True))
        if patches
    ]


def _as_shown(judged: Judged) -> np.ndarray:
    """uint8, (z, y, x, 1 or 3)."""
    scan = read_scan(judged.case.path)
    voxels = scan.voxels if scan.colour else scan.voxels[:1]
    low, high = np.percentile(sample_values(voxels), [0.1, 99.9])
    scaled = np.stack(
        [((v - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8) for v in voxels], -1
    )
    return scaled.transpose(*xyz_axes(scan.grid)[::-1], 3)
