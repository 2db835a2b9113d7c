"""A scan turned as people look at it, for the pages of every task."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.io.formats import is_picture, read_scan
from fewscan.io.orientation import Orientation, thick_axis, world_orientation
from fewscan.io.origin import Origin
from fewscan.io.regrid import aligned
from fewscan.io.scan import Grid, Scan
from fewscan.report.viewer import Canvas

TILE: dict[str, Any] = {"side": 256, "slices": 1}
"""The canvas of a contact sheet's picture."""


@dataclass(frozen=True)
class View:
    """(slice, row, column): across thick slices, or else axial; the head or the front is up."""

    grid: Grid
    orientation: Orientation

    @classmethod
    def of(cls, grid: Grid) -> "View":
        axis = thick_axis(grid) or 0
        turned = world_orientation(grid).with_first(axis)
        first, rows, columns = turned.flipped
        return cls(grid, Orientation(turned.order, (first, rows != (axis > 0), columns)))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.orientation.arrange(self.grid.shape)

    def image(self, scan: Scan) -> np.ndarray:
        """Its colours, or its first channel."""
        return self.orientation.apply(scan.voxels if scan.colour else scan.voxels[:1])

    def places(self, indices: np.ndarray) -> np.ndarray:
        """From (n, 3) along the grid's axes."""
        own = indices[:, self.orientation.order]
        return np.where(self.orientation.flipped, np.subtract(self.shape, 1) - own, own)

    def canvas(
        self, start: int | None = None, box: Sequence[slice] = (slice(None),) * 3, **size: Any
    ) -> Canvas:
        _, height, width = self.orientation.arrange(self.grid.spacing)
        level = self.shape[0] // 2 if start is None else start
        return Canvas(self.shape, height / width, level, box=box, **size)


def read_map(path: Path, scan: Scan) -> np.ndarray:
    """A map from 0 to 1 that `predict` wrote for the scan, on that scan's grid."""
    stored = read_scan(Origin(path))
    values = aligned(stored.voxels[0], stored.grid, scan.grid, (path, "its scan"), resample=False)
    return values / 255 if is_picture(path) else values
