"""NRRD and MetaImage, through SimpleITK."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from fewscan.io.scan import Grid, Scan, check_real, check_size, three_axes

_LPS_TO_RAS = np.diag([-1.0, -1, 1, 1])


@dataclass(frozen=True)
class Header:
    """ITK's geometry of the two or three spatial axes, in LPS."""

    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: np.ndarray


def read(path: Path) -> Scan:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    size, axes = reader.GetSize(), reader.GetDimension()
    shape, spatial = three_axes(size), min(axes, 3)
    components = reader.GetNumberOfComponents()
    check_size(path, shape, components * int(np.prod(size[3:])))
    header = Header(
        reader.GetSpacing()[:spatial],
        reader.GetOrigin()[:spatial],
        np.reshape(reader.GetDirection(), (axes, axes))[:spatial, :spatial],
    )
    image = reader.Execute()
    stored = sitk.GetArrayViewFromImage(image)
    check_real(path, stored.dtype)
    values = stored.reshape(-1, *shape[::-1], components)
    voxels = values.transpose(0, 4, 3, 2, 1).reshape(-1, *shape).astype(np.float32)
    lps = np.eye(4)
    lps[:spatial, :spatial] = header.direction * header.spacing
    lps[:spatial, 3] = header.origin
    affine = _LPS_TO_RAS @ lps
    return Scan(voxels, Grid(shape, affine, stored_affine=affine), header=header)


def read_segments(path: Path) -> list[tuple[str, int, int]]:
    """Each segment of a Slicer segmentation: its name, its layer, and its value in that layer."""
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    fields = {key: reader.GetMetaData(key) for key in reader.GetMetaDataKeys()}
    # Before Slicer 4.11, each segment had a layer of its own.
    return [
        (
            fields[f"Segment{number}_Name"].strip(),
            int(fields.get(f"Segment{number}_Layer", number)),
            int(fields.get(f"Segment{number}_LabelValue", 1)),
        )
        for number in range(len(fields))
        if f"Segment{number}_Name" in fields
    ]


def read_colour_picture(path: Path) -> np.ndarray:
    """(rows, columns, channels), at the file's own bit depth."""
    return np.asarray(sitk.GetArrayFromImage(sitk.ReadImage(str(path))))


def write(path: Path, values: np.ndarray, like: Scan) -> None:
    header: Header = like.header
    spatial = values.reshape(values.shape[: len(header.spacing)])
    image = sitk.GetImageFromArray(spatial.T, isVector=False)
    image.SetSpacing(header.spacing)
    image.SetOrigin(header.origin)
    image.SetDirection(header.direction.ravel().tolist())
    sitk.WriteImage(image, str(path), useCompression=True)
