"""95% intervals that treat the patient, not the scan, as the unit of chance."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

FEWEST_PATIENTS = 5
_RESAMPLES = 2000


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    """None with fewer than `FEWEST_PATIENTS` patients."""
    high: float | None
    patients: int
    scans: int


def mean_by_patient(
    values: Sequence[float], patients: Sequence[str], *, most: float = np.inf
) -> Estimate:
    """The mean over scans of a score from 0 to `most`, with its interval.

    The interval is a studentised bootstrap over patients, which follows the skew that a few
    failed scans give a score. It is never narrower than Student's on either side.
    """
    groups = np.unique(patients, return_inverse=True)[1]
    sums, counts = np.bincount(groups, weights=values), np.bincount(groups)
    size = len(sums)
    if size < FEWEST_PATIENTS:
        return Estimate(float(np.mean(values)), None, None, size, len(values))
    mean, error = _mean_and_error(sums, counts)
    draws = np.random.default_rng(0).integers(size, size=(_RESAMPLES, size))
    means, errors = _mean_and_error(sums[draws], counts[draws])
    varied = errors > 1e-6 * error
    student = stdtrit(size - 1, 0.975)
    below, above = -student, student
    if error > 0 and varied.any():
        tails = np.percentile((means - mean)[varied] / errors[varied], [2.5, 97.5])
        below, above = min(below, tails[0]), max(above, tails[1])
    low, high = np.clip([mean - above * error, mean - below * error], 0, most)
    return Estimate(float(mean), float(low), float(high), size, len(values))


def _mean_and_error(sums: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ratio estimator and its cluster standard error, along the last axis."""
    size, scans = sums.shape[-1], counts.sum(axis=-1)
    mean = sums.sum(axis=-1) / scans
    residuals = sums - mean[..., None] * counts
    return mean, np.sqrt((residuals**2).sum(axis=-1) * size / (size - 1)) / scans
