"""Removing what the labelled masks show to be implausible."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from fewscan.cohort.anatomy import ALL_NEIGHBOURS
from fewscan.metrics.segmentation import bounding_box


def keep_largest(classes: np.ndarray, which: Sequence[int], *, joined: bool = False) -> np.ndarray:
    """Leave each of `which` only its largest part, in place, in 3D class indices.

    If they are `joined`, only the piece that best holds them all is kept first, so a look-alike of
    one class loses to the real organ even if it is larger.
    """
    for group in [which] * joined + [[index] for index in which]:
        mask = classes == group[0] if len(group) == 1 else np.isin(range(256), group)[classes]
        if mask.any():
            box = bounding_box(mask)
            _keep_one(classes[box], mask[box], group)
    return classes


def _keep_one(classes: np.ndarray, mask: np.ndarray, group: Sequence[int]) -> None:
    """Slice by slice, so that nothing else is as large as the numbered parts."""
    parts, count = ndimage.label(mask, ALL_NEIGHBOURS)
    if count > 1:
        held = np.zeros((max(group) + 1, count + 1), dtype=int)
        for own, numbers, inside in zip(classes, parts, mask, strict=True):
            np.add.at(held, (own[inside], numbers[inside]), 1)
        best = np.log1p(held).sum(axis=0).argmax()
        for own, numbers, inside in zip(classes, parts, mask, strict=True):
            own[inside & (numbers != best)] = 0
