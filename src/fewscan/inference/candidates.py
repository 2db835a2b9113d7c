"""From a map over a whole scan to scored points. Positions are in the map's own voxels."""

import numpy as np
from scipy import ndimage
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

Candidates = tuple[np.ndarray, np.ndarray]
"""Positions, (n, axes), and scores, from the highest down."""


def peaks(heat: np.ndarray, floor: float, apart: float, most: int) -> Candidates:
    """Local maxima, at least `apart` from any higher one, placed to a fraction of a voxel."""
    places = np.argwhere(heat > floor)
    steps = [
        step
        for step, size in zip(np.eye(heat.ndim, dtype=int), heat.shape, strict=True)
        if size > 1
    ]

    def beside(step: np.ndarray) -> np.ndarray:
        return np.asarray(heat[*(places + step).clip(0, np.subtract(heat.shape, 1)).T])

    for step in steps:
        places = places[heat[*places.T] >= np.maximum(beside(step), beside(-step))]
    places = places[np.argsort(-heat[*places.T], kind="stable")[: 4 * most]]
    scores, exact = heat[*places.T], places.astype(float)
    for step in steps:  # the top of the parabola through three voxels
        before, after = beside(-step), beside(step)
        shift = (after - before) / (2 * (2 * scores - before - after) + 1e-12)
        exact += step * shift.clip(-0.5, 0.5)[:, None]
    kept = np.ones(len(exact), dtype=bool)
    for higher, lower in sorted(KDTree(exact).query_pairs(apart)):
        kept[lower] &= ~kept[higher]
    return exact[kept][:most], scores[kept][:most]


def regions(values: np.ndarray, floor: float, most: int) -> Candidates:
    """The centre of each connected region above `floor`, scored by the sum within it."""
    parts, count = ndimage.label(values > floor, np.ones((3,) * values.ndim))
    inside = np.nonzero(parts)
    sizes, sums, *moments = (
        np.bincount(parts[inside], weights, count + 1)[1:]
        for weights in (None, values[inside], *inside)
    )
    best = np.argsort(-sums, kind="stable")[:most]
    return (np.transpose(moments) / sizes[:, None])[best], sums[best]


def clusters(places: np.ndarray, apart: float, fewest: int) -> np.ndarray:
    """Numbers from 1 for chains of `fewest` or more points at most `apart`; 0 for the rest."""
    if not len(places):
        return np.zeros(0, dtype=int)
    tree = KDTree(places)
    groups = connected_components(tree.sparse_distance_matrix(tree, apart), directed=False)[1]
    is_large = np.bincount(groups) >= fewest
    return np.asarray((is_large.cumsum() * is_large)[groups])
