"""Which reader and writer serve a file. Each format's library is imported on first use."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from fewscan.errors import InputError, named_failures
from fewscan.io import dicom
from fewscan.io.origin import Origin
from fewscan.io.outputs import atomic
from fewscan.io.regrid import aligned
from fewscan.io.scan import Scan, check_size

_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm")
_FORMATS = {
    # suffix: (module, suffix of results). Detached headers give single files, written atomically.
    ".nii.gz": ("nifti", ".nii.gz"),
    ".nii": ("nifti", ".nii"),
    **dict.fromkeys((".hdr", ".hdr.gz"), ("nifti", ".nii.gz")),
    **dict.fromkeys((".nrrd", ".nhdr"), ("itk", ".nrrd")),
    **dict.fromkeys((".mha", ".mhd"), ("itk", ".mha")),
    ".npy": ("arrays", ".npy"),
    ".h5": ("hdf5", ".h5"),
    **dict.fromkeys(_PICTURES, ("pictures", ".png")),
}
SUFFIXES = (*_FORMATS, *dicom.SUFFIXES)


def image_suffix(name: str | Path) -> str:
    """The image suffix that `name` ends in, in lower case, or ''."""
    lower = str(name).lower()
    return next(filter(lower.endswith, SUFFIXES), "")


def without_suffix(name: str) -> str:
    return name[: len(name) - len(image_suffix(name))]


def is_picture(path: Path) -> bool:
    return image_suffix(path) in _PICTURES


def is_dicom(path: Path) -> bool:
    return image_suffix(path) not in _FORMATS and dicom.is_dicom(path)


def read_scan(origin: Origin, spacing: Sequence[float] | None = None) -> Scan:
    """Read one image. `spacing` serves files that carry none."""
    with named_failures(origin):
        scan = _read(origin)
    check_scan(scan, origin)
    return replace(scan, grid=scan.grid.with_spacing(origin.spacing or spacing))


def _read(origin: Origin) -> Scan:
    if origin.is_dicom:
        from fewscan.io.dicom import drawings, images

        return drawings.read_as_scan(origin) if origin.is_drawing else images.read(origin)
    if origin.path.suffix == ".npz" and origin.part:
        from fewscan.io.arrays import read_member

        return read_member(origin.path, origin.part)
    if not origin.several:
        scan: Scan = _module(origin.path).read(origin.path, *filter(None, [origin.part]))
        return scan
    first, *others = (read_scan(Origin(path)) for path in origin.several)
    check_size(origin.path, first.grid.shape, len(origin.several))
    channels = [
        aligned(channel, other.grid, first.grid, (path, origin.path), resample=False)
        for path, other in zip(origin.several[1:], others, strict=True)
        for channel in other.voxels
    ]
    return replace(first, voxels=np.stack([*first.voxels, *channels]), colour=False)


def check_scan(scan: Scan, source: object) -> None:
    """Refuse a scan that no network could use."""
    if bad := _count_not_finite(scan.voxels):
        raise InputError(
            f"{source}: {bad:,} of its values are NaN or infinite. "
            "Replace them with the background's value and save it again."
        )
    if scan.voxels.size == 0 or sorted(scan.grid.shape)[1] < 2:
        raise InputError(
            f"{source}: its shape {scan.grid.shape} is not that of an image. Remove it."
        )
    if not np.isfinite(scan.affine).all() or np.linalg.matrix_rank(scan.affine[:3, :3]) < 3:
        raise InputError(
            f"{source}: its header gives no usable spacing or orientation. Export it again."
        )


def _count_not_finite(voxels: np.ndarray) -> int:
    """In pieces, as a mask of the whole would take a quarter of the scan's memory again."""
    flags: Any = ["external_loop", "buffered", "zerosize_ok"]
    pieces = np.nditer(voxels, flags, buffersize=2**16)
    return voxels.size - int(sum(np.count_nonzero(np.isfinite(piece)) for piece in pieces))


def result_name(name: str, scan: Scan | None = None) -> str:
    """The name of a result for the scan called `name`."""
    suffix = _FORMATS.get(image_suffix(name), ("dicom", ".nii.gz"))[1]
    is_stack = suffix == ".png" and scan is not None and scan.grid.shape[2] > 1
    return without_suffix(name) + (".tif" if is_stack else suffix)


def write_like(path: Path, values: np.ndarray, like: Scan, names: Mapping[int, str] = {}) -> None:
    """Write (i, j, k) `values` on the grid, and with the header, of `like`.

    A picture gets the colours among the values' `names`.
    """
    colours = {value: name for value, name in names.items() if is_colour_name(name)}
    with atomic(path) as draft:
        _module(path).write(draft, values, like, *[colours] * is_picture(path))


def is_colour_name(name: str) -> bool:
    return bool(re.fullmatch(r"#[0-9a-f]{6}", name))


def _module(path: Path) -> ModuleType:
    if image_suffix(path) not in _FORMATS:
        raise InputError(
            f"{path}: fewscan does not read this kind of file. Use DICOM, {', '.join(_FORMATS)}."
        )
    return import_module(f"fewscan.io.{_FORMATS[image_suffix(path)][0]}")
