"""Scores of predicted classes and grades.

Each takes confusion matrices, (..., true, predicted), so that one call scores every resample.
A score that is undefined is NaN.
"""

import math

import numpy as np


def confusion(
    truth: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray
) -> np.ndarray:
    """`weights`, (..., scans), says how often each scan counts."""
    cells = np.zeros((*weights.shape[:-1], classes, classes))
    for true, found in set(zip(truth.tolist(), predicted.tolist(), strict=True)):
        cells[..., true, found] = weights[..., (truth == true) & (predicted == found)].sum(axis=-1)
    return cells


def accuracy(matrix: np.ndarray) -> np.ndarray:
    return _ratio(_hits(matrix).sum(axis=-1), matrix.sum(axis=(-2, -1)))


def sensitivities(matrix: np.ndarray) -> np.ndarray:
    return _ratio(_hits(matrix), matrix.sum(axis=-1))


def f1_scores(matrix: np.ndarray) -> np.ndarray:
    return _ratio(2 * _hits(matrix), matrix.sum(axis=-1) + matrix.sum(axis=-2))


def macro_f1(matrix: np.ndarray) -> np.ndarray:
    return mean_defined(f1_scores(matrix))


def balanced_accuracy(matrix: np.ndarray) -> np.ndarray:
    return mean_defined(sensitivities(matrix))


def g_mean(matrix: np.ndarray) -> np.ndarray:
    """The geometric mean of the classes' sensitivities: for two, √(sensitivity · specificity)."""
    with np.errstate(divide="ignore"):
        return np.asarray(np.exp(mean_defined(np.log(sensitivities(matrix)))))


def kappa(matrix: np.ndarray) -> np.ndarray:
    return _kappa(matrix, _distances(matrix) > 0)


def quadratic_kappa(matrix: np.ndarray) -> np.ndarray:
    """1 − Σ(i−j)²·O / Σ(i−j)²·E, over all grades, absent ones too."""
    return _kappa(matrix, _distances(matrix) ** 2)


def mean_absolute_error(matrix: np.ndarray) -> np.ndarray:
    """In grades."""
    return _ratio((matrix * _distances(matrix)).sum(axis=(-2, -1)), matrix.sum(axis=(-2, -1)))


def direction_matches(
    direction: np.ndarray, predicted: np.ndarray, truth: np.ndarray
) -> np.ndarray:
    """OR-DGN's direction matching: the grade is right, or the score leans towards the truth."""
    return np.asarray(direction * (predicted - truth) <= 0)


def auc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The share of (positive, negative) pairs that are ranked rightly; a tie counts one half."""
    positives, negatives = _counts_by_score(scores, positive, weights)
    beaten = negatives.cumsum(axis=-1) - negatives / 2
    return _ratio(
        (positives * beaten).sum(axis=-1), positives.sum(axis=-1) * negatives.sum(axis=-1)
    )


def roc_curve(scores: np.ndarray, positive: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """False and true positive rates, from the highest threshold down."""
    counts = _counts_by_score(scores, positive, np.ones(len(scores)))
    found, false = (np.r_[0, count[::-1].cumsum()] / count.sum() for count in counts)
    return false, found


def threshold_for(positives: np.ndarray, sensitivity: float, usual: float = math.inf) -> float:
    """The threshold that a new positive case reaches with at least this chance.

    It is the k-th lowest of the n held-out ones, k = ⌊(1 − sensitivity)(n + 1)⌋; with too few
    for that, the lowest, and never above the `usual` threshold.
    """
    rank = math.floor((1 - sensitivity) * (len(positives) + 1) + 1e-9)
    threshold = float(np.sort(positives)[min(max(rank, 1), len(positives)) - 1] * (1 - 1e-4))
    return threshold if rank else min(threshold, usual)


def mean_defined(values: np.ndarray) -> np.ndarray:
    """Along the last axis, passing over NaN."""
    return _ratio(np.nansum(values, axis=-1), np.count_nonzero(~np.isnan(values), axis=-1))


def _counts_by_score(
    scores: np.ndarray, positive: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(scores)
    starts = np.unique(scores[order], return_index=True)[1]
    ordered, is_positive = weights[..., order], positive[order]
    return (
        np.add.reduceat(ordered * is_positive, starts, axis=-1),
        np.add.reduceat(ordered * ~is_positive, starts, axis=-1),
    )


def _kappa(matrix: np.ndarray, costs: np.ndarray) -> np.ndarray:
    by_chance = matrix.sum(axis=-1, keepdims=True) * matrix.sum(axis=-2, keepdims=True)
    observed = (matrix * costs).sum(axis=(-2, -1)) * matrix.sum(axis=(-2, -1))
    return 1 - _ratio(observed, (by_chance * costs).sum(axis=(-2, -1)))


def _hits(matrix: np.ndarray) -> np.ndarray:
    return np.diagonal(matrix, axis1=-2, axis2=-1)


def _distances(matrix: np.ndarray) -> np.ndarray:
    grades = np.arange(matrix.shape[-1])
    return np.abs(grades[:, None] - grades)


def _ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.asarray(np.divide(above, below))
