"""The scores of one target, and of several together."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case, by_centre
from fewscan.metrics import classes as metrics
from fewscan.metrics.calibration import calibration_error
from fewscan.metrics.intervals import auc_by_patient, mean_by_patient, share_by_patient
from fewscan.metrics.resampling import Draws, Estimate
from fewscan.tasks.scored import Entry, score_entry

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
    ranges: np.ndarray | None = None
    """(cases, 2): the lowest and the highest grade of each prediction's range."""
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

    @property
    def has_all_probabilities(self) -> bool:
        return self.probabilities is not None and not np.isnan(self.probabilities).any()

    def only(self, rows: list[int]) -> "Outcomes":
        arrays = {k: v[rows] for k, v in vars(self).items() if isinstance(v, np.ndarray)}
        return replace(self, cases=[self.cases[row] for row in rows], **arrays)  # type: ignore[arg-type]

    def lead(self, metric: str, weights: np.ndarray) -> np.ndarray:
        """The "qwk", "auc" or "accuracy" that (n, cases) weights give."""
        if metric == "auc":
            ranked = list(self.ranked().values())
            return _mean_auc(ranked, weights) if ranked else np.full(len(weights), np.nan)
        return (metrics.quadratic_kappa if metric == "qwk" else metrics.accuracy)(
            self.confusion(weights)
        )


def lead_draws(outcomes: Sequence[Outcomes], cases: Sequence[Case], metric: str) -> Draws:
    """Of the mean over the targets."""
    rows = {case: row for row, case in enumerate(cases)}
    places = [[rows[case] for case in each.cases] for each in outcomes]

    def mean(weights: np.ndarray) -> np.ndarray:
        own = [o.lead(metric, weights[:, at]) for o, at in zip(outcomes, places, strict=True)]
        return metrics.mean_defined(np.stack(own, axis=-1))

    return Draws.of(mean, [case.group for case in cases])


def all_scores(outcomes: Sequence[Outcomes]) -> dict[str, Any]:
    """The "scores", "centres" and "confusion" of metrics.json."""
    centres: dict[str, list[Entry]] = {}
    for each in outcomes:
        for centre, rows in by_centre(each.cases).items():
            centres.setdefault(centre, []).extend(target_scores(each.only(rows)))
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
    unit = "grades" if metric in ("mae", "range_width") else None
    return score_entry(metric, target, name, estimate, unit)


def _overall(outcomes: Outcomes) -> Iterator[tuple[str, Estimate]]:
    truth, predicted, patients = outcomes.truth, outcomes.predicted, outcomes.patients
    yield "accuracy", share_by_patient(truth == predicted, patients)
    for metric, score in (_FOR_CLASSES | (_FOR_GRADES if outcomes.graded else {})).items():
        yield metric, Draws.of(partial(_of_matrix, outcomes, score), patients).estimate()
    if len(ranked := outcomes.ranked()) == len(np.unique(truth)):
        if len(outcomes.classes) == 2:
            yield "auc", auc_by_patient(*ranked[1], patients)
        else:
            yield "auc", Draws.of(partial(_mean_auc, list(ranked.values())), patients).estimate()
    if outcomes.finding:
        yield from _of_finding(outcomes)
    if outcomes.probabilities is not None and outcomes.has_all_probabilities:
        # It is biased upwards, the more so the fewer the scans, which no resampling would show.
        error = calibration_error(outcomes.probabilities, truth)
        yield "ece", Estimate(round(error, 5), None, None, len(set(patients)), len(truth))
    if outcomes.ranges is not None:
        low, high = outcomes.ranges.T
        yield "range_coverage", share_by_patient((low <= truth) & (truth <= high), patients)
        yield "range_width", mean_by_patient(high - low + 1, patients.tolist())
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
    yield "f1", Draws.of(f1, patients).estimate()
    if ranked := outcomes.ranked().get(index):
        yield "auc", auc_by_patient(*ranked, patients)


def _of_matrix(outcomes: Outcomes, score: _OfMatrix, weights: np.ndarray) -> np.ndarray:
    return score(outcomes.confusion(weights))


def _mean_auc(ranked: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray) -> np.ndarray:
    return metrics.mean_defined(np.stack([metrics.auc(*each, weights) for each in ranked], axis=-1))
