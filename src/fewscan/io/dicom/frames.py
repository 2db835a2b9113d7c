"""A DICOM file's frames: where each lies, and its values as the modality defines them."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pydicom
from pydicom import uid
from pydicom.pixels import apply_color_lut, apply_modality_lut, iter_pixels

from fewscan.io.dicom.files import value_of

PROJECTIONS = ("CR", "DX", "MG", "RG", "PX", "IO", "XA", "RF", "OP", "XC", "ES", "RTIMAGE")


@dataclass(frozen=True, eq=False)
class Frame:
    dataset: pydicom.Dataset
    index: int

    def get(self, group: str, keyword: str) -> Any:
        """From the frame's own functional `group`, or else the shared one, or else the file."""
        own = self.dataset.get("PerFrameFunctionalGroupsSequence", ())[self.index : self.index + 1]
        holders = (*own, *self.dataset.get("SharedFunctionalGroupsSequence", ()))
        items = (item for holder in holders for item in holder.get(group, ()))
        values = (value_of(item, keyword) for item in (*items, self.dataset))
        return next((value for value in values if value not in (None, "")), None)

    @property
    def spacing(self) -> tuple[float, float] | None:
        """Between rows, and between columns."""
        given = self.get("PixelMeasuresSequence", "PixelSpacing")
        given = given or self.get("FramePixelDataPropertiesSequence", "ImagerPixelSpacing")
        return (float(given[0]), float(given[1])) if given and min(given) > 0 else None

    @property
    def thickness(self) -> float | None:
        keywords = ("SpacingBetweenSlices", "SliceThickness")
        given = (self.get("PixelMeasuresSequence", keyword) for keyword in keywords)
        return next((abs(float(value)) for value in given if value), None)

    def affine(self) -> np.ndarray | None:
        """From (column, row, mm along the normal, 1) to RAS+. None without a place in a patient."""
        position = self.get("PlanePositionSequence", "ImagePositionPatient")
        cosines = self.get("PlaneOrientationSequence", "ImageOrientationPatient")
        is_enhanced, spacing = "PerFrameFunctionalGroupsSequence" in self.dataset, self.spacing
        is_flat = value_of(self.dataset, "Modality") in PROJECTIONS or frame_count(self.dataset) > 1
        if not (position and cosines and spacing) or (is_flat and not is_enhanced):
            return None
        across, down = np.array(cosines, dtype=float).reshape(2, 3)
        normal = across[[1, 2, 0]] * down[[2, 0, 1]] - across[[2, 0, 1]] * down[[1, 2, 0]]
        affine = np.eye(4)
        affine[:3] = np.array([across * spacing[1], down * spacing[0], normal, position], float).T
        affine[:2] *= -1
        return affine


def frame_count(dataset: pydicom.Dataset) -> int:
    return int(dataset.get("NumberOfFrames") or 1)


def frames_of(dataset: pydicom.Dataset) -> list[Frame]:
    return [Frame(dataset, index) for index in range(frame_count(dataset))]


def is_colour(dataset: pydicom.Dataset) -> bool:
    return bool(dataset.SamplesPerPixel == 3 or dataset.PhotometricInterpretation[:3] == "PAL")


def values_of(dataset: pydicom.Dataset) -> Iterator[np.ndarray]:
    """Each frame as (row, column) or (row, column, RGB). Bright is high."""
    for frame, stored in zip(frames_of(dataset), stored_values(dataset), strict=False):
        if dataset.PhotometricInterpretation == "PALETTE COLOR":
            yield apply_color_lut(stored, dataset)[..., :3]
        elif is_colour(dataset):
            yield stored
        elif dataset.PhotometricInterpretation == "MONOCHROME1":
            levels = 2**dataset.BitsStored
            ends = np.array([0, levels - 1]) - dataset.PixelRepresentation * levels // 2
            yield _rescaled(ends, frame).sum() - _rescaled(stored, frame)
        else:
            yield _rescaled(stored, frame)


def stored_values(dataset: pydicom.Dataset) -> Iterator[np.ndarray]:
    """Each frame, with YBR as RGB."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if dataset.BitsAllocated == 1 and not syntax.is_encapsulated:
        # Frame by frame, pydicom loses the last bits of one that starts within a byte.
        return _unpacked(dataset)
    if syntax == uid.JPEGExtended12Bit and dataset.BitsStored > 8:
        import gdcm  # it decodes these, but pydicom's plugin declines to ask it

        reader = gdcm.ImageReader()
        reader.SetFileName(str(dataset.filename))
        if not reader.Read() or (text := reader.GetImage().GetBuffer()) is None:
            raise ValueError("its 12-bit JPEG data are damaged")
        kind = np.int16 if dataset.PixelRepresentation else np.uint16
        values = np.frombuffer(text.encode("utf-8", "surrogateescape"), kind)
        return iter(values.reshape(-1, dataset.Rows, dataset.Columns))
    return iter_pixels(dataset)


def _unpacked(dataset: pydicom.Dataset) -> Iterator[np.ndarray]:
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    for start in range(0, frame_count(dataset) * size, size):
        bits = np.unpackbits(packed[start // 8 : (start + size + 7) // 8], bitorder="little")
        yield bits[start % 8 :][:size].reshape(dataset.Rows, dataset.Columns)


def _rescaled(stored: np.ndarray, frame: Frame) -> np.ndarray:
    if frame.dataset.get("ModalityLUTSequence"):
        return apply_modality_lut(stored, frame.dataset).astype(np.float32)
    slope, intercept = (
        frame.get("PixelValueTransformationSequence", f"Rescale{name}")
        for name in ("Slope", "Intercept")
    )
    values = np.multiply(stored, float(slope or 1), dtype=np.float32)
    values += float(intercept or 0)
    return values
