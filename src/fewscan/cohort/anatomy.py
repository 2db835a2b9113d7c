"""Measurements of labelled structures, from which the planner works."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from fewscan.cohort.fingerprint import ScanFacts
from fewscan.metrics.segmentation import bounding_box

ALL_NEIGHBOURS = np.ones((3, 3, 3), dtype=bool)
_SPECK_VOXELS, _SPECK_SHARE = 12, 0.02  # a part below both limits is a slip of the brush
_MOST_PARTS_MEASURED = 200


@dataclass(frozen=True)
class Structure:
    """One label value in one scan. Axes are the world's; lengths are in the scan's unit."""

    size: float
    parts: int
    chord: float
    """Mean length of a straight run through it, for its thinner parts: 0.8 of a disc's width."""
    extent: tuple[float, ...]
    """Of its largest part."""
    centre: tuple[float, ...]
    exposure: float
    """Share of its outline that borders background, not another label."""
    side: tuple[int, ...]
    """For each axis, -1 or 1 if it and all that it touches lie on one side of the middle; or 0."""
    blob: int
    """Shared by the structures whose largest parts touch, directly or through others."""
    intensity: tuple[float, float]
    """Its 0.5th and 99.5th percentiles in the first channel."""


@dataclass(frozen=True)
class LabelledScan:
    facts: ScanFacts
    structures: dict[int, Structure]
    """By label value; empty for a scan with no foreground."""


def connected_parts(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the parts of a 3D mask from 1. Also gives each number's voxels, with 0 for 0."""
    parts, count = ndimage.label(mask, ALL_NEIGHBOURS)
    return parts, np.bincount(parts[mask], minlength=count + 1)


def measure_structures(
    values: np.ndarray, image: np.ndarray, facts: ScanFacts, background: int
) -> dict[int, Structure]:
    """`values` is a mask and `image` its scan's first channel, both in world order."""
    foreground = values != background
    if not foreground.any():
        return {}
    box = bounding_box(foreground)
    values, image, foreground = values[box], image[box], foreground[box]
    corner = np.array([edge.start for edge in box])
    spacing, middle = np.array(facts.spacing), np.array(facts.shape) / 2 - corner
    fine_axes = [axis for axis in range(3) if axis != facts.thick_axis]
    blobs = connected_parts(foreground)[0]
    blob_boxes = ndimage.find_objects(blobs)

    structures = {}
    for value in np.unique(values[foreground]).tolist():
        near = tuple(slice(max(e.start - 1, 0), e.stop + 1) for e in bounding_box(values == value))
        mask = values[near] == value
        parts, sizes = connected_parts(mask)
        boxes = ndimage.find_objects(parts)
        real = np.flatnonzero(sizes >= min(_SPECK_VOXELS, _SPECK_SHARE * sizes.max()))
        measured = real[:: len(real) // _MOST_PARTS_MEASURED + 1]
        chords = [_chord(parts[boxes[n - 1]] == n, spacing, fine_axes) for n in measured]
        touched = [blob_boxes[n - 1] for n in np.unique(blobs[near][mask])]
        centre = np.array(ndimage.center_of_mass(mask)) + corner + [edge.start for edge in near]
        low, high = np.percentile(image[near][mask], [0.5, 99.5])
        structures[value] = Structure(
            size=float(sizes.sum() * spacing.prod()),
            parts=len(real),
            chord=float(np.percentile(chords, 25)),
            extent=tuple(
                (spacing * [e.stop - e.start for e in boxes[sizes.argmax() - 1]]).tolist()
            ),
            centre=tuple((centre * spacing).tolist()),
            exposure=_exposure(mask, foreground[near], fine_axes),
            side=tuple(_side([blob[axis] for blob in touched], middle[axis]) for axis in range(3)),
            blob=int(blobs[near][parts == sizes.argmax()][0]),
            intensity=(float(low), float(high)),
        )
    return structures


def _crossings(mask: np.ndarray, axis: int) -> np.ndarray:
    return np.diff(mask, axis=axis, prepend=False, append=False)


def _chord(mask: np.ndarray, spacing: np.ndarray, axes: list[int]) -> float:
    runs_per_length = [np.count_nonzero(_crossings(mask, a)) / 2 / spacing[a] for a in axes]
    return float(np.count_nonzero(mask) / np.mean(runs_per_length))


def _exposure(mask: np.ndarray, foreground: np.ndarray, axes: list[int]) -> float:
    outlines = {axis: _crossings(mask, axis) for axis in axes}
    exposed = sum(np.count_nonzero(outlines[axis] & _crossings(foreground, axis)) for axis in axes)
    return float(exposed / sum(np.count_nonzero(outline) for outline in outlines.values()))


def _side(spans: list[slice], middle: float) -> int:
    start, stop = min(span.start for span in spans), max(span.stop for span in spans)
    margin = 0.1 * (stop - start)
    return 1 if start + margin >= middle else -1 if stop - margin <= middle else 0
