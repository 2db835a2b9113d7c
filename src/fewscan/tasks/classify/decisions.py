"""From a target's probabilities to its class, and for grades to a score and a direction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from fewscan.metrics.calibration import outlying, tempered
from fewscan.metrics.grades import grade_thresholds, score_targets
from fewscan.planning.classification_settings import Inference, Target
from fewscan.planning.settings import Settings, Share

_MOST_STRETCH = 1.6  # a model that knows nothing must not be made to guess wildly
_SCANS_TO_TRUST = 20  # with this many held out, half of the correction is made


class WorkingPoint(Settings):
    """The finding is called where its probability reaches the threshold."""

    positive: int
    """An index into the classes. Of grades, the finding is this one or any above."""
    threshold: Share


class Calibration(Settings):
    """From held-out scans."""

    temperature: PositiveFloat = 1.0
    reach: float | None = None
    """Of grades: how outlying one may be and still lie in the range."""
    offset: float = 0.0
    stretch: PositiveFloat = 1.0
    """For the decision `spread`, a score is offset + stretch × the central grade."""


def finding(target: Target, positive: int) -> np.ndarray:
    """bool, (classes,)."""
    indices = np.arange(len(target.classes))
    return np.asarray(indices >= positive if target.graded else indices == positive)


def median_grade(probabilities: np.ndarray) -> tuple[int, float]:
    """The grade, and the median itself if each grade k spans k − ½ to k + ½."""
    reached = np.cumsum(probabilities) / probabilities.sum()
    grade = int(np.searchsorted(reached, 0.5))
    return grade, float(
        grade + 0.5 - (reached[grade] - 0.5) * probabilities.sum() / probabilities[grade]
    )


def central_grade(probabilities: np.ndarray) -> float:
    """Halfway between the median, which is right more often, and the mean, which is off by less."""
    mean = np.average(np.arange(len(probabilities)), weights=probabilities)
    return float(median_grade(probabilities)[1] + mean) / 2


def fit_spread(probabilities: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The offset and stretch that give held-out scans' scores the mean and spread of their grades.

    A model in doubt leans to the middle, and so would call the extreme grades too seldom.
    """
    scores = np.array([central_grade(each) for each in probabilities])
    if len(scores) < 2:
        return 0.0, 1.0
    trust = len(scores) / (len(scores) + _SCANS_TO_TRUST)
    stretch = 1 + trust * (np.clip(truth.std() / (scores.std() + 1e-9), 1, _MOST_STRETCH) - 1)
    centre = scores.mean() + trust * (truth.mean() - scores.mean())
    return round(float(centre - stretch * scores.mean()), 4), round(float(stretch), 4)


def direction_of(score: float, thresholds: Sequence[float]) -> float:
    """OR-DGN's: the score, less the middle of its interval. Intervals are closed on the left."""
    return score - score_targets(thresholds)[int(np.searchsorted(thresholds, score, "right"))]


def describe(
    target: Target,
    probabilities: np.ndarray,
    score: float | None,
    rule: Inference,
    thresholds: Sequence[float],
    point: WorkingPoint | None,
    calibration: Calibration,
) -> dict[str, Any]:
    """A target's columns of predictions.csv. `score` is the network's own, if it has one."""
    raw, probabilities = probabilities, tempered(probabilities, calibration.temperature)
    allowed = np.ones(len(raw), dtype=bool)
    if point:
        positive = finding(target, point.positive)
        allowed = positive == (probabilities[positive].sum() >= point.threshold)
    if rule.decision == "spread":
        lowest, highest = np.flatnonzero(allowed)[[0, -1]].tolist()
        place = calibration.offset + calibration.stretch * central_grade(probabilities)
        place = min(max(place, lowest - 0.5), highest + 0.5)
        index = min(max(round(place), lowest), highest)
    else:
        weights = (raw + 1e-12) ** rule.sharpness * allowed
        median, place = median_grade(weights)
        index = median if rule.decision == "median" else int(weights.argmax())
    row: dict[str, Any] = {target.name: target.classes[index]}
    for name, probability in zip(target.classes, probabilities.tolist(), strict=True):
        row[f"{target.name}_p_{name}"] = min(probability, 1.0)
    if target.graded:
        if score is None:
            score, direction = place, place - index
        else:
            direction = direction_of(score, grade_thresholds(thresholds, len(target.classes)))
        row |= {f"{target.name}_score": score, f"{target.name}_direction": direction}
    if calibration.reach is not None:
        inside = [index, *np.flatnonzero(outlying(probabilities) <= calibration.reach + 1e-9)]
        row[f"{target.name}_low"] = target.classes[min(inside)]
        row[f"{target.name}_high"] = target.classes[max(inside)]
    return row | {f"{target.name}_confidence": min(float(probabilities[index]), 1.0)}
