"""HDF5 files with an `image` and a `label`, as the semi-supervised benchmarks keep them."""

from pathlib import Path

import h5py
import numpy as np

from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan, check_real, check_size, three_axes


def arrays_in(path: Path) -> list[str]:
    """Those of the two that it holds. A damaged file counts as a scan, to get its error."""
    try:
        with h5py.File(path) as file:
            return [name for name in ("image", "label") if name in file]
    except OSError:
        return ["image"]


def read(path: Path, part: str = "") -> Scan:
    """Slices come first if that axis is by far the shortest; otherwise last."""
    with h5py.File(path) as file:
        name = part or next(name for name in ("image", "label", "") if not name or name in file)
        if not isinstance(file.get(name, getlink=True), h5py.HardLink):
            raise ValueError("it holds no array called image")
        stored = file[name]
        if stored.ndim not in (2, 3) or stored.external or stored.is_virtual:
            raise ValueError(f"its {name} is not a 2D or 3D array that lies in this file")
        check_size(path, stored.shape, 1)
        check_real(path, stored.dtype)
        values = stored[()].astype(np.float32)
    is_stack = values.ndim == 3 and 2 * len(values) < min(values.shape[1:])
    values = np.moveaxis(values, 0, 2) if is_stack else values.reshape(three_axes(values.shape))
    return Scan(values[None], Grid(values.shape, PICTURE_AFFINE, "px"), header=is_stack)


def write(path: Path, values: np.ndarray, like: Scan) -> None:
    stored = np.moveaxis(values, 2, 0) if like.header else values
    with h5py.File(path, "w") as file:
        is_flat = not like.header and values.shape[2] == 1
        file.create_dataset("label", data=stored[..., 0] if is_flat else stored, compression="gzip")
