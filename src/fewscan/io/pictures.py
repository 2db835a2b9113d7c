"""PNG, JPEG, TIFF, BMP and PGM, through Pillow. They carry no spacing and no position."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from PIL import Image, ImageSequence

from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan, check_size

_MOST_COLOURS = 200


def read(path: Path) -> Scan:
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
            planes = [_pixels(frame) for frame in frames]
    voxels = np.stack(planes, axis=2).transpose(3, 0, 1, 2).astype(np.float32, order="C")
    return Scan(voxels, Grid(shape, PICTURE_AFFINE, "px"), colour=len(voxels) == 3)


def _pixels(image: Image.Image) -> np.ndarray:
    """(rows, columns, 1 or 3), without transparency."""
    if image.mode in ("1", "LA"):
        image = image.convert("L")
    elif len(image.getbands()) > 1 or image.mode == "P":
        image = image.convert("RGB")
    return np.atleast_3d(np.asarray(image))


def may_have_colours(path: Path) -> bool:
    with Image.open(path) as image:
        return image.mode in ("P", "RGB", "RGBA")


def read_labels(path: Path) -> tuple[np.ndarray, dict[int, str]] | None:
    """(i, j, k) values of a mask drawn in colours or in transparency, and each one's colour.

    None if its greys are its values.
    """
    with Image.open(path) as image:
        check_size(path, image.size, 4)
        if image.mode not in ("P", "LA", "RGB", "RGBA"):
            return None
        if getattr(image, "n_frames", 1) > 1:
            pages = [np.asarray(page) for page in ImageSequence.Iterator(image)]
            return (np.stack(pages, axis=2), {}) if image.mode == "P" else None
        indices = np.asarray(image) if image.mode == "P" else None
        colours, alpha = np.split(np.array(image.convert("RGBA")), [3], axis=2)
    is_grey = bool((colours == colours[..., :1]).all())
    if indices is None and is_grey:
        return (alpha, {}) if np.ptp(alpha) and not np.ptp(colours) else None
    if indices is None:
        colours[alpha[..., 0] == 0] = 0
    codes = colours @ np.array([2**16, 2**8, 1], dtype=np.int32)
    found, first, inverse, sizes = np.unique(codes, True, True, True)
    if indices is not None and len(found) < len(np.unique(indices)):
        return indices[..., None], {}  # classes that share a colour
    if is_grey:  # a palette that merely compresses a grey picture
        return None
    if len(found) > _MOST_COLOURS:
        raise ValueError(
            f"it has {len(found)} colours, so it is no mask, or its edges are smoothed"
        )
    values = _colour_values(found, sizes) if indices is None else indices.ravel()[first]
    if found[0] == 0 < values[0]:  # black is the background, wherever the palette has it
        values = np.where(found, np.where(values, values, values[0]), 0)
    names = {int(v): f"#{code:06x}" for v, code in zip(values, found, strict=True) if code}
    return values[inverse].reshape(*codes.shape, 1).astype(np.uint8), names


def _colour_values(codes: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Black, or else the commonest colour, is 0. Greys keep the value that a grey mask gives."""
    values = np.where(codes % 0x010101 == 0, codes % 256, -1)
    if codes[0]:
        values[sizes.argmax()] = 0
    free = [value for value in range(1, 256) if value not in values]
    values[values < 0] = free[: np.count_nonzero(values < 0)]
    return values


def write(path: Path, values: np.ndarray, like: Scan, colours: Mapping[int, str] = {}) -> None:
    """`colours`, such as #ff0000, make a mask's values the indices of a palette."""
    if values.dtype.kind == "f":  # a map from 0 to 1
        values = np.rint(values * 255).astype(np.uint8)
    first, *rest = (Image.fromarray(page) for page in np.moveaxis(values, 2, 0))
    if rest:
        first.save(path, save_all=True, append_images=rest, compression="tiff_adobe_deflate")
        return
    if colours and values.dtype == np.uint8:
        first.putpalette(b"".join(bytes.fromhex(colours.get(n, "#000000")[1:]) for n in range(256)))
    first.save(path)
