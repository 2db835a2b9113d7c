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
from fewscan.report.scores import centre_sections, score_cell, sentence
from fewscan.report.viewer import POINT_INKS, Viewer
from fewscan.tasks.detect.scores import Judged, scale_of, unit_of
from fewscan.tasks.scored import Entry
from fewscan.tasks.views import View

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


METHODS = (
    "Detections were matched one to one to lesions, in falling order of score, and recall was read "
    "from the free-response ROC curve at 1, 5, 10, 15 and 20 false positives an image. The 95% "
    "intervals are from a bias-corrected and accelerated bootstrap over patients."
)


def meaning(verdict: str) -> str:
    text = "Recall is the share of the lesions that is found, at so many false alarms an image."
    return text * ("recall" in verdict)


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
        f"{unit_of(scans)}, or is a false positive. With each figure is its 95% interval, from "
        "resampling patients; it does not cover how much another seed would change the model."
    )
    curve = Picture(figures.froc_curve(metrics["froc"]), "FROC curve, with its 95% band.")
    columns = {"mean_recall": "Mean recall", "sensitivity": "Sensitivity"}
    columns |= {"precision": "Precision", "false_positives": "False positives an image"}
    return [
        Section("Scores", [note], score_table(metrics["scores"]), [curve]),
        *centre_sections(metrics["centres"], columns),
        *_examples(scans, hit_radius),
    ]


def _examples(scans: Sequence[Judged], hit_radius: float) -> list[Section]:
    """From the scan with the most errors, then others down to the one with the fewest."""
    shown = [scan for scan in scans if scan.grid and (scan.lesions or scan.false.any())]
    shown.sort(key=lambda scan: -(scan.false.sum() + (~scan.found).sum()))
    ranks = np.unique(np.linspace(0, len(shown) - 1, _SCANS_SHOWN if shown else 0).round())
    viewers: list[Viewer] = []
    galleries: dict[str, list[np.ndarray]] = {kind: [] for kind in _KINDS}
    for judged in (shown[int(rank)] for rank in ranks):
        try:
            scan = read_scan(judged.case.origin)
        except InputError:  # it has moved since, and the scores do not need it
            continue
        view, lesions = View.of(scan.grid), judged.lesions.places
        points = lesions[judged.found], lesions[~judged.found], judged.places[judged.false]
        places = [view.places(own[:, xyz_axes(scan.grid)]) for own in points]
        kinds, image = dict(zip(_KINDS, places, strict=True)), _as_shown(view.image(scan))
        reach = max(8, round(2.5 * hit_radius / scale_of(judged.grid)[0]))
        for kind, own in kinds.items():
            galleries[kind] += [
                marks.around(image, at, reach) for at in own[: _A_GALLERY // len(ranks)]
            ]
        if len(viewers) < _WHOLE_IMAGES:
            levels = np.vstack(places[1:] + places[:1])[:, 0].round().clip(0, view.shape[0] - 1)
            side = 1400 if view.shape[0] == 1 else 512
            canvas = view.canvas(int(levels[0]), side=side, including=levels.astype(int).tolist())
            counts = ", ".join(f"{len(own)} {kind.lower()}" for kind, own in kinds.items())
            viewers.append(
                canvas.viewer(f"{judged.case.name}: {counts}.", image, canvas.points(kinds))
            )
    pictures = [
        Picture(marks.gallery(own, index), f"{kind}, zoomed, each at its own contrast.", wide=True)
        for index, (kind, own) in enumerate(galleries.items())
        if own
    ]
    section = Section(
        "Worst cases",
        ["At the working threshold. The scan with the most errors comes first."],
        pictures=pictures,
        key=list(zip(POINT_INKS, _KINDS, strict=True)),
        viewers=viewers,
        tiles="large",
        is_private=True,
    )
    return [section] * bool(viewers)


def _as_shown(image: np.ndarray) -> np.ndarray:
    low, high = np.percentile(sample_values(image), [0.1, 99.9])
    scale = np.float32(255 / (high - low or 1))
    return np.stack([((v - np.float32(low)) * scale).clip(0, 255).astype(np.uint8) for v in image])
