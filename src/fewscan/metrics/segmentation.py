"""Overlap, distance and volume scores for one structure in one scan."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree


@dataclass(frozen=True)
class Agreement:
    """How a predicted structure matches the true one. Lengths are in the spacing's unit."""

    dice: float
    jaccard: float
    hd95: float
    """The larger of the two directions' 95th percentiles of surface distance."""
    hd95_pooled: float
    """The 95th percentile of both directions' distances together, as in the MC-Net+ paper."""
    asd: float
    """Mean distance from the predicted surface to the true one."""
    surface_dice: float
    """Share of both surfaces' voxels that lie within the tolerance of the other surface."""
    true_voxels: int
    predicted_voxels: int


def agreements(
    predicted: np.ndarray,
    truth: np.ndarray,
    values: Iterable[int],
    spacing: Sequence[float],
    *,
    tolerance: float,
) -> dict[int, Agreement]:
    """For each of `values` that either mask has. One pass finds where all of them lie."""
    boxes, found = [_boxes(mask) for mask in (predicted, truth)], {}
    for value in values:
        both = [each[value] for each in boxes if value in each]
        box = (slice(None),) * truth.ndim
        if len(both) == 2:  # with a margin, so that no axis shrinks to one voxel
            pairs = zip(*both, strict=True)
            box = tuple(
                slice(max(min(a.start, b.start) - 1, 0), max(a.stop, b.stop) + 1) for a, b in pairs
            )
        pair = predicted[box] == value, truth[box] == value
        if scores := agreement(*pair, spacing, tolerance=tolerance):
            found[value] = scores
    return found


def _boxes(mask: np.ndarray) -> dict[int, tuple[slice, ...]]:
    way = -1 if mask.flags.f_contiguous else 1  # along memory
    boxes = ndimage.find_objects(mask.T if way < 0 else mask)
    return {value: box[::way] for value, box in enumerate(boxes, start=1) if box}


def agreement(
    predicted: np.ndarray, truth: np.ndarray, spacing: Sequence[float], *, tolerance: float
) -> Agreement | None:
    """Compare two boolean masks. None if both are empty: there is nothing to score.

    A structure that is missed, or found where there is none, scores no overlap, and the image's
    diagonal as each distance, so that failing never improves a mean.
    """
    steps = np.array([step for step, size in zip(spacing, truth.shape, strict=True) if size > 1])
    predicted, truth = predicted.squeeze(), truth.squeeze()
    found, real = int(np.count_nonzero(predicted)), int(np.count_nonzero(truth))
    if not found and not real:
        return None
    if not found or not real:
        diagonal = math.hypot(*(steps * truth.shape))
        return Agreement(0.0, 0.0, diagonal, diagonal, diagonal, 0.0, real, found)
    box = bounding_box(predicted | truth)
    predicted, truth = predicted[box], truth[box]
    shared = int(np.count_nonzero(predicted & truth))
    outline, true_outline = (np.argwhere(surface(mask)) * steps for mask in (predicted, truth))
    forward, backward = _nearest(outline, true_outline), _nearest(true_outline, outline)
    pooled = np.concatenate([forward, backward])
    return Agreement(
        dice=2 * shared / (found + real),
        jaccard=shared / (found + real - shared),
        hd95=float(max(np.percentile(forward, 95), np.percentile(backward, 95))),
        hd95_pooled=float(np.percentile(pooled, 95)),
        asd=float(forward.mean()),
        surface_dice=float((pooled <= tolerance + 1e-6).mean()),
        true_voxels=real,
        predicted_voxels=found,
    )


def surface(mask: np.ndarray) -> np.ndarray:
    """A mask minus its face-connected erosion."""
    padded = np.pad(mask, 1)
    inner = mask.copy()
    for axis in range(mask.ndim):
        for shifted in (slice(2, None), slice(None, -2)):
            inner &= padded[tuple(shifted if a == axis else slice(1, -1) for a in range(mask.ndim))]
    return mask & ~inner


def bounding_box(mask: np.ndarray) -> tuple[slice, ...]:
    """The smallest box around a mask that is not empty."""
    axes = range(mask.ndim)
    hits = (np.flatnonzero(mask.any(axis=tuple(a for a in axes if a != axis))) for axis in axes)
    return tuple(slice(int(hit[0]), int(hit[-1]) + 1) for hit in hits)


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    tree = KDTree(others, balanced_tree=False, compact_nodes=False)
    return np.asarray(tree.query(points)[0])
