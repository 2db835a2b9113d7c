"""PNG, JPEG, TIFF, BMP and PGM, through Pillow. They carry no spacing and no position."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan, check_size


def read(path: Path, *, mask: bool = False) -> Scan:
    """Read the stored pixel grid. The pages of a TIFF are slices."""
    with Image.open(path) as image:
        pages = getattr(image, "n_frames", 1) if image.format == "TIFF" else 1
        shape = (image.height, image.width, pages)
        check_size(path, shape, len(image.getbands()))
        if pages == 1 and len(image.getbands()) > 1 and ";16" in str(image.tile[0].args):
            from fewscan.io import itk  # Pillow would keep only 8 of the 16 bits

            deep = itk.read_colour_picture(path)
            planes = [deep[..., : 3 if deep.shape[-1] >= 3 else 1]]
        else:
            frames = ImageSequence.Iterator(image) if pages > 1 else [image]
            planes = [_pixels(frame, mask) for frame in frames]
    voxels = np.stack(planes, axis=2).transpose(3, 0, 1, 2).astype(np.float32, order="C")
    return Scan(voxels, Grid(shape, PICTURE_AFFINE, "px"), colour=len(voxels) == 3)


def _pixels(image: Image.Image, mask: bool) -> np.ndarray:
    """(rows, columns, 1 or 3), without transparency."""
    if mask and image.mode == "P":
        return _palette_labels(image)
    if mask and image.mode in ("LA", "RGBA") and np.ptp(np.asarray(image.convert("L"))) == 0:
        alpha = image.getchannel("A")
        image = alpha if np.ptp(np.asarray(alpha)) else image  # drawn in transparency alone
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif len(image.getbands()) > 1 or image.mode == "P":
        image = image.convert("RGB")
    return np.atleast_3d(np.asarray(image))


def _palette_labels(image: Image.Image) -> np.ndarray:
    """A palette's indices are the labels, unless it merely compresses a grey picture."""
    indices, colours = np.asarray(image), np.asarray(image.convert("RGB"))
    is_grey = (colours == colours[..., :1]).all()
    if is_grey and len(np.unique(colours)) == len(np.unique(indices)):
        return colours[..., :1]
    black = indices[~colours.any(axis=-1)]
    if not is_grey and black.size and black.min() > 0:
        raise ValueError("black is not its palette's first entry, so its classes are unknown")
    return indices[..., None]


def write(path: Path, values: np.ndarray, like: Scan) -> None:
    if values.dtype.kind == "f":  # a map from 0 to 1
        values = np.rint(values * 255).astype(np.uint8)
    first, *rest = (Image.fromarray(page) for page in np.moveaxis(values, 2, 0))
    if rest:
        first.save(path, save_all=True, append_images=rest, compression="tiff_adobe_deflate")
    else:
        first.save(path)
