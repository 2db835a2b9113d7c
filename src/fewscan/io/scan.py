"""A scan and the grid that it lies on."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from fewscan.errors import InputError

Unit = Literal["mm", "px"]

MOST_VOXELS = 2**31
MOST_CHANNELS = 64

PICTURE_AFFINE = np.array([[0.0, -1, 0, 0], [-1, 0, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]])
"""Places a (row, column) array as an axial slice is shown, so that it is never turned."""


@dataclass(frozen=True, eq=False)
class Grid:
    """Where the voxels of an image lie."""

    shape: tuple[int, ...]
    """(i, j, k). A 2D image has k = 1; in a picture i is the row and j the column."""
    affine: np.ndarray
    """float64, (4, 4); voxel centre (i, j, k, 1) to RAS+ position, in `unit`."""
    unit: Unit = "mm"
    stored_affine: np.ndarray | None = None
    """The affine as the file gives it. None for formats that record no position."""
    is_dicom: bool = False
    """Whether the axes are a DICOM image's, so that it is known which runs along its rows."""
    acquired: np.ndarray | None = None
    """For each k, the nearest that holds an acquired slice and not an interpolated one."""
    is_guessed: bool = False
    """Whether the file gives only a spacing, so that each library makes up its own affine."""

    @property
    def spacing(self) -> tuple[float, ...]:
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    @property
    def dimensions(self) -> int:
        return 2 if 1 in self.shape else 3

    @property
    def voxel_size(self) -> float:
        """A voxel's volume, or a pixel's area in a 2D image."""
        return math.prod(s for s, n in zip(self.spacing, self.shape, strict=True) if n > 1)

    def completed_by(self, twin: "Grid") -> "Grid":
        """`twin` if it is this grid with a spacing, from pixdim, that this one's file has lost."""
        if self.stored_affine is None or twin.stored_affine is None:
            return self
        lost = self.shape == twin.shape and np.allclose(self.spacing, 1)
        lost = lost and np.allclose(self.stored_affine, twin.stored_affine)
        return twin if lost else self

    def with_spacing(self, spacing: Sequence[float] | None) -> "Grid":
        """Give a grid in pixels its spacing in mm. One that has a spacing keeps its own."""
        if spacing is None or self.unit == "mm":
            return self
        if len(spacing) not in (1, self.dimensions, 3) or not all(
            0 < s < math.inf for s in spacing
        ):
            raise InputError(
                f"The spacing {list(spacing)} does not suit a {self.dimensions}D image. Give one "
                f"positive number in mm, or {self.dimensions}: between rows, columns and slices."
            )
        steps = np.ones(4)
        steps[: 2 if len(spacing) == 2 else 3] = spacing
        return replace(self, affine=self.affine * steps, unit="mm")


@dataclass(frozen=True, eq=False)
class Scan:
    """One image and its place in the patient."""

    voxels: np.ndarray
    """float32, (channels, i, j, k); Hounsfield units for CT, scanner units otherwise."""
    grid: Grid
    colour: bool = False
    """Whether the channels are red, green and blue."""
    header: Any = None
    """What the file's format needs to write a result on the same grid."""
    modality: str = ""
    """DICOM's, such as CT or MR. Other formats name none."""
    notes: tuple[str, ...] = ()
    """What reading had to put right, such as a tilt."""

    def __repr__(self) -> str:
        shape, steps = (
            " x ".join(f"{n:.4g}" for n in own) for own in (self.grid.shape, self.spacing)
        )
        return (
            f"<Scan of {shape} voxels of {steps} {self.grid.unit}, {len(self.voxels)} channel(s)>"
        )

    @property
    def affine(self) -> np.ndarray:
        return self.grid.affine

    @property
    def spacing(self) -> tuple[float, ...]:
        """Along i, j and k; in mm, or 1 where `grid.unit` is "px"."""
        return self.grid.spacing


def check_size(path: Path, shape: Sequence[int], channels: int) -> None:
    """Refuse an oversized image from its header, before any memory is spent on it."""
    if math.prod(shape) * channels > MOST_VOXELS or channels > MOST_CHANNELS:
        raise InputError(
            f"{path}: its header gives {' x '.join(map(str, shape))} voxels in {channels} "
            f"channel(s); the limits are {MOST_VOXELS:,} values and {MOST_CHANNELS} channels. "
            "Crop or split the scan, or export it again if the header is damaged."
        )


def check_real(path: Path | str, kind: np.dtype) -> None:
    """Casting to float32 would keep only the real part."""
    if kind.kind == "c":
        raise InputError(f"{path}: its values are complex. Save their magnitude instead.")


def three_axes(shape: Sequence[int]) -> tuple[int, ...]:
    return (*(int(size) for size in shape), 1, 1)[:3]


def as_spacing(given: float | Sequence[float] | None) -> tuple[float, ...] | None:
    return None if given is None else tuple(np.atleast_1d(given).astype(float).tolist())
