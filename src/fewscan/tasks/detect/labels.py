"""Which scans were looked at, and the lesions marked in each."""

import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast, get_args

import numpy as np

from fewscan.cohort.cases import IMAGE_HEADINGS, match_tables
from fewscan.cohort.files import Images, find_masks
from fewscan.cohort.names import NameIndex
from fewscan.errors import InputError, Problems, count, some, unknown
from fewscan.io.layouts import Source, layout_of, tables_in
from fewscan.io.masks import read_mask
from fewscan.io.origin import Origin
from fewscan.io.points import (
    Coordinates,
    Points,
    from_world,
    outside,
    points_of_mask,
    read_osirix,
    read_point_rows,
    xyz_axes,
)
from fewscan.io.scan import Grid
from fewscan.progress import log

NOTHING = Points(np.zeros((0, 3)), np.zeros(0))
_MOST_COVERED = 0.3


@dataclass(frozen=True)
class Marks:
    """A scan that is among the known names stands under that one; any other, under its own."""

    source: Path
    by_scan: dict[str, Points | Origin]
    """An origin is that of a mask."""
    names: dict[str, str]
    """What the labels call each."""
    coordinates: Coordinates = "pixels"
    radii_in_mm: bool = False
    forgiving: bool = False
    """Points outside their image are dropped and reported, as INbreast has a few."""

    def on(self, name: str, grid: Grid | None, path: object) -> Points:
        """The scan's lesions in its own indices. Without its `grid`, they cannot be checked."""
        points = self.by_scan[name]
        if isinstance(points, Origin):
            return _lesions_of_mask(points, grid, path)
        needs_mm = self.coordinates != "pixels" or self.radii_in_mm
        if needs_mm and len(points) and (grid is None or grid.unit == "px"):
            raise InputError(
                f"{self.source}: it gives mm, but the spacing of {name} is unknown. Give --scans "
                "and --spacing, or give pixels."
            )
        if grid is not None and grid.shape[2] > 1 and np.isnan(points.places).any():
            raise InputError(f"{self.source}: {name} is a volume, but a point has no z. Add it.")
        points = replace(points, places=np.nan_to_num(points.places))
        if grid is None:
            return points
        if self.coordinates != "pixels":
            points = from_world(points, grid, self.coordinates)
        if self.radii_in_mm:
            points = replace(points, radii=points.radii / grid.spacing[xyz_axes(grid)[0]])
        return self._inside(points, name, grid)

    def _inside(self, points: Points, name: str, grid: Grid) -> Points:
        strays = outside(points.places, grid)
        if not strays.any():
            return points
        size = " x ".join(str(grid.shape[axis]) for axis in xyz_axes(grid)[: grid.dimensions])
        first = ", ".join(f"{value:g}" for value in points.places[strays][0, : grid.dimensions])
        what = (
            f"{count(int(strays.sum()), 'point')} of {name} ({size}) outside it, such as ({first})"
        )
        if self.forgiving:
            log.warning("%s: dropped %s.", self.source, what)
            return points.only(~strays)
        fix = "Check that they belong to this scan at this size; for mm, give --coordinates."
        if self.coordinates == "pixels" and not outside(points.places[:, [1, 0, 2]], grid).any():
            fix = "Swapping x and y would explain it: x must be the column, and y the row."
        raise InputError(f"{self.source}: it has {what}. {fix}")


def read_marks(
    source: Source, scans: Images, coordinates: str | None, folder: Path | None = None
) -> Marks:
    """`folder` is that of the scans, if it is known."""
    if coordinates not in (None, *get_args(Coordinates)):
        raise unknown("kind of coordinates called", str(coordinates), get_args(Coordinates))
    if isinstance(source, tuple):
        return _of_tables(source, scans, coordinates)
    layout = layout_of(source)
    if layout and layout.name == "INbreast":
        return _of_inbreast(source / "AllXML", scans)
    if not layout and source.is_dir() and any(source.rglob("[0-9]*.xml")):
        return _of_inbreast(source, scans)
    if tables := tables_in(source):
        return _of_tables(tables, scans, coordinates)
    problems, masks = Problems(), find_masks(source, folder)
    paired = NameIndex(scans).pair(masks, source, problems)
    problems.raise_any()
    names = paired | {given: given for given in sorted(masks.keys() - paired.values())}
    return Marks(source, {name: masks[given] for name, given in names.items()}, names)


def _lesions_of_mask(file: Origin, grid: Grid | None, scan: object) -> Points:
    mask = read_mask(file)
    if (grid := grid or mask.grid) is None:
        raise InputError(f"{file}: its outlines need their scan's grid. Give --scans.")
    marked = mask.on(grid, scan) > 0
    if (share := marked.mean()) > _MOST_COVERED:
        raise InputError(
            f"{file}: {share:.0%} of it is marked, which is no tiny lesion. Check that it is a "
            "mask, with 0 as its background; for large structures, use train segment."
        )
    return points_of_mask(marked, grid)


def _of_tables(tables: Sequence[Path], scans: Collection[str], coordinates: str | None) -> Marks:
    read = {table: read_point_rows(table, IMAGE_HEADINGS) for table in tables}
    units = {_units(table, rows[0].headings, coordinates) for table, (rows, _) in read.items()}
    if len(units) > 1:
        raise InputError(
            f"{some(tables)}: some give mm and some pixels. Give all the same columns."
        )
    matched = match_tables({table: found for table, (_, found) in read.items()}, scans)
    marks, merged = Marks(tables[0], {}, {}, *units.pop()), defaultdict(list)
    for table, (_, found) in read.items():
        for given, values in found.items():
            name = matched[table].get(given, given)
            marks.names[name] = given
            merged[name].append(values)
    for name, parts in merged.items():
        values = np.vstack(parts)
        values = values[
            np.sort(np.unique(np.nan_to_num(values[:, :3]), axis=0, return_index=True)[1])
        ]
        marks.by_scan[name] = Points(values[:, :3], values[:, 3])
    return marks


def _units(
    table: Path, headings: Mapping[str, str], coordinates: str | None
) -> tuple[Coordinates, bool]:
    """Those of the places, and whether sizes are in mm."""
    if headings["x"] == "xmm" and coordinates is None:
        raise InputError(
            f"{table}: its points are in mm. Say which way the axes run: --coordinates lps (as "
            "in DICOM and ITK) or ras (as in NIfTI and Slicer)."
        )
    kind = coordinates or ("lps" if headings["x"] == "coordx" else "pixels")  # as in LUNA16
    size = headings.get("radius") or headings.get("diameter", "")
    in_mm = size.endswith("mm") or (kind != "pixels" and not size.endswith("px"))
    return cast("Coordinates", kind), in_mm


def _of_inbreast(source: Path, scans: Collection[str]) -> Marks:
    """Every scan was looked at: one without an XML file has no findings."""
    files = {path.stem: path for path in sorted(source.rglob("[!.]*.xml"))}
    numbers = {name: re.split(r"[_.]", Path(name).name)[0] for name in scans}
    if files.keys().isdisjoint(numbers.values()):
        raise InputError(
            f"{source}: no XML file here is named by the number that a scan's name begins with. "
            "Give the folder that belongs to these scans."
        )
    by_scan: dict[str, Points | Origin] = {
        name: read_osirix(files[number]) if number in files else NOTHING
        for name, number in numbers.items()
    }
    return Marks(source, by_scan, {name: name for name in scans}, forgiving=True)
