"""NumPy's .npy files: (rows, columns), (rows, columns, 3) bytes, or (slices, rows, columns)."""

import shutil
import threading
import zipfile
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from fewscan.io.origin import stamp
from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan, check_real, check_size

_MOST_UNPACKED = 64 * 2**30
_UNPACKING = threading.Lock()


def read(path: Path) -> Scan:
    """The result lies as a picture, or a stack of pictures, does."""
    return _as_scan(np.load(path, mmap_mode="r", allow_pickle=False), path)


def read_member(path: Path, part: str) -> Scan:
    """One image of an .npz file's array, named like train_images/12."""
    name, _, index = part.rpartition("/")
    with _UNPACKING:
        return _as_scan(_unpacked(path, name, stamp(path))[0][int(index)], path)


@lru_cache(maxsize=3)
def _unpacked(path: Path, name: str, _: object) -> tuple[np.ndarray, object]:
    """An array in an archive cannot be mapped, and may be larger than the memory."""
    folder = TemporaryDirectory(ignore_cleanup_errors=True)
    copy = Path(folder.name, "array.npy")
    with zipfile.ZipFile(path) as archive:
        if archive.getinfo(f"{name}.npy").file_size > _MOST_UNPACKED:
            raise ValueError(f"{name} is larger than the limit, {_MOST_UNPACKED >> 30} GB")
        with archive.open(f"{name}.npy") as packed, copy.open("wb") as file:
            shutil.copyfileobj(packed, file)
    return np.load(copy, mmap_mode="r", allow_pickle=False), folder


def _as_scan(stored: np.ndarray, path: Path) -> Scan:
    if stored.ndim not in (2, 3):
        raise ValueError(f"its shape, {stored.shape}, is neither an image nor a stack of slices")
    check_size(path, stored.shape, 1)
    check_real(path, stored.dtype)
    colour = stored.shape[2:] == (3,) and stored.dtype == np.uint8
    is_stack = stored.ndim == 3 and not colour
    slices = stored if is_stack else stored[None]
    voxels = np.array(slices.reshape(*slices.shape[:3], -1).transpose(3, 1, 2, 0), dtype=np.float32)
    return Scan(voxels, Grid(voxels.shape[1:], PICTURE_AFFINE, "px"), colour, header=is_stack)


def write(path: Path, values: np.ndarray, like: Scan) -> None:
    np.save(path, np.moveaxis(values, 2, 0) if like.header else values[..., 0])
