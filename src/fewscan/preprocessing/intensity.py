"""Bringing values onto a common scale."""

import numpy as np

from fewscan.cohort.fingerprint import sample_values
from fewscan.planning.settings import Preprocessing


def normalise(voxels: np.ndarray, settings: Preprocessing) -> np.ndarray:
    """(channels, ...) float32. Colour channels share one scale, which keeps the hue."""
    if settings.colour:
        return _normalise(voxels, settings)
    return np.stack([_normalise(channel, settings) for channel in voxels])


def _normalise(values: np.ndarray, settings: Preprocessing) -> np.ndarray:
    if settings.normalisation == "zscore":
        values = values.clip(*settings.window) if settings.window else values
        mean = values.mean(dtype=np.float64)
        return _to_unit(values, mean, mean + values.std(dtype=np.float64))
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
