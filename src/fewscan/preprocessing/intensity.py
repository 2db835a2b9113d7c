"""Bringing values onto a common scale."""

from collections.abc import Sequence

import numpy as np

from fewscan.cohort.fingerprint import landmarks, sample_values
from fewscan.planning.settings import Intake

_CT_CURVE = {-1000: 0.0, -100: 0.4, 200: 0.85, 1000: 1.1}
"""From air to bone, and steepest in soft tissue, whose differences are the smallest."""


def normalise(voxels: np.ndarray, settings: Intake) -> np.ndarray:
    """(channels, ...) float32. Colour channels share one scale, which keeps the hue."""
    if settings.normalisation == "nyul":
        return np.stack([nyul(*pair) for pair in zip(voxels, settings.landmarks, strict=True)])
    if settings.colour:
        return _normalise(voxels, settings)
    return np.stack([_normalise(channel, settings) for channel in voxels])


def nyul(values: np.ndarray, standard: Sequence[float]) -> np.ndarray:
    """Map a scan's percentiles piecewise linearly onto `standard` (Nyúl et al., 2000)."""
    own, first, repeats = np.unique(landmarks(values), return_index=True, return_counts=True)
    if len(own) < 2:
        return _to_unit(values, values.min(), values.max())
    goals = np.add.reduceat(standard, first) / repeats
    beyond = (values - values.clip(own[0], own[-1])) / (own[-1] - own[0])
    return _compress_tails((np.interp(values, own, goals) + beyond).astype(np.float32))


def _normalise(values: np.ndarray, settings: Intake) -> np.ndarray:
    if settings.normalisation == "zscore":
        values = values.clip(*settings.window) if settings.window else values
        mean = values.mean(dtype=np.float64)
        return _to_unit(values, mean, mean + values.std(dtype=np.float64))
    if settings.normalisation == "ct":
        return np.interp(values, list(_CT_CURVE), list(_CT_CURVE.values())).astype(np.float32)
    if settings.normalisation == "minmax":
        return _to_unit(values, values.min(), values.max())
    if settings.normalisation == "window" and settings.window:
        low, high = settings.window
    else:
        low, high = np.percentile(sample_values(values), [0.5, 99.5])
        if low == high:  # nearly all background
            low, high = values.min(), values.max()
    return _compress_tails(_to_unit(values, low, high))


def _to_unit(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values - np.float32(low)) / np.float32(high - low or 1)


def _compress_tails(values: np.ndarray) -> np.ndarray:
    """Clipping to 0 and 1 would erase a small bright lesion; a logarithm keeps it in sight."""
    above, below = values > 1, values < 0
    values[above] = 1 + np.log1p(4 * (values[above] - 1)) / 4
    values[below] = -np.log1p(-4 * values[below]) / 4
    return values
