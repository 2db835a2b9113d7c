"""Removing what the labelled masks show to be implausible."""

from collections.abc import Sequence

import numpy as np

from fewscan.cohort.anatomy import connected_parts
from fewscan.metrics.segmentation import bounding_box


def keep_largest(classes: np.ndarray, which: Sequence[int], *, joined: bool = False) -> np.ndarray:
    """A copy of 3D class indices in which each of `which` keeps only its largest part.

    If they are `joined`, only the piece that best holds them all is kept first, so a look-alike of
    one class loses to the real organ even if it is larger.
    """
    classes = classes.copy(order="K")
    for group in [which] * joined + [[index] for index in which]:
        mask = np.isin(classes, group)
        if mask.any():
            box = bounding_box(mask)
            view, (parts, sizes) = classes[box], connected_parts(mask[box])
            held = [np.bincount(parts[view == index], minlength=len(sizes)) for index in group]
            view[mask[box] & (parts != np.log1p(held).sum(axis=0).argmax())] = 0
    return classes
