"""Making tiny lesions stand out: no background, and no slow changes of brightness."""

import numpy as np
from scipy.ndimage import gaussian_filter

from fewscan.cohort.fingerprint import sample_values
from fewscan.cohort.lesions import tissue
from fewscan.planning.detection_settings import Cleaning
from fewscan.preprocessing.resample import resize

_SPREAD = 0.08  # of the flattened values, about a mid-grey


def clean(image: np.ndarray, settings: Cleaning) -> np.ndarray:
    """A prepared (channels, slice, row, column) image, zero outside its tissue."""
    values = image.astype(np.float32)
    inside = tissue(values) if settings.skip_background else np.ones(image.shape[1:], dtype=bool)
    if not inside.any():
        inside[:] = True
    if settings.flatten:
        weights = _smooth(inside.astype(np.float32), settings.flatten).clip(1e-3)
        for channel in values:
            channel -= resize(_smooth(channel * inside, settings.flatten) / weights, inside.shape)
            sample = np.abs(sample_values(channel)[sample_values(inside)])
            channel *= _SPREAD / (np.percentile(sample, 85) + 1e-4)
        values[:] = 0.5 + np.arcsinh(3 * values) / 3  # so a glaring spot does not dwarf a faint one
    if settings.skip_background:
        values[values == 0] = 1e-3  # zero marks the background alone
    return (values * inside).astype(np.float16)


def _smooth(values: np.ndarray, width: float) -> np.ndarray:
    """On a coarse grid, where it costs almost nothing."""
    step = max(1.0, width / 4)
    coarse = (len(values), *(max(1, round(size / step)) for size in values.shape[1:]))
    return np.asarray(gaussian_filter(resize(values, coarse), width / 2 / step, axes=(1, 2)))
