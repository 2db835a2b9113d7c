"""From slices with positions in a patient to one regular grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fewscan.errors import InputError
from fewscan.io.scan import Grid

_SAME_PLANE = 0.02  # mm
_ROUNDING = 0.1  # voxels
_WIDEST_GAP = 3.5  # usual steps: two slices lost in a row
_SAME_DIRECTION = 0.002  # in cosines


@dataclass(frozen=True, eq=False)
class Stack:
    """A level is a plane that holds a slice, or one of each time point or echo."""

    grid: Grid
    """i runs along the columns, j down the rows, and k along their normal."""
    levels: np.ndarray
    """For each slice, its level."""
    corners: np.ndarray
    """(levels, 3): where each level's first pixel lies in the grid."""
    notes: tuple[str, ...]

    @property
    def is_regular(self) -> bool:
        return not self.notes


def stack_slices(
    affines: Sequence[np.ndarray],
    shape: tuple[int, int],
    thickness: float | None,
    source: object,
    *,
    sparse: bool = False,
) -> Stack:
    """`shape` is (columns, rows). In a `sparse` stack any slices may be left out on purpose."""
    every = np.array(affines)
    axes = every[0, :3, :3]
    lengths = np.linalg.norm(axes, axis=0)
    if abs(np.linalg.det(axes / lengths.clip(1e-9))) < 0.9:
        raise InputError(f"{source}: its header gives no usable orientation. Export it again.")
    if np.abs((every[:, :3, :3] - axes) / lengths).max() > _SAME_DIRECTION:
        raise InputError(
            f"{source}: its slices differ in direction or pixel size, so they are not one volume. "
            "Export each stack as a series of its own."
        )
    places = np.linalg.solve(axes, (every[:, :3, 3] - every[0, :3, 3]).T).T
    order = np.argsort(places[:, 2], kind="stable")
    starts = np.r_[True, np.diff(places[order, 2]) > _SAME_PLANE]
    levels = (starts.cumsum() - 1)[np.argsort(order)]
    corners, notes = places[order[starts]], []

    along = corners[:, 2] - corners[0, 2]
    step, count = _step(along, thickness or 1.0, source, sparse=sparse)
    if count != len(along) or np.abs(along / step - np.arange(count)).max() > _ROUNDING:
        gaps = np.diff(along)
        notes.append(
            f"its slices lie {gaps.min():.3g} to {gaps.max():.3g} mm apart, as if some were lost, "
            f"and were interpolated to {step:.3g} mm"
        )
    shifts = corners[:, :2] - corners[0, :2]
    if (np.ptp(shifts, axis=0) > shape).any():
        raise InputError(f"{source}: its slices do not lie above each other. Export it again.")
    if np.abs(shifts).max() > _ROUNDING:
        tilt = np.degrees(np.arctan2(np.linalg.norm(shifts[-1] * lengths[:2]), along[-1]))
        notes.append(f"its slices are stacked at a tilt of {tilt:.1f}°, and were set upright")
    else:
        shifts[:] = 0
    low = np.floor(shifts.min(axis=0) + _ROUNDING)
    sides = np.add(shape, np.ceil(shifts.max(axis=0) - _ROUNDING) - low).astype(int).tolist()
    affine = np.eye(4)
    affine[:3, :3] = axes * (1, 1, step)
    affine[:3, 3] = every[0, :3, 3] + axes @ (corners[0] + (*low, 0))
    depths = along / step
    nearest = np.abs(np.arange(count)[:, None] - depths).argmin(axis=1)
    acquired = np.rint(depths[nearest]).astype(int)
    grid = Grid((*sides, count), affine, "mm", affine, is_dicom=True, acquired=acquired)
    return Stack(grid, levels, np.column_stack([shifts - low, depths]), tuple(notes))


def _step(along: np.ndarray, thickness: float, source: object, sparse: bool) -> tuple[float, int]:
    """The grid's spacing between slices, and their number."""
    gaps = np.diff(along)
    if not len(gaps):
        return thickness, 1
    even = along[-1] / len(gaps)
    if not sparse and np.abs(along / even - np.arange(len(along))).max() <= _ROUNDING:
        return even, len(along)
    usual = np.percentile(gaps, 50, method="lower")
    if not sparse and gaps.max() > max(_WIDEST_GAP * usual, 1.1 * thickness):
        raise InputError(
            f"{source}: slices are missing. Most lie {usual:.3g} mm apart, but there is a gap of "
            f"{gaps.max():.4g} mm, too wide to fill. Export the whole series again."
        )
    wanted = min(gaps.min(), thickness) if sparse else max(gaps.min(), usual / 4)
    count = round(along[-1] / wanted) + 1
    return along[-1] / (count - 1), count


def resampled(slices: np.ndarray, stack: Stack) -> np.ndarray:
    """From (level, row, column) to the grid's (k, j, i), by linear interpolation."""
    from scipy.ndimage import affine_transform

    columns, rows, count = stack.grid.shape
    if stack.corners[:, :2].any():
        fill = slices.min()
        slices = np.array(
            [
                affine_transform(each, (1, 1), (-j, -i), (rows, columns), None, 1, cval=fill)
                for each, (i, j, _) in zip(slices, stack.corners, strict=True)
            ]
        )
    between = np.interp(np.arange(count), stack.corners[:, 2], np.arange(len(slices)))
    result = np.empty((count, rows, columns), np.float32)
    for into, level in zip(result, between, strict=True):
        below, above = slices[int(level)], slices[min(int(level) + 1, len(slices) - 1)]
        into[:] = below + np.float32(level % 1) * (above - below)
    return result
