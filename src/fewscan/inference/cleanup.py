"""Removing what the labelled masks show to be implausible."""

from collections.abc import Iterable

import numpy as np

from fewscan.cohort.anatomy import connected_parts
from fewscan.metrics.segmentation import bounding_box


def keep_largest(classes: np.ndarray, which: Iterable[int]) -> np.ndarray:
    """A copy of 3D class indices in which each of `which` keeps only its largest part."""
    classes = classes.copy(order="K")
    for index in which:
        mask = classes == index
        if mask.any():
            box = bounding_box(mask)
            parts, sizes = connected_parts(mask[box])
            classes[box][mask[box] & (parts != sizes.argmax())] = 0
    return classes
