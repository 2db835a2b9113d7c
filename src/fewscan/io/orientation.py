"""Axis orders. Inside fewscan the world's axes are z, y, x, as an axial stack is shown:

0 runs from foot to head, 1 from front to back, 2 from the patient's right to their left.
"""

from dataclasses import dataclass
from itertools import permutations
from typing import TypeVar

import numpy as np

from fewscan.io.scan import Grid

Value = TypeVar("Value")

AXIS_NAMES = ("foot-head", "front-back", "left-right")
THICK = 1.5
"""An axis has thick slices if its spacing exceeds both others by more than this factor."""

_RAS_TO_WORLD = np.array([[0.0, 0, 1], [0, -1, 0], [-1, 0, 0]])


@dataclass(frozen=True)
class Orientation:
    """A reordering of the last three axes of an array, and its inverse."""

    order: tuple[int, ...]
    """For each new axis, the stored axis that it comes from."""
    flipped: tuple[bool, ...]
    """For each new axis, whether it runs against the stored one."""

    def apply(self, array: np.ndarray) -> np.ndarray:
        return self._flip(np.moveaxis(array, [axis - 3 for axis in self.order], (-3, -2, -1)))

    def undo(self, array: np.ndarray) -> np.ndarray:
        return np.moveaxis(self._flip(array), (-3, -2, -1), [axis - 3 for axis in self.order])

    def arrange(self, per_axis: tuple[Value, ...]) -> tuple[Value, ...]:
        return tuple(per_axis[axis] for axis in self.order)

    def with_first(self, axis: int) -> "Orientation":
        """This orientation with its `axis` moved to the front."""
        axes = slices_first(axis)
        return Orientation(tuple(self.order[a] for a in axes), tuple(self.flipped[a] for a in axes))

    def affine(self) -> np.ndarray:
        """A unit-scale affine whose world orientation is this one."""
        directions = np.zeros((3, 3))
        directions[range(3), self.order] = np.where(self.flipped, -1, 1)
        affine = np.eye(4)
        affine[:3, :3] = _RAS_TO_WORLD.T @ directions
        return affine

    def _flip(self, array: np.ndarray) -> np.ndarray:
        return np.flip(array, tuple(axis - 3 for axis, flip in enumerate(self.flipped) if flip))


def slices_first(axis: int) -> tuple[int, ...]:
    """The three axes, with `axis` in front."""
    return (axis, *(other for other in range(3) if other != axis))


def world_orientation(grid: Grid) -> Orientation:
    """The reordering that brings a grid's axes nearest to the world's."""
    directions = _RAS_TO_WORLD @ grid.affine[:3, :3] / grid.spacing
    order = max(permutations(range(3)), key=lambda axes: np.abs(directions[range(3), axes]).sum())
    return Orientation(order, tuple((directions[range(3), order] < 0).tolist()))


def thick_axis(grid: Grid) -> int | None:
    """The world axis across which a scan is a stack of thick slices, or a single one."""
    orientation = world_orientation(grid)
    shape, spacing = orientation.arrange(grid.shape), orientation.arrange(grid.spacing)
    if 1 in shape:
        return shape.index(1)
    _, middle, coarsest = sorted(spacing)
    return spacing.index(coarsest) if coarsest > THICK * middle else None
