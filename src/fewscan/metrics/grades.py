"""Where grades lie on a severity score."""

from collections.abc import Sequence
from itertools import pairwise


def grade_thresholds(given: Sequence[float], grades: int) -> list[float]:
    return list(given) or [grade + 0.5 for grade in range(grades - 1)]


def score_targets(thresholds: Sequence[float]) -> list[float]:
    """The middle of each grade's interval. The outer two are as wide as the mean of the others."""
    gap = (thresholds[-1] - thresholds[0]) / (len(thresholds) - 1) if thresholds[1:] else 1.0
    edges = [thresholds[0] - gap, *thresholds, thresholds[-1] + gap]
    return [(low + high) / 2 for low, high in pairwise(edges)]
