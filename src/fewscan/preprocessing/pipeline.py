"""The one way into a network's frame, and out of it, for training and prediction alike."""

import math
from dataclasses import dataclass

import numpy as np

from fewscan.errors import InputError
from fewscan.io.orientation import Orientation, thick_axis, world_orientation
from fewscan.io.scan import Grid, Scan
from fewscan.planning.segmentation_settings import Preprocessing
from fewscan.planning.settings import Intake
from fewscan.preprocessing.intensity import scales
from fewscan.preprocessing.resample import Resizing, cut_into, resize_to_classes

_MOST_ENLARGEMENT = 16  # along an axis; more means that the header's spacing is wrong
_VOXELS_AT_ONCE = 2**22


@dataclass(frozen=True)
class Frame:
    """How one scan's grid maps to the network's (slice, row, column) array."""

    orientation: Orientation
    native_shape: tuple[int, ...]
    """After reorienting, before resampling."""
    shape: tuple[int, ...]

    def enter_classes(self, classes: np.ndarray) -> np.ndarray:
        """Class indices from the scan's grid to the network's."""
        classes = self.orientation.apply(classes)
        if self.shape == self.native_shape:
            return classes
        return resize_to_classes((classes == c for c in range(int(classes.max()) + 1)), self.shape)

    def enter_places(self, places: np.ndarray) -> np.ndarray:
        """(n, 3) positions, from the scan's voxels to the network's."""
        native = places[:, self.orientation.order] + 0.5
        native = np.where(self.orientation.flipped, self.native_shape - native, native)
        return np.asarray(native * self.shape / self.native_shape - 0.5)

    def leave_places(self, places: np.ndarray) -> np.ndarray:
        native = (places + 0.5) * self.native_shape / self.shape
        native = np.where(self.orientation.flipped, self.native_shape - native, native)
        return np.asarray(native[:, np.argsort(self.orientation.order)] - 0.5)


def slices_orientation(grid: Grid, settings: Intake, source: object, *, flat: bool) -> Orientation:
    """To (slice, row, column). A `flat` network takes thick slices as they were acquired."""
    if settings.unit == "mm" and grid.unit == "px":
        raise InputError(f"{source}: it has no spacing, but the model works in mm. Give --spacing.")
    thick = thick_axis(grid) if flat else None
    return world_orientation(grid).with_first(settings.slice_axis if thick is None else thick)


def frame_for(grid: Grid, settings: Preprocessing, source: object) -> Frame:
    orientation = slices_orientation(grid, settings, source, flat=settings.dimensions == 2)
    native = orientation.arrange(grid.shape)
    if settings.resize:
        return Frame(orientation, native, (native[0], *settings.resize))
    spacing = orientation.arrange(grid.spacing) if settings.unit == "mm" else (1.0, 1.0, 1.0)
    shape = tuple(
        size if wanted is None or size == 1 else max(1, round(size * own / wanted))
        for size, own, wanted in zip(native, spacing, settings.spacing, strict=True)
    )
    if math.prod(shape[1:]) > _MOST_ENLARGEMENT**2 * math.prod(native[1:]) or min(shape[1:]) < 2:
        raise InputError(
            f"{source}: its spacing, {' x '.join(f'{s:.3g}' for s in spacing)} {settings.unit}, is "
            f"far from the {settings.spacing[1]} of the training scans. Correct its header."
        )
    return Frame(orientation, native, shape)


def prepare(scan: Scan, settings: Preprocessing, source: object) -> tuple[np.ndarray, Frame]:
    """The network's input, float16 (channels, slice, row, column), and the way back."""
    frame = frame_for(scan.grid, settings, source)
    voxels = frame.orientation.apply(matching_channels(scan, settings, source))
    resizing = Resizing(frame.native_shape, frame.shape, cubic=True)
    image = np.empty((len(voxels), *frame.shape), np.float16)
    pieces = max(voxels[0].size, image[0].size) / _VOXELS_AT_ONCE
    for channel, scale, prepared in zip(voxels, scales(voxels, settings), image, strict=True):
        for block in cut_into(frame.shape, pieces):
            held = resizing.source(block)
            prepared[block] = resizing.make(block, scale(channel[held]), held)
    return image, frame


def matching_channels(scan: Scan, settings: Intake, source: object) -> np.ndarray:
    voxels = scan.voxels
    if settings.colour and len(voxels) == 1:
        return np.repeat(voxels, 3, axis=0)
    if scan.colour and settings.channels == 1:
        return voxels.mean(axis=0, keepdims=True)
    if len(voxels) != settings.channels:
        raise InputError(
            f"{source}: it has {len(voxels)} channel(s), but the model was trained on "
            f"{settings.channels}. Give it the same channels, in the same order."
        )
    return voxels


def slice_stack(image: np.ndarray, index: int, neighbours: int) -> list[np.ndarray]:
    """Slice `index` between its neighbours, as a list of (row, column) channels.

    The first and last slices stand in for those beyond them.
    """
    last = image.shape[1] - 1
    indices = [min(max(index + offset, 0), last) for offset in range(-neighbours, neighbours + 1)]
    return [channel[at] for channel in image for at in indices]
