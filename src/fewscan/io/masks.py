"""Masks: whole-number label values, laid on the grid of their scan."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from fewscan.errors import InputError, named_failures
from fewscan.io.formats import image_suffix, is_picture, read_scan
from fewscan.io.origin import Origin
from fewscan.io.regrid import Piece, aligned, label_type, painted
from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan

if TYPE_CHECKING:
    from fewscan.io.dicom.drawings import Drawing

MOST_CLASSES = 200
Labelling: TypeAlias = "Mask | Drawing | Parts"


@dataclass(frozen=True, eq=False)
class Mask:
    layers: np.ndarray
    """Integers, (layers, i, j, k). Only a Slicer segmentation has several, where they overlap."""
    grid: Grid
    origin: Origin
    names: dict[int, str] = field(default_factory=dict)
    """Of the values, if the file gives them names or colours."""

    @property
    def values(self) -> np.ndarray:
        if len(self.layers) == 1:
            return np.asarray(self.layers[0])
        pieces = [Piece(v, (), (self.layers == v).any(axis=0)) for v in self.names]
        return painted(pieces, self.grid.shape, self.names, self.origin)

    def relabelled(self, values: dict[int, int]) -> "Mask":
        """With other values, and without the segments that have none."""
        table = np.zeros(2**16, label_type(max(values.values(), default=0)))
        table[list(values)] = list(values.values())
        names = {new: self.names[old] for old, new in values.items()}
        return replace(self, layers=table[self.layers], names=names)

    def on(self, grid: Grid, partner: object) -> np.ndarray:
        """The values on `grid`, which belongs to the file `partner`."""
        is_slicers = is_segmentation(self.origin)
        return aligned(self.values, self.grid, grid, (self.origin, partner), resample=is_slicers)


@dataclass(frozen=True, eq=False)
class Parts:
    """One scan's mask, from a file for each structure or lesion."""

    parts: Sequence[Labelling]
    origin: Origin

    @classmethod
    def of(cls, parts: Sequence[Labelling], origin: Origin) -> "Parts":
        """Each file numbers its own segments, so a name gets one value in all."""
        names = list(dict.fromkeys(name for part in parts for name in part.names.values()))
        numbered = ({old: names.index(n) + 1 for old, n in part.names.items()} for part in parts)
        pairs = zip(parts, numbered, strict=True)
        return cls([part.relabelled(own) if own else part for part, own in pairs], origin)

    @property
    def grid(self) -> Grid | None:
        return self.parts[0].grid

    @property
    def names(self) -> dict[int, str]:
        return {value: name for part in self.parts for value, name in part.names.items()}

    def relabelled(self, values: dict[int, int]) -> "Parts":
        own = ({old: new for old, new in values.items() if old in p.names} for p in self.parts)
        return replace(self, parts=[p.relabelled(v) for p, v in zip(self.parts, own, strict=True)])

    def on(self, grid: Grid, partner: object) -> np.ndarray:
        laid = (part.on(grid, partner) for part in self.parts)
        pieces = [Piece(v, (), own == v) for own in laid for v in np.unique(own[own > 0]).tolist()]
        return painted(pieces, grid.shape, self.names, self.origin)


def is_segmentation(origin: Origin) -> bool:
    """Whether its format holds labels, and never a scan."""
    return origin.is_drawing or origin.path.name.lower().endswith(".seg.nrrd")


def may_have_names(origin: Origin) -> bool:
    if not is_picture(origin.path):
        return is_segmentation(origin)
    from fewscan.io import pictures

    with named_failures(origin):
        return pictures.may_have_colours(origin.path)


def read_mask(origin: Origin, spacing: Sequence[float] | None = None) -> Labelling:
    if origin.several and (origin.is_drawing or not origin.is_dicom):
        files = (replace(origin, path=path, several=()) for path in origin.several)
        return Parts.of([read_mask(file, spacing) for file in files], origin)
    if origin.is_drawing:
        from fewscan.io.dicom.drawings import read_drawing

        return read_drawing(origin)
    is_lossy = image_suffix(origin.path) in (".jpg", ".jpeg")
    if is_picture(origin.path) and not is_lossy and (drawn := _in_colours(origin, spacing)):
        return drawn
    image = read_scan(origin, spacing)
    if is_segmentation(origin) and (segmented := _of_slicer(image, origin)):
        return segmented
    values = image.voxels[0]
    if is_lossy:
        values = _black_and_white(image.voxels.mean(axis=0), origin)
    elif (image.voxels[1:] != values).any():
        raise InputError(
            f"{origin}: this mask has {len(image.voxels)} differing channels. "
            "Save it with one channel that holds a whole number for each class."
        )
    return Mask(_whole_numbers(values, origin)[None], image.grid, origin)


def _in_colours(origin: Origin, spacing: Sequence[float] | None) -> Mask | None:
    from fewscan.io import pictures

    with named_failures(origin):
        drawn = pictures.read_labels(origin.path)
    if drawn is None:
        return None
    values, names = drawn
    blends = [value for value in names if _only_at_edges(values, values == value)]
    if len(blends) > 4:
        raise InputError(
            f"{origin}: its edges are smoothed, with {len(blends)} blends of its colours. Export "
            "it without anti-aliasing, or resize it again with nearest-neighbour interpolation."
        )
    grid = Grid(values.shape, PICTURE_AFFINE, "px").with_spacing(origin.spacing or spacing)
    return Mask(values[None], grid, origin, names)


def _of_slicer(image: Scan, origin: Origin) -> Mask | None:
    """Segments in different layers may share a value, so each gets one of its own."""
    from fewscan.io.itk import read_segments

    stored, names = _whole_numbers(image.voxels, origin), dict[int, str]()
    layers = np.zeros(stored.shape, np.uint16)
    with named_failures(origin):
        segments = read_segments(origin.path)
        for name, layer, own in segments:
            value = max(*names, *(s[2] for s in segments)) + 1 if own in names else own
            names[value] = name
            layers[layer][stored[layer] == own] = value
    return Mask(layers, image.grid, origin, names) if names else None


def _whole_numbers(values: np.ndarray, path: Origin) -> np.ndarray:
    whole = np.rint(values)
    # Scaled integer files come back a little off their whole numbers.
    if np.abs(values - whole).max() > 0.02 or not 0 <= whole.min() <= whole.max() < 2**16:
        raise InputError(
            f"{path}: a mask must hold whole numbers from 0 to 65535, but this one runs from "
            f"{values.min():g} to {values.max():g} or has fractions. If it was resized, do that "
            "again with nearest-neighbour interpolation."
        )
    return np.asarray(whole.astype(label_type(int(whole.max()))))


def label_values(values: np.ndarray, path: object) -> tuple[int, ...]:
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


def _black_and_white(grey: np.ndarray, path: object) -> np.ndarray:
    """Undo JPEG's ringing, which can be done for two classes only."""
    if np.count_nonzero((grey > 48) & (grey < 208)) > 0.25 * np.count_nonzero(grey >= 208):
        raise InputError(
            f"{path}: JPEG blurs label values, and this mask is not plain black and white. "
            "Export it as PNG."
        )
    return np.where(grey > 127, 255.0, 0.0)
