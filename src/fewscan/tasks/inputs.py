"""Turning what a caller hands to a model into a scan."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np

from fewscan.cohort.familiar import doubts_of
from fewscan.cohort.files import locate
from fewscan.cohort.fingerprint import measure_scan
from fewscan.errors import InputError
from fewscan.io.formats import check_scan, read_scan
from fewscan.io.orientation import Orientation
from fewscan.io.origin import Origin
from fewscan.io.scan import Grid, Scan, as_spacing, check_real, three_axes
from fewscan.planning.settings import Intake
from fewscan.tasks.arguments import as_path

Source = str | PathLike[str] | Origin | Scan | np.ndarray


def as_scan(
    given: Source,
    spacing: float | Sequence[float] | None,
    affine: np.ndarray | None,
    description: Any,
) -> tuple[Scan, str, tuple[int, ...]]:
    """The scan, its name for errors, and the shape that a result should have.

    `description` is the model's.
    """
    settings: Intake = description.preprocessing
    if isinstance(given, np.ndarray):
        # Three bytes a pixel are colours, even for a grey model.
        colour = given.shape[2:] == (3,) and given.dtype == np.uint8 and settings.unit == "px"
        has_channels = colour or (settings.channels > 1 and given.ndim > 2)
        shape = given.shape[:-1] if has_channels else given.shape
        scan, source = _from_array(given, shape, affine, settings), "The array"
        scan = replace(scan, colour=colour)
    elif not isinstance(given, str | PathLike | Origin | Scan):
        raise InputError(
            f"A model takes a path, a Scan or a NumPy array, not this {type(given).__name__}. "
            "Convert it with numpy.asarray."
        )
    else:
        given = given if isinstance(given, Origin | Scan) else locate(as_path(given))
        scan = given if isinstance(given, Scan) else read_scan(given)
        source = "The scan" if isinstance(given, Scan) else str(given)
        shape = scan.grid.shape[: 2 if scan.grid.shape[2] == 1 else 3]
    scan = replace(scan, grid=scan.grid.with_spacing(as_spacing(spacing)))
    for doubt in doubts_of(description.familiar, measure_scan(scan, digest=False)):
        warnings.warn(f"{source}: {doubt}. Check the result.", stacklevel=3)
    return scan, source, shape


def _from_array(
    array: np.ndarray, shape: tuple[int, ...], affine: np.ndarray | None, settings: Intake
) -> Scan:
    if len(shape) not in (2, 3):
        last = f", then {settings.channels} channels" if settings.channels > 1 else ""
        raise InputError(f"The array has the shape {array.shape}. Give 2 or 3 spatial axes{last}.")
    check_real("The array", array.dtype)
    voxels = np.moveaxis(array.reshape(*three_axes(shape), -1), -1, 0).astype(np.float32)
    if affine is None:
        usual = Orientation(settings.array_order, settings.array_flipped).affine()
        grid = Grid(three_axes(shape), usual, "px")
    else:
        grid = Grid(three_axes(shape), np.asarray(affine, dtype=float))
    scan = Scan(voxels, grid)
    check_scan(scan, "The array")
    return scan
