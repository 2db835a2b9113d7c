"""Reading a DICOM image, a multi-frame file or a series as a scan."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset

from fewscan.errors import InputError, named_failures
from fewscan.io.dicom.files import PIXELS, has_pixels, open_file, value_of
from fewscan.io.dicom.frames import Frame, frame_count, frames_of, is_colour, values_of
from fewscan.io.dicom.stacking import Stack, resampled, stack_slices
from fewscan.io.origin import Origin
from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan, check_size

_SEQUENCE = ("TemporalPositionIndex", "TemporalPositionIdentifier", "EchoNumbers", "TriggerTime")


@dataclass(frozen=True, eq=False)
class Sources:
    """What a result refers to."""

    frames: list[Frame]
    """Without pixels; for each level, that of the first channel."""
    corners: np.ndarray | None
    """As `Stack.corners`. None if the frames have no position, and lie as a picture's pages."""


def read(origin: Origin) -> Scan:
    datasets = [_opened(path, len(origin.files)) for path in origin.files]
    frames, first = [frame for each in datasets for frame in frames_of(each)], datasets[0]
    affines = [affine for frame in frames if (affine := frame.affine()) is not None]
    colour, modality = is_colour(first), str(first.get("Modality") or "")
    if len(affines) < len(frames):
        stack, places = None, [(0, level) for level in range(len(frames))]
    else:
        thickness = max(frame.thickness or 0 for frame in (frames[0], frames[-1]))
        stack = stack_slices(affines, (first.Columns, first.Rows), thickness, origin)
        places = _places(frames, stack, origin)
        check_size(origin.path, stack.grid.shape, max(places)[0] + 1)
    values = _values(datasets, places, 3 if colour else 1)
    colour &= len(values) == 3
    leading = [frames[n] for n in sorted(range(len(frames)), key=places.__getitem__)]
    if stack is None:
        grid, header = _picture_grid(frames), Sources(frames, None)
        return Scan(values.transpose(0, 2, 3, 1), grid, colour, header, modality)
    header = Sources(leading[: len(stack.corners)], stack.corners)
    if not stack.is_regular:
        values = np.stack([resampled(channel, stack) for channel in values])
    return Scan(values.transpose(0, 3, 2, 1), stack.grid, colour, header, modality, stack.notes)


def _opened(path: Path, files: int) -> Dataset:
    with named_failures(path):
        dataset = open_file(path)
        if not has_pixels(dataset):
            raise ValueError("it holds no image, or is cut short")
        shape = (dataset.Rows, dataset.Columns, files * frame_count(dataset))
    check_size(path, shape, dataset.SamplesPerPixel)
    if "MOSAIC" in (value_of(dataset, "ImageType") or ()) or "TotalPixelMatrixRows" in dataset:
        raise InputError(
            f"{path}: it is a mosaic or a tiled slide, which fewscan does not read. "
            "Convert it to NIfTI or TIFF."
        )
    return dataset


def _places(frames: Sequence[Frame], stack: Stack, source: Origin) -> list[tuple[int, int]]:
    """Each frame's channel and level. Time points or echoes at one level are channels."""
    counts = np.bincount(stack.levels)
    if counts.min() != counts.max():
        raise InputError(
            f"{source}: some positions have {counts.max()} slices and others {counts.min()}, as if "
            "two acquisitions were mixed or files were lost. Export one whole acquisition."
        )
    channels = np.zeros(len(frames), dtype=int)
    for level in range(len(counts)) if counts[0] > 1 else ():
        members = np.flatnonzero(stack.levels == level).tolist()
        channels[sorted(members, key=lambda n: _moment(frames[n]))] = range(len(members))
    return list(zip(channels.tolist(), stack.levels.tolist(), strict=True))


def _moment(frame: Frame) -> list[float]:
    keywords = (*_SEQUENCE, "AcquisitionNumber", "InstanceNumber")
    return [float(np.min(frame.get("FrameContentSequence", each) or 0)) for each in keywords]


def _values(
    datasets: Sequence[Dataset], places: Sequence[tuple[int, int]], samples: int
) -> np.ndarray:
    """(channels, level, row, column). Each file's pixels are let go once they are decoded."""
    (channels, levels), first, done = np.max(places, axis=0) + 1, datasets[0], 0
    values = np.empty((channels, samples, levels, first.Rows, first.Columns), np.float32)
    for dataset in datasets:
        own, done = places[done : done + frame_count(dataset)], done + frame_count(dataset)
        with named_failures(dataset.filename):
            for (channel, level), plane in zip(own, values_of(dataset), strict=True):
                values[channel, :, level] = plane if samples == 1 else plane.transpose(2, 0, 1)
        for keyword in PIXELS:
            dataset.pop(keyword, None)
    return values.reshape(-1, *values.shape[2:])


def _picture_grid(frames: Sequence[Frame]) -> Grid:
    """Frames without a distance between them may be a film, which has no volume in mL."""
    first = frames[0]
    shape = (first.dataset.Rows, first.dataset.Columns, len(frames))
    grid = Grid(shape, PICTURE_AFFINE, "px", is_dicom=True)
    gap = first.thickness if len(frames) > 1 else 1.0
    return grid.with_spacing((*first.spacing, gap)) if first.spacing and gap else grid
