"""Laying labels on the grid of their scan, through patient space."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from fewscan.errors import InputError, some
from fewscan.io.scan import Grid
from fewscan.progress import warn_once

_ROUNDING = 0.1  # voxels by which two headers may differ and still mean one grid


def label_type(highest: int) -> type[np.unsignedinteger]:
    return np.uint8 if highest < 256 else np.uint16


@dataclass(frozen=True, eq=False)
class Piece:
    """Some voxels of one segment."""

    value: int
    box: tuple[int | slice, ...]
    inside: np.ndarray
    """bool, of the box's shape."""

    @classmethod
    def on_slice(cls, value: int, axis: int, level: int, inside: np.ndarray) -> "Piece":
        spans = [np.flatnonzero(inside.any(axis=other)) for other in (1, 0)]
        box = [slice(span[0], span[-1] + 1) if len(span) else slice(0, 0) for span in spans]
        return cls(value, (*box[:axis], level, *box[axis:]), inside[*box].copy())


def painted(
    pieces: Sequence[Piece], shape: Sequence[int], names: Mapping[int, str], source: object
) -> np.ndarray:
    """One value a voxel. Where segments overlap the smaller wins, as a tumour in its organ."""
    sizes: Counter[int] = Counter()
    for piece in pieces:
        sizes[piece.value] += int(np.count_nonzero(piece.inside))
    values, covered = np.zeros(shape, label_type(max(sizes, default=0))), set()
    for piece in sorted(pieces, key=lambda piece: (-sizes[piece.value], piece.value)):
        covered |= set(np.unique(values[piece.box][piece.inside]).tolist()) - {0, piece.value}
        values[piece.box][piece.inside] = piece.value
    if covered:
        warn_once(
            f"{source}: smaller segments overlap {some(names.get(v, v) for v in sorted(covered))}"
            ", and take those voxels. --target chooses the segments that count."
        )
    return values


def aligned(
    values: np.ndarray, own: Grid, grid: Grid, files: tuple[object, object], *, resample: bool
) -> np.ndarray:
    """`values` from their `own` grid on another. `files` are the two that the grids belong to.

    They may be flipped, in another axis order, cropped, padded or shifted by whole voxels. Other
    differences more likely mean a wrong file or header, unless the format is one to `resample`.
    """
    if own.stored_affine is None or grid.stored_affine is None:
        return _by_shape(values, own, grid, *files)
    # Saving a mask with only its scan's affine loses a spacing that stood in pixdim.
    pairs = (own.affine, grid.affine), (own.stored_affine, grid.stored_affine)
    lattices = [_lattice(values, np.linalg.solve(b, a)) for a, b in pairs]
    for turned, start in filter(None, lattices):
        if turned.shape == grid.shape and np.abs(start).max() <= 0.5 + _ROUNDING:
            return turned
    has_lost_origin = own.affine[:3, 3].any() != grid.affine[:3, 3].any()
    for turned, start in filter(None, lattices):
        is_whole = np.abs(start - np.rint(start)).max() <= _ROUNDING
        if is_whole and not (has_lost_origin and turned.shape == grid.shape):
            moved = _pasted(turned, np.rint(start).astype(int), grid.shape)
            if moved is not None:
                return moved
    if _are_read_alike(own, grid) or _are_read_alike(grid, own):
        return values
    if resample:
        from scipy.ndimage import affine_transform

        to_own = np.linalg.solve(own.affine, grid.affine)
        moved = affine_transform(values, to_own, 0, grid.shape, order=0, mode="grid-constant")
        if (
            np.count_nonzero(moved) * grid.voxel_size
            >= np.count_nonzero(values) * own.voxel_size / 2
        ):
            return np.asarray(moved)
    raise InputError(
        f"{files[0]}: this mask ({_describe(own)}) does not lie on the grid of "
        f"{files[1]} ({_describe(grid)}). Check that both belong to the same scan, then "
        "export the mask again with that image as the reference."
    )


def _are_read_alike(bare: Grid, other: Grid) -> bool:
    """Whether `other` is what ITK makes of a `bare` header: the same voxels, from the origin."""
    is_alike = bare.shape == other.shape and np.allclose(bare.spacing, other.spacing, rtol=1e-3)
    return bare.is_guessed and is_alike and not other.affine[:3, 3].any()


def _lattice(values: np.ndarray, to_other: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """`values` along another grid's axes, and their first voxel's place; if the voxels match."""
    order = np.abs(to_other[:3, :3]).argmax(axis=1)
    exact = np.zeros((3, 3))
    exact[range(3), order] = signs = np.sign(to_other[range(3), order])
    corners = np.array(list(product(*((0, n - 1) for n in values.shape)))).T
    if len(set(order)) < 3 or np.abs((to_other[:3, :3] - exact) @ corners).max() > _ROUNDING:
        return None
    turned = np.flip(values.transpose(order), tuple(np.flatnonzero(signs < 0)))
    return turned, to_other[:3, 3] - (signs < 0) * np.subtract(turned.shape, 1)


def _pasted(values: np.ndarray, start: np.ndarray, shape: tuple[int, ...]) -> np.ndarray | None:
    """None if labels would fall off the scan, unless the scan is a crop of the mask's grid."""
    low, high = np.maximum(start, 0), np.minimum(start + values.shape, shape)
    if (high <= low).any():
        return None
    result = np.zeros(shape, values.dtype)
    result[*map(slice, low, high)] = kept = values[*map(slice, low - start, high - start)]
    is_whole = kept.shape == shape or np.count_nonzero(kept) == np.count_nonzero(values)
    return result if is_whole else None


def _by_shape(values: np.ndarray, own: Grid, grid: Grid, path: object, other: object) -> np.ndarray:
    if (own.stored_affine is None) != (grid.stored_affine is None):
        placed, plain = (grid, own) if own.stored_affine is None else (own, grid)
        # Viewers save the mask of a DICOM picture columns first, along DICOM's own axes.
        is_from_viewer = plain.is_dicom and (np.diag(placed.affine)[:2] < 0).all()
        if not is_from_viewer and not (placed.is_dicom and placed.shape[2] == 1):
            raise InputError(
                f"{path}: only one of this mask and {other} is a plain picture, so it is "
                "unknown which way round they lie. Save both as pictures, or both with a header "
                "(NIfTI, NRRD or MetaImage)."
            )
        values = values.swapaxes(0, 1)
    if values.shape != grid.shape:
        raise InputError(
            f"{path}: this mask is {_size(own)} but {other} is {_size(grid)}. "
            "Export the mask again at the size of its scan."
        )
    return values


def _size(grid: Grid) -> str:
    return " x ".join(str(size) for size in grid.shape if size > 1)


def _describe(grid: Grid) -> str:
    spacing = " x ".join(f"{step:.4g}" for step in grid.spacing)
    origin = ", ".join(f"{position:.1f}" for position in grid.affine[:3, 3])
    towards = "".join(
        "LRPAIS"[2 * np.abs(v).argmax() + (v.max() > -v.min())] for v in grid.affine[:3, :3].T
    )
    return f"{_size(grid)} voxels of {spacing} mm, towards {towards} from {origin}"
