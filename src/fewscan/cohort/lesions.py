"""Where a scan has tissue, and how large the lesions at given points look."""

import numpy as np
from scipy import ndimage

_RADII = np.geomspace(1.2, 30, 15)
_MOST_MEASURED = 40
_COARSE = 192  # pixels a side, at least, at which tissue is outlined


def otsu(values: np.ndarray) -> float:
    """The threshold with the most variance between its two classes (Otsu, 1979)."""
    counts, edges = np.histogram(values, 256)
    below, sums = counts.cumsum()[:-1], (counts * (edges[1:] + edges[:-1]) / 2).cumsum()
    between = (sums[-1] * below / values.size - sums[:-1]) ** 2 / (
        below * (values.size - below)
    ).clip(1)
    return float(edges[1 + np.argmax(between)])


def tissue(voxels: np.ndarray) -> np.ndarray:
    """From (channels, slice, row, column) to bool (slice, row, column).

    Otsu's threshold alone would cut into dim tissue at the rim, so it is lowered, holes are
    filled, and a margin is added.
    """
    step = max(1, min(voxels.shape[2:]) // _COARSE)
    coarse = voxels[..., step // 2 :: step, step // 2 :: step].max(axis=0).astype(np.float32)
    darkest, flat = np.percentile(coarse, 1), np.ones((1, 3, 3), dtype=bool)
    thirds = (coarse - darkest) * 3 / (otsu(coarse) - darkest or 1)
    if np.count_nonzero(thirds <= 1) < 2 * np.count_nonzero((thirds > 1) & (thirds <= 2)):
        return np.ones(voxels.shape[1:], dtype=bool)  # dim tissue fades off, and is no background
    lit = ndimage.binary_opening(thirds > 1, flat)
    lit = ndimage.binary_dilation([ndimage.binary_fill_holes(each) for each in lit], flat, 3)
    rows, columns = (
        np.minimum(np.arange(size) // step, few - 1)
        for size, few in zip(voxels.shape[2:], lit.shape[1:], strict=True)
    )
    return np.asarray(lit[:, rows][:, :, columns])


def apparent_radii(voxels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """For some of the (slice, row, column) `places`, the disc that stands out most from its rim."""
    reach, found = int(1.6 * _RADII[-1]) + 1, []
    for level, row, column in places[:_MOST_MEASURED]:
        top, left = (max(0, round(each) - reach) for each in (row, column))
        patch = voxels[:, round(level), top : round(row) + reach, left : round(column) + reach]
        y, x = np.ogrid[: patch.shape[1], : patch.shape[2]]
        distance = np.hypot(y + top - row, x + left - column)
        contrasts = [
            np.abs(patch[:, distance <= radius].mean(axis=1) - patch[:, rim].mean(axis=1)).max()
            if (rim := (distance > radius) & (distance <= 1.6 * radius + 0.5)).any()
            else 0
            for radius in _RADII
        ]
        found.append(_RADII[np.argmax(contrasts * _RADII**0.2)])  # small discs are noisier
    return np.array(found)
