"""Removing what the labelled masks show to be implausible."""

from collections.abc import Sequence

import numpy as np

from fewscan.cohort.anatomy import connected_parts
from fewscan.metrics.segmentation import bounding_box


def keep_largest(classes: np.ndarray, which: Sequence[int], *, joined: bool = False) -> np.ndarray:
    """A copy of 3D class indices in which each of `which` keeps only its largest part.

    If they are `joined`, their union is cut down first, so a look-alike far away loses to the real
    structure even if it is larger.
    """
    classes = classes.copy(order="K")
    for group in [which] * joined + [[index] for index in which]:
        mask = np.isin(classes, group)
        if mask.any():
            box = bounding_box(mask)
            parts, sizes = connected_parts(mask[box])
            classes[box][mask[box] & (parts != sizes.argmax())] = 0
    return classes
