"""What a set of masks must agree on: their values, and the unit of their sizes."""

from collections.abc import Mapping

from fewscan.errors import some
from fewscan.io.origin import Origin
from fewscan.io.scan import Grid


def size_unit(grid: Grid) -> tuple[str, float]:
    """The unit of a structure's size, and one voxel's size in it."""
    if grid.unit == "px":
        return "px", 1.0
    return ("mL", grid.voxel_size / 1000) if grid.dimensions == 3 else ("mm²", grid.voxel_size)


def mixed_units(grids: Mapping[Origin, Grid]) -> list[str]:
    examples = {size_unit(grid)[0]: path for path, grid in grids.items()}
    if len(examples) < 2:
        return []
    return [
        f"{some(examples.values())}: their sizes are in {' and '.join(examples)}, which have no "
        "mean. Score each kind of scan apart."
    ]


def mixed_conventions(values: Mapping[Origin, tuple[int, ...]]) -> list[str]:
    """Masks of 0 and 1 among masks of 0 and 255 would quietly become two classes."""
    kinds = {tuple(value for value in found if value) for found in values.values()} - {()}
    if kinds != {(1,), (255,)}:
        return []
    ones, whites = ([path for path, found in values.items() if v in found] for v in (1, 255))
    return [
        f"{some(ones)}: the foreground here is 1, but it is 255 in {some(whites)}. "
        "Save all masks with the same values."
    ]
