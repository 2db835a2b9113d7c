"""Masks: whole-number label values, laid on the grid of their scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import numpy as np

from fewscan.errors import InputError
from fewscan.io.formats import image_suffix, read_scan
from fewscan.io.scan import Grid

MOST_CLASSES = 200
_ROUNDING = 0.1  # voxels by which two headers may differ and still mean one grid


@dataclass(frozen=True, eq=False)
class Mask:
    values: np.ndarray
    """Integers, (i, j, k): the user's own label values."""
    grid: Grid
    path: Path

    def on(self, grid: Grid, partner: Path) -> np.ndarray:
        """The values on `grid`, which belongs to the file `partner`.

        A mask stored flipped or in another axis order is matched through patient space.
        """
        if self.grid.stored_affine is None or grid.stored_affine is None:
            return self._by_shape(grid, partner)
        # Saving a mask with only its scan's affine loses a spacing that stood in pixdim.
        pairs = (self.grid.affine, grid.affine), (self.grid.stored_affine, grid.stored_affine)
        for own, other in pairs:
            values = _reordered(self.values, np.linalg.solve(own, other), grid.shape)
            if values is not None:
                return values
        raise InputError(
            f"{self.path}: this mask ({_describe(self.grid)}) does not lie on the grid of "
            f"{partner} ({_describe(grid)}). Check that both belong to the same scan, then "
            "export the mask again with that image as the reference."
        )

    def _by_shape(self, grid: Grid, partner: Path) -> np.ndarray:
        if (self.grid.stored_affine is None) != (grid.stored_affine is None):
            raise InputError(
                f"{self.path}: only one of this mask and {partner} is a plain picture, so it is "
                "unknown which way round they lie. Save both as pictures, or both with a header "
                "(NIfTI, NRRD or MetaImage)."
            )
        if self.grid.shape != grid.shape:
            raise InputError(
                f"{self.path}: this mask is {_size(self.grid)} but {partner} is {_size(grid)}. "
                "Export the mask again at the size of its scan."
            )
        return self.values


def read_mask(path: Path, spacing: Sequence[float] | None = None) -> Mask:
    image = read_scan(path, spacing, mask=True)
    values = image.voxels[0]
    if image_suffix(path) in (".jpg", ".jpeg"):
        values = _black_and_white(image.voxels.mean(axis=0), path)
    elif (image.voxels[1:] != values).any():
        raise InputError(
            f"{path}: this mask has {len(image.voxels)} differing channels or colours. "
            "Save it with one channel that holds a whole number for each class."
        )
    whole = np.rint(values)
    # Scaled integer files come back a little off their whole numbers.
    if np.abs(values - whole).max() > 0.02 or not 0 <= whole.min() <= whole.max() < 2**16:
        raise InputError(
            f"{path}: a mask must hold whole numbers from 0 to 65535, but this one runs from "
            f"{values.min():g} to {values.max():g} or has fractions. If it was resized, do that "
            "again with nearest-neighbour interpolation."
        )
    return Mask(whole.astype(label_type(int(whole.max()))), image.grid, path)


def label_values(values: np.ndarray, path: Path) -> tuple[int, ...]:
    """The values that occur in a mask, in rising order."""
    found = np.flatnonzero(np.bincount(values.ravel(order="K")))
    if len(found) > MOST_CLASSES:
        raise InputError(
            f"{path}: it holds {len(found)} different values, and the limit is {MOST_CLASSES} "
            "classes. Check that it is a mask and not a scan, and that its edges are not smoothed."
        )
    if (
        len(found) > 5
        and found[-1] == 255
        and _only_at_edges(values, (values > 0) & (values < 255))
    ):
        raise InputError(
            f"{path}: its edges are smoothed, with {len(found) - 2} greys between black and white. "
            "Threshold it, or resize it again with nearest-neighbour interpolation."
        )
    return tuple(found.tolist())


def _only_at_edges(values: np.ndarray, where: np.ndarray) -> bool:
    """Whether few of the voxels `where` lie in a patch of one value."""
    corner = values[:-1, :-1]
    flat = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & where[:-1, :-1]
    return bool(np.count_nonzero(flat) < 0.2 * np.count_nonzero(where))


def label_type(highest: int) -> type[np.unsignedinteger]:
    return np.uint8 if highest < 256 else np.uint16


def _black_and_white(grey: np.ndarray, path: Path) -> np.ndarray:
    """Undo JPEG's ringing, which can be done for two classes only."""
    if np.count_nonzero((grey > 48) & (grey < 208)) > 0.25 * np.count_nonzero(grey >= 208):
        raise InputError(
            f"{path}: JPEG blurs label values, and this mask is not plain black and white. "
            "Export it as PNG."
        )
    return np.where(grey > 127, 255.0, 0.0)


def _reordered(values: np.ndarray, to_own: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """`values` on another grid of the same voxels, or None. `to_own` maps its indices to ours."""
    order = np.abs(to_own[:3, :3]).argmax(axis=0)
    if len(set(order)) < 3 or tuple(values.shape[axis] for axis in order) != shape:
        return None
    exact = np.zeros((3, 4))
    flipped = [axis for axis, own in enumerate(order) if to_own[own, axis] < 0]
    for axis, own in enumerate(order):
        exact[own, [axis, 3]] = (-1, shape[axis] - 1) if axis in flipped else (1, 0)
    corners = np.array([(*corner, 1) for corner in product(*((0, n - 1) for n in shape))]).T
    if np.abs((to_own[:3] - exact) @ corners).max() > _ROUNDING:
        return None
    return np.flip(values.transpose(order), tuple(flipped))


def _size(grid: Grid) -> str:
    return " x ".join(str(size) for size in grid.shape if size > 1)


def _describe(grid: Grid) -> str:
    spacing = " x ".join(f"{step:.4g}" for step in grid.spacing)
    origin = ", ".join(f"{position:.1f}" for position in grid.affine[:3, 3])
    towards = "".join(
        "LRPAIS"[2 * np.abs(v).argmax() + (v.max() > -v.min())] for v in grid.affine[:3, :3].T
    )
    return f"{_size(grid)} voxels of {spacing} mm, towards {towards} from {origin}"
