"""NIfTI and Analyze, through nibabel."""

import math
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from nibabel.volumeutils import apply_read_scaling

from fewscan.io.scan import Grid, Scan, check_real, check_size, three_axes

_MM_PER_UNIT_CODE = {1: 1000.0, 3: 0.001}  # metres and microns; any other is taken as mm
_VALUES_AT_ONCE = 2**22
_OF_DICOM = {"mm": b"fewscan: on a DICOM grid", "px": b"fewscan: on a DICOM grid, no spacing"}


def read(path: Path) -> Scan:
    image: Any = nibabel.load(path, mmap=False)
    shape = three_axes(image.shape)
    check_size(path, shape, math.prod(image.shape[3:]))
    check_real(path, image.get_data_dtype())
    colour = image.get_data_dtype().names is not None
    if colour:
        fields = np.asarray(image.dataobj).reshape(shape)
        voxels = np.stack([fields[name] for name in "RGB"]).astype(np.float32)
    else:
        voxels = np.moveaxis(_scaled(image.dataobj).reshape(*shape, -1, order="F"), -1, 0)
    remark = image.header["descrip"].item()
    grid = Grid(
        shape,
        _true_affine(image.affine, image.header),
        "px" if remark == _OF_DICOM["px"] else "mm",
        image.affine,
        is_dicom=remark in _OF_DICOM.values(),
        is_guessed=not any(image.header.get(code) for code in ("qform_code", "sform_code")),
    )
    return Scan(voxels, grid, colour, header=image.header)


def _scaled(proxy: Any) -> np.ndarray:
    """float32, flat. In pieces, as nibabel scales in float64."""
    stored = proxy.get_unscaled().ravel(order="F")
    values = np.empty(len(stored), np.float32)
    scale = np.float64(proxy.slope), np.float64(proxy.inter)
    for start in range(0, len(stored), _VALUES_AT_ONCE):
        piece = slice(start, start + _VALUES_AT_ONCE)
        values[piece] = apply_read_scaling(stored[piece], *scale)
    return values


def _true_affine(stored: np.ndarray, header: Any) -> np.ndarray:
    affine = stored.copy()
    # Some exporters (ACDC's among them) keep only directions in the affine, and sizes in pixdim.
    if np.allclose(np.linalg.norm(affine[:3, :3], axis=0), 1, atol=1e-4):
        pixdim = np.abs(header["pixdim"][1:4])
        affine[:3, :3] *= np.where(pixdim > 0, pixdim, 1)
    affine[:3] *= _MM_PER_UNIT_CODE.get(int(header.get("xyzt_units", 0)) % 8, 1.0)
    return affine


def write(path: Path, values: np.ndarray, like: Scan) -> None:
    if not isinstance(like.header, nibabel.Nifti1Header):
        _write_afresh(path, values, like.grid)
        return
    header: Any = like.header.copy()
    header.set_data_dtype(values.dtype)
    header.set_intent("none")
    header["cal_min"] = header["cal_max"] = 0
    header.extensions.clear()  # they describe the scan, and may hold its DICOM tags
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    # Without an affine, nibabel leaves the header's qform, sform and pixdim as they are.
    kind(values.reshape(header.get_data_shape()[:3]), None, header).to_filename(path)


def _write_afresh(path: Path, values: np.ndarray, grid: Grid) -> None:
    affine = grid.affine
    if grid.stored_affine is None:  # columns first, as viewers lay a DICOM picture
        values, affine = values.swapaxes(0, 1), affine[:, [1, 0, 2, 3]]
    image: Any = nibabel.Nifti1Image(values, affine)
    image.set_sform(affine, "scanner")
    image.set_qform(affine, "scanner")
    image.header.set_xyzt_units("mm" if grid.unit == "mm" else "unknown")
    image.header["descrip"] = _OF_DICOM[grid.unit] if grid.is_dicom else b""
    image.to_filename(path)
