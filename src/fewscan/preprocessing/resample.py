"""Resizing by separable filters. Both grids span the same field, edge to edge."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from scipy.sparse import csr_array


def resize(volume: np.ndarray, shape: Sequence[int], *, cubic: bool = False) -> np.ndarray:
    """Linear or cubic interpolation, widened when shrinking so that nothing thin is skipped."""
    # Shrink first and enlarge last, to keep what lies between small.
    for axis in np.argsort(np.divide(shape, volume.shape), kind="stable"):
        if volume.shape[axis] != shape[axis]:
            lines = np.moveaxis(volume, axis, 0)
            weights = _weights(len(lines), shape[axis], cubic)
            resized = weights @ lines.reshape(len(lines), -1).astype(np.float32, copy=False)
            volume = np.moveaxis(resized.reshape(-1, *lines.shape[1:]), 0, axis)
    return volume


def resize_to_classes(scores: Iterable[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """The index of the highest score at each voxel, with one class at full size at a time."""
    resized = (resize(score, shape) for score in scores)
    best = next(resized).astype(np.float32)
    classes = np.zeros_like(best, dtype=np.uint8)
    for index, score in enumerate(resized, start=1):
        classes[score > best] = index
        np.maximum(best, score, out=best)
    return classes


@lru_cache(maxsize=64)
def _weights(old: int, new: int, cubic: bool) -> csr_array:
    width = max(old / new, 1)
    reach = int(np.ceil(width * (2 if cubic else 1)))
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    x = np.abs(taps - centres) / width
    if cubic:  # Catmull-Rom
        inner, outer = (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
        weights = np.select([x < 1, x < 2], [inner, outer])
    else:
        weights = np.maximum(1 - x, 0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    rows = np.repeat(np.arange(new), 2 * reach)
    return csr_array((weights.ravel(), (rows, taps.clip(0, old - 1).ravel())), shape=(new, old))
