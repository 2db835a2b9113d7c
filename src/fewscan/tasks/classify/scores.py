"""The scores of one target, and of several together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.metrics import classes as metrics
from fewscan.metrics.intervals import (
    Estimate,
    auc_by_patient,
    resampled_by_patient,
    share_by_patient,
)

Entry = dict[str, Any]
_OfMatrix = Callable[[np.ndarray], np.ndarray]

_FOR_CLASSES: dict[str, _OfMatrix] = {
    "balanced_accuracy": metrics.balanced_accuracy,
    "g_mean": metrics.g_mean,
    "f1": metrics.macro_f1,
    "kappa": metrics.kappa,
}
_FOR_GRADES: dict[str, _OfMatrix] = {
    "qwk": metrics.quadratic_kappa,
    "mae": metrics.mean_absolute_error,
}


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Truth and prediction for one target. Arrays have a row for each case."""

    target: str
    classes: Sequence[str]
    graded: bool
    cases: Sequence[Case]
    truth: np.ndarray
    """Indices into `classes`, as is `predicted`."""
    predicted: np.ndarray
    probabilities: np.ndarray | None
    """(cases, classes); NaN for a class that has none."""
    directions: np.ndarray | None
    finding: tuple[str, ...] = ()
    """The classes that together count as positive, if the user named one."""

    @property
    def patients(self) -> np.ndarray:
        return np.array([case.group for case in self.cases])

    def confusion(self, weights: np.ndarray | None = None) -> np.ndarray:
        weights = np.ones(len(self.cases)) if weights is None else weights
        return metrics.confusion(self.truth, self.predicted, len(self.classes), weights)

    def ranked(self) -> dict[int, tuple[np.ndarray, np.ndarray]]:
        """For each class that has an AUC: its probabilities, and which cases belong to it."""
        present = np.unique(self.truth).tolist()
        if self.probabilities is None or len(present) < 2:
            return {}
        known = [index for index in present if not np.isnan(self.probabilities[0, index])]
        return {index: (self.probabilities[:, index], self.truth == index) for index in known}

    def by_centre(self) -> dict[str, "Outcomes"]:
        """Empty unless there are several centres."""
        spelt = {case.centre.casefold(): case.centre or "unknown" for case in reversed(self.cases)}
        centres = np.array([spelt[case.centre.casefold()] for case in self.cases])
        return {
            name: self._of(centres == name)
            for name in sorted(set(spelt.values()))
            if len(spelt) > 1
        }

    def _of(self, keep: np.ndarray) -> "Outcomes":
        return replace(
            self,
            cases=[case for case, kept in zip(self.cases, keep, strict=True) if kept],
            truth=self.truth[keep],
            predicted=self.predicted[keep],
            probabilities=None if self.probabilities is None else self.probabilities[keep],
            directions=None if self.directions is None else self.directions[keep],
        )


def all_scores(outcomes: Sequence[Outcomes]) -> dict[str, Any]:
    """The "scores", "centres" and "confusion" of metrics.json."""
    centres: dict[str, list[Entry]] = {}
    for each in outcomes:
        for centre, part in each.by_centre().items():
            centres.setdefault(centre, []).extend(target_scores(part))
    scores = [entry for each in outcomes for entry in target_scores(each)]
    return {
        "scores": scores + joint_accuracy(outcomes),
        "centres": centres,
        "confusion": {
            each.target: {"classes": each.classes, "counts": each.confusion().astype(int).tolist()}
            for each in outcomes
        },
    }


def target_scores(outcomes: Outcomes) -> list[Entry]:
    """Scores of the whole target, then of each class. Undefined ones are left out."""
    found = [(metric, None, estimate) for metric, estimate in _overall(outcomes)]
    per_class = [
        (metric, name, estimate)
        for index, name in enumerate(outcomes.classes)
        for metric, estimate in _of_class(outcomes, index)
    ]
    return [
        _entry(metric, outcomes.target, name, estimate)
        for metric, name, estimate in [*found, *per_class]
        if not math.isnan(estimate.value)
    ]


def joint_accuracy(targets: Sequence[Outcomes]) -> list[Entry]:
    """Among scans labelled for every target, the share with all of them right."""
    right = [dict(zip(t.cases, t.truth == t.predicted, strict=True)) for t in targets]
    shared = [case for case in targets[0].cases if all(case in each for each in right)]
    if len(targets) < 2 or not shared:
        return []
    all_right = np.array([all(each[case] for each in right) for case in shared])
    estimate = share_by_patient(all_right, np.array([case.group for case in shared]))
    return [_entry("joint_accuracy", None, None, estimate)]


def _entry(metric: str, target: str | None, name: str | None, estimate: Estimate) -> Entry:
    unit = "grades" if metric == "mae" else None
    return {"metric": metric, "target": target, "class": name, **asdict(estimate), "unit": unit}


def _overall(outcomes: Outcomes) -> Iterator[tuple[str, Estimate]]:
    truth, predicted, patients = outcomes.truth, outcomes.predicted, outcomes.patients
    yield "accuracy", share_by_patient(truth == predicted, patients)
    for metric, score in (_FOR_CLASSES | (_FOR_GRADES if outcomes.graded else {})).items():
        yield metric, resampled_by_patient(partial(_of_matrix, outcomes, score), patients)
    if len(ranked := outcomes.ranked()) == len(np.unique(truth)):
        if len(outcomes.classes) == 2:
            yield "auc", auc_by_patient(*ranked[1], patients)
        else:
            yield "auc", resampled_by_patient(partial(_mean_auc, list(ranked.values())), patients)
    if outcomes.finding:
        yield from _of_finding(outcomes)
    if outcomes.directions is not None:
        matches = metrics.direction_matches(outcomes.directions, predicted, truth)
        yield "dmr", share_by_patient(matches, patients)
        if (wrong := truth != predicted).any():
            yield "dmr_on_errors", share_by_patient(matches[wrong], patients[wrong])


def _of_finding(outcomes: Outcomes) -> Iterator[tuple[str, Estimate]]:
    positive, patients = np.isin(outcomes.classes, outcomes.finding), outcomes.patients
    real, called = positive[outcomes.truth], positive[outcomes.predicted]
    for metric, chosen in {"sensitivity": real, "specificity": ~real}.items():
        if chosen.any():
            yield metric, share_by_patient((real == called)[chosen], patients[chosen])


def _of_class(outcomes: Outcomes, index: int) -> Iterator[tuple[str, Estimate]]:
    real, called, patients = outcomes.truth == index, outcomes.predicted == index, outcomes.patients
    among = {"sensitivity": real, "specificity": ~real, "precision": called, "npv": ~called}
    for metric, chosen in among.items():
        if chosen.any():
            yield metric, share_by_patient((real == called)[chosen], patients[chosen])
    f1 = partial(_of_matrix, outcomes, lambda matrix: metrics.f1_scores(matrix)[..., index])
    yield "f1", resampled_by_patient(f1, patients)
    if ranked := outcomes.ranked().get(index):
        yield "auc", auc_by_patient(*ranked, patients)


def _of_matrix(outcomes: Outcomes, score: _OfMatrix, weights: np.ndarray) -> np.ndarray:
    return score(outcomes.confusion(weights))


def _mean_auc(ranked: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray) -> np.ndarray:
    return metrics.mean_defined(np.stack([metrics.auc(*each, weights) for each in ranked], axis=-1))
