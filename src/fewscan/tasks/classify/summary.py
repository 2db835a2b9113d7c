"""Scores of classes and grades in words, tables and figures."""

from collections.abc import Mapping, Sequence
from typing import Any

from fewscan.errors import count
from fewscan.metrics.calibration import reliability
from fewscan.metrics.classes import roc_curve
from fewscan.report import figures
from fewscan.report.page import Cell, Picture, Section, Table
from fewscan.report.scores import score_cell, sentence
from fewscan.tasks.classify.scores import Outcomes
from fewscan.tasks.scored import Entry

_OVERALL = {
    "qwk": "Quadratic kappa",
    "auc": "AUC",
    "balanced_accuracy": "Balanced accuracy",
    "accuracy": "Accuracy",
    "sensitivity": "Sensitivity to the finding",
    "specificity": "Specificity",
    "g_mean": "G-mean",
    "f1": "Mean F1",
    "kappa": "Kappa",
    "mae": "Mean error, grades",
    "ece": "Calibration error",
    "range_coverage": "Truth within the 90% range",
    "range_width": "Width of that range, grades",
    "dmr": "Direction matches",
    "dmr_on_errors": "The same, among errors",
}
_BY_CLASS = {
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "precision": "Precision",
    "npv": "Negative predictive value",
    "f1": "F1",
    "auc": "AUC",
}
_MOST_CLASSES_DRAWN = 20
_INTERVALS = (
    "With each figure is its 95% interval, which counts a patient's scans as related. It does "
    "not cover how much another seed would change the model."
)
METHODS = (
    "Grades were scored by quadratic weighted kappa, and classes by the area under the ROC curve "
    "(AUC), each against the rest. The 95% intervals treat the patient as the unit of chance: "
    "Wilson's for proportions, DeLong's for one class's AUC where each patient has one scan, and "
    "otherwise a bias-corrected and accelerated bootstrap."
)
_MEANINGS = {
    "kappa": "Kappa is agreement with the true grades beyond chance: 1 is perfect, 0 is guessing.",
    "AUC": "AUC is how often a scan of a class ranks above one of another: 1 is perfect, 0.5 is "
    "guessing.",
}


def meaning(verdict: str) -> str:
    return " ".join(text for word, text in _MEANINGS.items() if word in verdict)


def verdict(scores: Sequence[Entry]) -> str:
    """Each target's leading score: the first of `_OVERALL` that it has."""
    found = {
        (entry["target"], entry["metric"]): entry for entry in scores if entry["class"] is None
    }
    parts = []
    for target in dict.fromkeys(target for target, _ in found if target is not None):
        metric = next(metric for metric in _OVERALL if (target, metric) in found)
        parts.append(sentence(f"{target}: {_OVERALL[metric]}", found[target, metric]))
        for metric in ("sensitivity", "specificity"):
            if entry := found.get((target, metric)):
                parts.append(sentence(_OVERALL[metric], entry))
    if joint := found.get((None, "joint_accuracy")):
        parts.append(sentence("All targets right:", joint))
    return "\n".join(parts)


def brief_table(scores: Sequence[Entry]) -> Table:
    found = {(e["target"], e["metric"]): e for e in scores if e["class"] is None}
    targets = list(dict.fromkeys(target for target, _ in found if target is not None))
    rows = [
        [Cell(name), *(score_cell(found.get((target, metric))) for target in targets)]
        for metric, name in _OVERALL.items()
        if any((target, metric) in found for target in targets)
    ]
    return Table(["", *targets], rows)


def score_sections(outcomes: Sequence[Outcomes], metrics: Mapping[str, Any]) -> list[Section]:
    return [
        section
        for each in outcomes
        for section in _target_sections(each, metrics["scores"], metrics["centres"])
    ]


def _target_sections(
    outcomes: Outcomes, scores: Sequence[Entry], centres: Mapping[str, Sequence[Entry]]
) -> list[Section]:
    own, *others = (
        {
            (entry["class"], entry["metric"]): entry
            for entry in each
            if entry["target"] == outcomes.target
        }
        for each in (scores, *centres.values())
    )
    overall = [
        [Cell(name), *(score_cell(each.get((None, metric))) for each in (own, *others))]
        for metric, name in _OVERALL.items()
        if (None, metric) in own
    ]
    sizes = outcomes.confusion().sum(axis=1)
    by_class = [
        [Cell(name, count(int(size), "scan")), *(score_cell(own.get((name, m))) for m in _BY_CLASS)]
        for name, size in zip(outcomes.classes, sizes, strict=True)
    ]
    return [
        Section(
            outcomes.target,
            [_INTERVALS],
            Table(["", "All", *centres], overall),
            _pictures(outcomes),
        ),
        Section(f"{outcomes.target}, by class", table=Table(["", *_BY_CLASS.values()], by_class)),
    ]


def _pictures(outcomes: Outcomes) -> list[Picture]:
    if len(outcomes.classes) > _MOST_CLASSES_DRAWN:
        return []
    matrix = figures.confusion_matrix(outcomes.confusion(), outcomes.classes)
    pictures = [
        Picture(matrix, "Scans by true and predicted class, shaded by their share of the row.")
    ]
    if curves := {outcomes.classes[i]: roc_curve(*each) for i, each in outcomes.ranked().items()}:
        pictures.append(
            Picture(figures.roc_curves(curves), "ROC curve of each class against the rest.")
        )
    if outcomes.probabilities is not None and outcomes.has_all_probabilities:
        diagram = figures.reliability_diagram(reliability(outcomes.probabilities, outcomes.truth))
        caption = "On the diagonal, probabilities mean what they say. Larger dots hold more scans."
        pictures.append(Picture(diagram, caption))
    return pictures
