"""Lesions as points: from a table, a mask, or INbreast's XML."""

import plistlib
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from fewscan.errors import InputError, Problems
from fewscan.io.cells import number
from fewscan.io.scan import Grid
from fewscan.io.tables import Row, read_table

Coordinates = Literal["pixels", "lps", "ras"]

POINT_COLUMNS = {
    "x": ("x", "xpx", "column", "col", "xmm", "coordx"),
    "y": ("y", "ypx", "row", "ymm", "coordy"),
    "z": ("z", "zpx", "slice", "zmm", "coordz"),
    "radius": ("radius", "r", "radiuspx", "radiusmm"),
    "diameter": ("diameter", "diameterpx", "diametermm"),
}
_TRUTHS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_CALCIFICATIONS = ("calcification", "calcifications", "unnamed", "point 1", "point 3", "")


@dataclass(frozen=True, eq=False)
class Points:
    """One scan's lesions, or detections."""

    places: np.ndarray
    """(n, 3): x, y, z as users count them. x is a picture's column, and any other file's axis i."""
    radii: np.ndarray
    """(n,), in steps along x; NaN where unknown."""

    def __len__(self) -> int:
        return len(self.places)

    def only(self, kept: np.ndarray) -> "Points":
        return Points(self.places[kept], self.radii[kept])


def xyz_axes(grid: Grid) -> list[int]:
    """The grid's axes that x, y and z run along. The reordering is its own inverse."""
    return [1, 0, 2] if grid.stored_affine is None else [0, 1, 2]


def outside(places: np.ndarray, grid: Grid) -> np.ndarray:
    shape = np.take(grid.shape, xyz_axes(grid))
    return np.asarray(((places < -0.5) | (places > shape)).any(axis=1))


def from_world(points: Points, grid: Grid, coordinates: Coordinates) -> Points:
    """Places from mm in the patient to indices. The radii stay as they are."""
    ras = points.places * ([-1, -1, 1] if coordinates == "lps" else 1)
    indices = np.linalg.solve(grid.affine[:3, :3], (ras - grid.affine[:3, 3]).T).T
    return Points(indices[:, xyz_axes(grid)], points.radii)


def points_of_mask(mask: np.ndarray, grid: Grid) -> Points:
    """The centre of each connected part, and the radius of a disc or ball of its size."""
    from scipy import ndimage  # slow to import, and every command loads this module

    parts, count = ndimage.label(mask, np.ones((3, 3, 3)))
    inside = np.nonzero(parts)
    numbers = parts[inside]
    sizes = np.bincount(numbers, minlength=count + 1)[1:]
    centres = np.transpose([np.bincount(numbers, axis, count + 1)[1:] / sizes for axis in inside])
    volumes, axes = sizes * grid.voxel_size, xyz_axes(grid)
    radii = np.sqrt(volumes / np.pi) if grid.dimensions == 2 else np.cbrt(volumes * 0.75 / np.pi)
    return Points(centres[:, axes], radii / grid.spacing[axes[0]])


def read_point_rows(
    path: Path,
    image_headings: tuple[str, ...],
    *,
    may_be_empty: bool = False,
    **more: tuple[str, ...],
) -> tuple[list[Row], dict[str, np.ndarray]]:
    """The rows, and for each scan its (x, y, z, radius, *more), with NaN for a blank.

    A row without coordinates names a scan that was looked at, and has nothing.
    """
    rows = read_table(
        path, {"image": image_headings} | POINT_COLUMNS | more, may_be_empty=may_be_empty
    )
    if rows and not {"x", "y"} <= rows[0].cells.keys():
        raise InputError(f"{path}: it needs the columns x and y beside the scans' names. Add them.")
    _check_thousands(path, [row.cells[axis] for row in rows for axis in "xy" if row.cells[axis]])
    # ImageJ calls a 2D image's only slice 1. Of two columns of sizes, the radius counts.
    unused = {"z"} if {row.cells.get("z") or "1" for row in rows} == {"1"} else set()
    unused |= {"diameter"} if rows and "radius" in rows[0].cells else set()
    problems, found = Problems(), defaultdict[str, list[list[float]]](list)
    for row in rows:
        where, own = f"{path}, line {row.line}", found[row.cells["image"]]
        texts = {name: row.cells.get(name, "") for name in (*POINT_COLUMNS, *more)}
        texts |= {name: "" for name, text in texts.items() if text == "NA" or name in unused}
        values = {name: number(_TRUTHS.get(t.casefold(), t)) for name, t in texts.items() if t}
        if wrong := [name for name, value in values.items() if value is None]:
            problems.add(f"{where}: '{texts[wrong[0]]}' under {wrong[0]} is no number. Correct it.")
        elif not row.cells["image"] or ("x" in values) != ("y" in values):
            problems.add(f"{where}: the scan's name, x or y is missing. Fill it in.")
        elif "x" in values:
            cells = np.array([values.get(name, np.nan) for name in texts], dtype=float)
            radius = cells[4] / 2 if np.isnan(cells[3]) else cells[3]
            own.append([*cells[:3], radius if radius > 0 else np.nan, *cells[5:]])
    problems.raise_any()
    return rows, {name: np.reshape(own, (-1, 4 + len(more))) for name, own in found.items()}


def _check_thousands(path: Path, cells: list[str]) -> None:
    """1,204 is a thousand or one, unless other cells show that the mark is a decimal one."""
    for mark in ".,":
        marked = [cell for cell in cells if mark in cell]
        are_doubtful = all(re.fullmatch(r"[1-9]\d?[.,]\d{3}", cell) for cell in marked)
        if are_doubtful and 0 < len(marked) < len(cells):
            raise InputError(
                f"{path}: '{marked[0]}' may hold a thousands separator or a decimal one. Save the "
                "table without thousands separators, or with two decimals."
            )


def read_osirix(path: Path) -> Points:
    """The calcifications in one of INbreast's XML files. Clusters and masses are passed over."""
    places, radii = [], []
    try:
        for region in plistlib.loads(path.read_bytes())["Images"][0]["ROIs"]:
            marks = np.array([text.strip("()").split(",") for text in region["Point_px"]], float)
            if len(marks) and region.get("Name", "").strip().casefold() in _CALCIFICATIONS:
                # One or two points mark single pixels; more make an outline.
                for group in [marks] if len(marks) > 2 else marks[:, None]:
                    places.append([*group.mean(axis=0), 0])
                    radii.append(
                        np.linalg.norm(group - group.mean(axis=0), axis=1).mean() or np.nan
                    )
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read as OsiriX regions ({error}). Copy it again, or remove it."
        ) from error
    return Points(np.reshape(places, (-1, 3)), np.array(radii))
