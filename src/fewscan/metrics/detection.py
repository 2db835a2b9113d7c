"""Matching detections to lesions, and the FROC curve."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial import KDTree

RATES = (1, 5, 10, 15, 20)
"""False positives an image."""


def match(
    found: np.ndarray, scores: np.ndarray, lesions: np.ndarray, reach: np.ndarray
) -> np.ndarray:
    """For each detection, the lesion that it claims, or −1.

    In falling order of score, each claims the nearest unclaimed lesion within that one's `reach`.
    """
    claims, free = np.full(len(found), -1), np.ones(len(lesions), dtype=bool)
    if len(found) and len(lesions):
        is_near = KDTree(lesions).query(found)[0] <= reach.max()
        for index in (i for i in np.argsort(-scores, kind="stable") if is_near[i]):
            distances = np.linalg.norm(lesions - found[index], axis=1)
            distances[~free | (distances > reach)] = np.inf
            if np.isfinite(distances.min()):
                claims[index] = distances.argmin()
                free[claims[index]] = False
    return claims


class Froc:
    """Recall against false positives an image. Detections of equal score count all or none."""

    def __init__(
        self, scores: Sequence[np.ndarray], hits: Sequence[np.ndarray], lesions: Sequence[int]
    ) -> None:
        """Each argument has an entry for each image, those without lesions too."""
        every = np.concatenate(scores)
        order = np.argsort(-every, kind="stable")
        self._images = np.repeat(np.arange(len(scores)), list(map(len, scores)))[order]
        self._hits, self._lesions = np.concatenate(hits)[order], np.array(lesions)
        self._ends = np.flatnonzero(np.diff(every[order], append=-np.inf))
        self.thresholds = every[order][self._ends]

    def points(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """False positives an image, and recall, at each threshold. `weights` count the images."""
        counts = weights[self._images]
        found, false = ((counts * kind).cumsum()[self._ends] for kind in (self._hits, ~self._hits))
        with np.errstate(invalid="ignore"):
            return false / weights.sum(), found / np.float64(weights @ self._lesions)

    def recall(self, rates: Sequence[float] | np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The best within each rate, without interpolation: from (..., images) to (..., rates)."""
        if weights.ndim > 1:
            return np.array([self.recall(rates, row) for row in weights])
        false, recall = self.points(weights)
        none = 0.0 if weights @ self._lesions else np.nan
        return np.asarray(np.r_[none, recall][np.searchsorted(false, np.add(rates, 1e-9), "right")])

    def best_f1_threshold(self) -> float | None:
        false, recall = self.points(np.ones(len(self._lesions)))
        found, total = recall * self._lesions.sum(), self._lesions.sum()
        if not np.nan_to_num(found).any():
            return None
        best = int(np.argmax(found / (found + false * len(self._lesions) + total)))
        # Halfway to the next, as a threshold right on a score is the least robust of its kind.
        return float(np.r_[self.thresholds, 0][best : best + 2].mean())
