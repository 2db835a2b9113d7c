"""Putting whole scans into a classifier's frame, and maps back onto a scan's own grid."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.ndimage import gaussian_filter

from fewscan.cohort.appearance import lit_box
from fewscan.errors import InputError
from fewscan.io.orientation import Orientation
from fewscan.io.scan import Scan
from fewscan.planning.classification_settings import Framing
from fewscan.preprocessing.intensity import normalise
from fewscan.preprocessing.pipeline import matching_channels, slices_orientation
from fewscan.preprocessing.resample import resize

_MOST_GROWTH = 64  # of the frame's volume; more means another kind of scan, or a wrong spacing


@dataclass(frozen=True)
class Placement:
    """Where one scan lies in the middle of the (slice, row, column) frame."""

    orientation: Orientation
    native_shape: tuple[int, ...]
    box: tuple[slice, ...]
    """The part of the reoriented scan that is used."""
    shape: tuple[int, ...]
    """That part's, after resampling."""
    extent: tuple[float, ...]
    """That part's lengths, in the model's unit."""

    def leave(self, values: np.ndarray) -> np.ndarray:
        """A map of the frame, on the scan's own grid."""
        whole = np.zeros(self.native_shape, np.float32)
        whole[self.box] = resize(centred(values, self.shape), whole[self.box].shape)
        return self.orientation.undo(whole)


def frame_exam(
    scans: Sequence[Scan], settings: Framing, sources: Sequence[object]
) -> tuple[np.ndarray, list[Placement]]:
    """float16, (series, channels, slice, row, column), and where each series lies in it.

    Where physical size is kept, the frame grows to hold a larger scan, so nothing is cut off.
    """
    per_series = len(settings.landmarks) // len(scans)
    placed = []
    for index, (scan, source) in enumerate(zip(scans, sources, strict=True)):
        own = settings.landmarks[index * per_series : (index + 1) * per_series]
        placed.append(_place(scan, settings.model_copy(update={"landmarks": own}), source))
    usual = (settings.slices, *settings.size)
    shape = np.max([usual, *(placement.shape for _, placement in placed)], axis=0)
    shape[0] += -shape[0] % (3 if settings.layout == "2.5d" else 1)
    frame = np.stack([centred(image, shape) for image, _ in placed]).astype(np.float16)
    return frame, [placement for _, placement in placed]


def centred(array: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Crop the last axes to `shape`, or pad them with zeros, about their middle."""
    result = np.zeros((*array.shape[: -len(shape)], *shape), array.dtype)
    centre_in(result, array)
    return result


def centre_in(frame: Any, array: Any) -> None:
    """Copy the middle of `array` to that of `frame`. Both are arrays, or both tensors."""
    shared = np.minimum(array.shape, frame.shape)
    source, goal = (
        tuple(slice((n - k) // 2, (n - k) // 2 + k) for n, k in zip(sizes, shared, strict=True))
        for sizes in (array.shape, frame.shape)
    )
    frame[goal] = array[source]


def graham(image: np.ndarray) -> np.ndarray:
    """4·I − 4·blur(I) + ½ within 0.85 of the fundus's radius, with σ a thirtieth of that radius.

    `image` is (..., row, column), trimmed to the fundus (Graham, 2015).
    """
    rows, columns = image.shape[-2:]
    radius = max(rows, columns) / 2
    enhanced = 4 * (image - gaussian_filter(image, radius / 30, axes=(-2, -1))) + 0.5
    y, x = np.ogrid[:rows, :columns]
    inside = np.hypot(y - (rows - 1) / 2, x - (columns - 1) / 2) <= 0.85 * radius
    return np.where(inside, enhanced.clip(0, 1), 0)


def _place(scan: Scan, settings: Framing, source: object) -> tuple[np.ndarray, Placement]:
    orientation = slices_orientation(scan.grid, settings, source, flat=True)
    voxels = orientation.apply(matching_channels(scan, settings, source))
    box = (slice(None), *(lit_box(voxels) if settings.trim else [slice(None)] * 2))
    part = voxels[(slice(None), *box)]
    spacing = orientation.arrange(scan.grid.spacing) if settings.unit == "mm" else (1.0,) * 3
    shape = resampled_shape(part.shape[1:], spacing, settings, source)
    image = np.stack([resize(each, shape, cubic=True) for each in normalise(part, settings)])
    extent = tuple(np.multiply(part.shape[1:], spacing).tolist())
    placement = Placement(orientation, voxels.shape[1:], box, shape, extent)
    return graham(image) if settings.graham else image, placement


def resampled_shape(
    native: Sequence[int], spacing: Sequence[float], settings: Framing, source: object
) -> tuple[int, ...]:
    """Of a scan within the frame. Arguments are (slice, row, column)."""
    if settings.slices == 1 and native[0] > 1:
        raise InputError(
            f"{source}: it is a volume of {native[0]} slices, but the model takes single images. "
            "Give it one slice, or train on volumes."
        )
    extent = np.multiply(native, spacing)
    fitting = extent[1:] / settings.size
    pixel = settings.pixel or (fitting if settings.fill else fitting.max())
    lengths = (extent[0] / settings.gap if settings.gap else settings.slices, *extent[1:] / pixel)
    shape = tuple(max(1, round(length)) for length in lengths)
    is_vast = math.prod(shape) > _MOST_GROWTH * settings.slices * math.prod(settings.size)
    if settings.pixel and (is_vast or max(shape[1:]) < 4):
        usual = " x ".join(f"{side * settings.pixel:.3g}" for side in settings.size)
        raise InputError(
            f"{source}: it spans {' x '.join(f'{length:.3g}' for length in extent)} "
            f"{settings.unit}, far from the {usual} of the training scans. Correct its spacing, "
            "or crop it as they were cropped."
        )
    return shape
