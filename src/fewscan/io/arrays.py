"""NumPy's .npy files: (rows, columns), (rows, columns, 3) bytes, or (slices, rows, columns)."""

from pathlib import Path

import numpy as np

from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan, check_size


def read(path: Path) -> Scan:
    """The result lies as a picture, or a stack of pictures, does."""
    stored = np.load(path, mmap_mode="r", allow_pickle=False)
    if stored.ndim not in (2, 3):
        raise ValueError(f"its shape, {stored.shape}, is neither an image nor a stack of slices")
    check_size(path, stored.shape, 1)
    colour = stored.shape[2:] == (3,) and stored.dtype == np.uint8
    is_stack = stored.ndim == 3 and not colour
    slices = stored if is_stack else stored[None]
    voxels = np.array(slices.reshape(*slices.shape[:3], -1).transpose(3, 1, 2, 0), dtype=np.float32)
    return Scan(voxels, Grid(voxels.shape[1:], PICTURE_AFFINE, "px"), colour, header=is_stack)


def write(path: Path, values: np.ndarray, like: Scan) -> None:
    np.save(path, np.moveaxis(values, 2, 0) if like.header else values[..., 0])
