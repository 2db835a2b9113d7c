"""Which reader and writer serve a file. Each format's library is imported on first use."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from fewscan.errors import InputError
from fewscan.io.outputs import atomic
from fewscan.io.scan import Scan

_PICTURES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".pgm")
_FORMATS = {
    # suffix: (module, suffix of results). Detached headers give single files, written atomically.
    ".nii.gz": ("nifti", ".nii.gz"),
    ".nii": ("nifti", ".nii"),
    ".nrrd": ("itk", ".nrrd"),
    ".nhdr": ("itk", ".nrrd"),
    ".mha": ("itk", ".mha"),
    ".mhd": ("itk", ".mha"),
    ".npy": ("arrays", ".npy"),
    **dict.fromkeys(_PICTURES, ("pictures", ".png")),
}
SUFFIXES = tuple(_FORMATS)


def image_suffix(name: str | Path) -> str:
    """The image suffix that `name` ends in, in lower case, or ''."""
    return next((suffix for suffix in SUFFIXES if str(name).lower().endswith(suffix)), "")


def without_suffix(name: str) -> str:
    return name[: len(name) - len(image_suffix(name))]


def is_picture(path: Path) -> bool:
    return image_suffix(path) in _PICTURES


def read_scan(path: Path, spacing: Sequence[float] | None = None, *, mask: bool = False) -> Scan:
    """Read one image. `spacing` serves files that carry none; a `mask` is read for its labels."""
    options = {"mask": mask} if is_picture(path) else {}
    reader = _module(path)
    with _named_failures(path):
        scan: Scan = reader.read(path, **options)
    check_scan(scan, path)
    return replace(scan, grid=scan.grid.with_spacing(spacing))


def check_scan(scan: Scan, source: object) -> None:
    """Refuse a scan that no network could use."""
    if bad := scan.voxels.size - np.count_nonzero(np.isfinite(scan.voxels)):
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


def result_name(name: str, scan: Scan | None = None) -> str:
    """The name of a result for the scan called `name`."""
    suffix = _FORMATS[image_suffix(name)][1]
    is_stack = suffix == ".png" and scan is not None and scan.grid.shape[2] > 1
    return without_suffix(name) + (".tif" if is_stack else suffix)


def write_like(path: Path, values: np.ndarray, like: Scan) -> None:
    """Write (i, j, k) `values` on the grid, and with the header, of `like`."""
    with atomic(path) as draft:
        _module(path).write(draft, values, like)


def _module(path: Path) -> ModuleType:
    if not image_suffix(path):
        raise InputError(
            f"{path}: fewscan does not read this kind of file. Use {', '.join(SUFFIXES)}."
        )
    return import_module(f"fewscan.io.{_FORMATS[image_suffix(path)][0]}")


@contextmanager
def _named_failures(path: Path) -> Iterator[None]:
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has many types of its own for a damaged file
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].rstrip(".")
        raise InputError(
            f"{path}: cannot be read ({cause}). Copy or export it again, or remove it."
        ) from error
