"""95% intervals that treat the patient, not the scan, as the unit of chance."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
from scipy.special import expit, logit, stdtrit

from fewscan.metrics.classes import auc
from fewscan.metrics.resampling import FEWEST_PATIENTS, RESAMPLES, Draws, Estimate

_Z = 1.959964
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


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
    if size < FEWEST_PATIENTS or np.ptp(sums / counts) < 1e-12:
        return Estimate(float(np.mean(values)), None, None, size, len(values))
    mean, error = _mean_and_error(sums, counts)
    draws = np.random.default_rng(0).integers(size, size=(RESAMPLES, size))
    means, errors = _mean_and_error(sums[draws], counts[draws])
    varied = errors > 1e-6 * error
    student = stdtrit(size - 1, 0.975)
    below, above = -student, student
    if varied.any():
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


def share_by_patient(successes: np.ndarray, patients: np.ndarray) -> Estimate:
    """A proportion with Wilson's interval.

    Where a patient's scans tend to agree, they count for as many independent scans as would give
    the same variance (Kish's effective size), and never for fewer than there are patients.
    """
    groups = np.unique(patients, return_inverse=True)[1]
    sums, counts = np.bincount(groups, weights=successes), np.bincount(groups)
    share, scans = float(np.mean(successes)), len(successes)
    if len(sums) < FEWEST_PATIENTS:
        return Estimate(share, None, None, len(sums), scans)
    error = float(_mean_and_error(sums, counts)[1])
    effective = share * (1 - share) / error**2 if error else scans if 0 < share < 1 else 0
    n = float(np.clip(effective, len(sums), scans))
    z = stdtrit(len(sums) - 1, 0.975) if scans > len(sums) else _Z  # that size is an estimate too
    spread = z * np.sqrt(share * (1 - share) / n + z**2 / (4 * n**2))
    low, high = ((share + z**2 / (2 * n) + way * spread) / (1 + z**2 / n) for way in (-1, 1))
    return Estimate(
        share, float(np.clip(low, 0, share)), float(np.clip(high, share, 1)), len(sums), scans
    )


def auc_by_patient(scores: np.ndarray, positive: np.ndarray, patients: np.ndarray) -> Estimate:
    """DeLong's interval on the logit scale, or a bootstrap where patients have several scans."""
    counts = np.count_nonzero(positive), np.count_nonzero(~positive)
    if len(set(patients)) < len(patients) or len(patients) < FEWEST_PATIENTS or min(counts) < 2:
        estimate = Draws.of(partial(auc, scores, positive), patients).estimate()
        return replace(estimate, low=None, high=None) if min(counts) < 2 else estimate
    # For each scan, the share of the other class that lies below it.
    places = [
        sum(np.searchsorted(np.sort(scores[~own]), scores[own], side) for side in _SIDES)
        / (2 * others)
        for own, others in ((positive, counts[1]), (~positive, counts[0]))
    ]
    value = float(np.mean(places[0]))
    error = np.sqrt(sum(np.var(part, ddof=1) / np.size(part) for part in places))
    if error == 0:
        return Estimate(value, None, None, len(patients), len(patients))
    low, high = expit(logit(value) + np.array([-_Z, _Z]) * error / (value * (1 - value)))
    return Estimate(value, float(low), float(high), len(patients), len(patients))
