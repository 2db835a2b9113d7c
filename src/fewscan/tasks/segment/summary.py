"""Segmentation scores in words, tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from fewscan.errors import count
from fewscan.report import figures
from fewscan.report.page import Cell, Picture, Section, Table
from fewscan.report.scores import centre_sections, score_cell, sentence
from fewscan.tasks.segment.overlays import Doubt, example_viewers
from fewscan.tasks.segment.scores import Evaluation

Scores = Sequence[dict[str, Any]]

_COLUMNS = {
    "dice": "Dice",
    "jaccard": "Jaccard",
    "surface_dice": "Surface Dice",
    "hd95": "HD95",
    "asd": "ASD",
    "volume_error": "Size error",
}


METHODS = (
    "Overlap (Dice, Jaccard, surface Dice) and surface distances were computed for each scan and "
    "class on the scan's own grid, and averaged over classes, then scans. A missed structure "
    "scored no overlap. The 95% intervals are from a studentised bootstrap over patients."
)


def meaning(verdict: str) -> str:
    return "Dice is the overlap with the true outline: 1 is perfect, 0 none." * ("Dice" in verdict)


def verdict(scores: Scores) -> str:
    if not scores:
        return "No score: neither the true masks nor the predictions hold any structure."
    return sentence("Mean Dice", scores[0])


def score_table(evaluation: Evaluation, scores: Scores) -> Table:
    entries = {(entry["class"], entry["metric"]): entry for entry in scores}
    units = {metric: evaluation.unit(metric) for metric in _COLUMNS}
    headings = [f"{name}, {units[m]}" if units[m] else name for m, name in _COLUMNS.items()]
    rows = [
        [
            Cell(
                "Mean" if label is None else evaluation.reading.legend.title(int(label)),
                count(dice["scans"], "scan"),
            ),
            *(score_cell(entries[label, metric]) for metric in _COLUMNS),
        ]
        for (label, metric), dice in entries.items()
        if metric == "dice"
    ]
    return Table(["", *headings], rows)


def score_sections(
    evaluation: Evaluation, metrics: Mapping[str, Any], doubt: Doubt
) -> list[Section]:
    if not (scores := metrics["scores"]):
        return []
    failures = evaluation.failures()
    notes = [
        "Each figure is a mean over scans. Beneath it is its 95% interval, from resampling "
        "patients; it does not cover how much another seed would change the model.",
        f"Structures missed altogether: {failures['missed']}. Found where there is none: "
        f"{failures['invented']}. Either scores no overlap, and the image's diagonal as its "
        f"distance. Scans rightly left empty, which enter no mean: "
        f"{failures['rightly_empty_scans']}. Surface Dice allows "
        f"{evaluation.tolerance:g} {evaluation.unit('asd')}.",
    ]
    dice = {
        evaluation.reading.legend.title(value): [
            s.by_class[value].dice for s in evaluation.scans if value in s.by_class
        ]
        for value in evaluation.classes
    }
    curve = Picture(figures.share_reaching(dice, "Dice"), "How many scans reach each Dice.")
    key = [(figures.colour(index), name) for index, name in enumerate(dice)]
    viewers, how = (
        example_viewers(evaluation, doubt),
        "The truth is shaded, the prediction outlined.",
    )
    return [
        Section("Scores", notes, score_table(evaluation, scores), [curve]),
        *centre_sections(metrics["centres"], _COLUMNS),
        Section("Worst, median and best", [how], key=key, viewers=viewers, is_private=True),
    ]
