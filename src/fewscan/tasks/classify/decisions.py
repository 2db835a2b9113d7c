"""From a target's probabilities to its class, and for grades to a score and a direction."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import PositiveFloat

from fewscan.metrics.calibration import outlying, tempered
from fewscan.metrics.grades import grade_thresholds, score_targets
from fewscan.planning.classification_settings import Inference, Target
from fewscan.planning.settings import Settings, Share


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
    allowed = (probabilities + 1e-12) ** rule.sharpness
    probabilities = tempered(probabilities, calibration.temperature)
    if point:
        positive = finding(target, point.positive)
        allowed = allowed * (positive == (probabilities[positive].sum() >= point.threshold))
    index = median_grade(allowed)[0] if rule.decision == "median" else int(allowed.argmax())
    row: dict[str, Any] = {target.name: target.classes[index]}
    for name, probability in zip(target.classes, probabilities.tolist(), strict=True):
        row[f"{target.name}_p_{name}"] = min(probability, 1.0)
    if target.graded:
        if score is None:
            score = median_grade(allowed)[1]
            direction = score - index
        else:
            direction = direction_of(score, grade_thresholds(thresholds, len(target.classes)))
        row |= {f"{target.name}_score": score, f"{target.name}_direction": direction}
    if calibration.reach is not None:
        inside = [index, *np.flatnonzero(outlying(probabilities) <= calibration.reach + 1e-9)]
        row[f"{target.name}_low"] = target.classes[min(inside)]
        row[f"{target.name}_high"] = target.classes[max(inside)]
    return row | {f"{target.name}_confidence": min(float(probabilities[index]), 1.0)}
