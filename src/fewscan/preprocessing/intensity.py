"""Bringing values onto a common scale."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fewscan.cohort.fingerprint import landmarks, sample_values
from fewscan.planning.settings import Intake

_CT_CURVE = {-1000: 0.0, -100: 0.4, 200: 0.85, 1000: 1.1}
"""From air to bone, and steepest in soft tissue, whose differences are the smallest."""


Scale = Callable[[np.ndarray], np.ndarray]
"""From any part of a channel to new float32 values."""


def normalise(voxels: np.ndarray, settings: Intake) -> np.ndarray:
    """(channels, ...) float32."""
    return np.stack([s(each) for s, each in zip(scales(voxels, settings), voxels, strict=True)])


def scales(voxels: np.ndarray, settings: Intake) -> list[Scale]:
    """For each channel. Colour channels share one, which keeps the hue."""
    if settings.normalisation == "nyul":
        return [nyul(*pair) for pair in zip(voxels, settings.landmarks, strict=True)]
    if settings.colour:
        return [_scale(voxels, settings)] * len(voxels)
    return [_scale(channel, settings) for channel in voxels]


def nyul(values: np.ndarray, standard: Sequence[float]) -> Scale:
    """Map a scan's percentiles piecewise linearly onto `standard` (Nyúl et al., 2000)."""
    own, first, repeats = np.unique(landmarks(values), return_index=True, return_counts=True)
    if len(own) < 2:
        return partial(_to_unit, low=values.min(), high=values.max())
    goals = np.add.reduceat(standard, first) / repeats

    def scale(part: np.ndarray) -> np.ndarray:
        beyond = (part - part.clip(own[0], own[-1])) / (own[-1] - own[0])
        return _compress_tails((np.interp(part, own, goals) + beyond).astype(np.float32))

    return scale


def _scale(values: np.ndarray, settings: Intake) -> Scale:
    if settings.normalisation == "zscore":
        window = settings.window or (-np.inf, np.inf)
        clipped = values.clip(*window)
        mean, deviation = clipped.mean(dtype=np.float64), clipped.std(dtype=np.float64)
        return lambda part: _to_unit(part.clip(*window), mean, mean + deviation)
    if settings.normalisation == "ct":
        curve = list(_CT_CURVE), list(_CT_CURVE.values())
        return lambda part: np.interp(part, *curve).astype(np.float32)
    if settings.normalisation == "minmax":
        return partial(_to_unit, low=values.min(), high=values.max())
    if settings.normalisation == "window" and settings.window:
        low, high = settings.window
    else:
        low, high = np.percentile(sample_values(values), [0.5, 99.5])
        if low == high:  # nearly all background
            low, high = values.min(), values.max()
    return lambda part: _compress_tails(_to_unit(part, low, high))


def _to_unit(values: np.ndarray, low: float, high: float) -> np.ndarray:
    return (values - np.float32(low)) / np.float32(high - low or 1)


def _compress_tails(values: np.ndarray) -> np.ndarray:
    """Clipping to 0 and 1 would erase a small bright lesion; a logarithm keeps it in sight."""
    above, below = values > 1, values < 0
    values[above] = 1 + np.log1p(4 * (values[above] - 1)) / 4
    values[below] = -np.log1p(-4 * values[below]) / 4
    return values
