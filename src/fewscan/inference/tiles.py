"""Running a network over a whole scan."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from itertools import product

import numpy as np

from fewscan.metrics.segmentation import bounding_box
from fewscan.planning.segmentation_settings import Inference, Preprocessing
from fewscan.preprocessing.pipeline import slice_stack
from fewscan.preprocessing.resample import Box, whole, within

Runner = Callable[[np.ndarray], np.ndarray]
"""(batch, channels, *spatial) of any size to (batch, maps, *spatial), both float32."""

_PIXELS_A_BATCH = 2**18
_SURE_BACKGROUND = 0.9
_FEWEST_MARGINS = 6  # across a focus; a speck too is judged by its surroundings


def predict_maps(
    image: np.ndarray,
    run: Runner,
    preprocessing: Preprocessing,
    settings: Inference,
    box: Box | None = None,
    multiple: int = 1,
) -> np.ndarray:
    """From a prepared image, (channels, slice, row, column), to (maps, slice, row, column).

    A `box` is predicted with as much of its surroundings as tiles overlap, in tiles that fit
    it and grow by `multiple`.
    """
    shape, axes = image.shape[1:], preprocessing.dimensions
    box = box or whole(shape)
    margins = (0, *np.subtract(settings.tile, settings.stride).clip(0) // 2)[-3:]
    wider = tuple(
        slice(max(part.start - margin, 0), min(part.stop + margin, size))
        for part, margin, size in zip(box, margins, shape, strict=True)
    )
    if (sides := [part.stop - part.start for part in wider])[-axes:] != list(shape[-axes:]):
        settings = even_tiles(settings, sides, multiple)
    if axes == 3:
        return _tiled(image[None, :, *wider], run, settings)[0][:, *within(box, wider)]
    image, slices = image[:, :, *wider[1:]], range(box[0].start, box[0].stop)
    step = max(1, _PIXELS_A_BATCH // math.prod(image.shape[2:]))
    maps = None
    for start in range(0, len(slices), step):
        indices = slices[start : start + step]
        batch = np.array([slice_stack(image, i, preprocessing.neighbours) for i in indices])
        found = _tiled(batch, run, settings).swapaxes(0, 1)
        if maps is None:
            maps = np.empty((len(found), len(slices), *image.shape[2:]), dtype=np.float32)
        maps[:, start : start + step] = found
    assert maps is not None
    return maps[:, *within(box, wider)]


def even_tiles(settings: Inference, shape: Sequence[int], multiple: int) -> Inference:
    """Tapered tiles with the same overlap, but no larger than it takes to cover `shape`."""
    if not settings.taper:
        return settings
    overlap, sizes = (
        np.subtract(settings.tile, settings.stride),
        np.array(shape[-len(settings.tile) :]),
    )
    counts = np.ceil((sizes - overlap) / settings.stride).clip(1)
    stride = multiple * np.ceil((sizes - overlap).clip(1) / counts / multiple).astype(int)
    return settings.model_copy(update={"tile": tuple(stride + overlap), "stride": tuple(stride)})


def tile_starts(size: int, tile: int, stride: int) -> list[int]:
    """Where tiles begin along an axis. The last is pulled back to the edge."""
    last = max(size - tile, 0)
    return [*range(0, last, stride), last]


def _tiled(batch: np.ndarray, run: Runner, settings: Inference) -> np.ndarray:
    shape = batch.shape[2:]
    lacking = np.subtract(settings.tile, shape).clip(0)
    if settings.pad and lacking.any():
        padded = np.pad(batch, [(0, 0), (0, 0), *((n // 2, n - n // 2) for n in lacking)])
        inner = (slice(n // 2, n // 2 + size) for n, size in zip(lacking, shape, strict=True))
        return _tiled(padded, run, settings)[:, :, *inner]
    tile = np.minimum(settings.tile, shape).tolist()
    starts = [tile_starts(*axis) for axis in zip(shape, tile, settings.stride, strict=True)]
    if all(len(along) == 1 for along in starts):
        return _averaged_views(batch, run, settings)
    weight = reduce(np.multiply, np.ix_(*(_profile(side, settings.taper) for side in tile)))
    total, weights = None, np.zeros(shape, dtype=np.float32)
    for corner in product(*starts):
        box = [slice(start, start + side) for start, side in zip(corner, tile, strict=True)]
        maps = _averaged_views(batch[:, :, *box], run, settings)
        if total is None:
            total = np.zeros((*maps.shape[:2], *shape), dtype=np.float32)
        maps *= weight
        total[:, :, *box] += maps
        weights[*box] += weight
    assert total is not None
    total /= weights
    return total


def _profile(side: int, taper: bool) -> np.ndarray:
    from_edge = np.minimum(np.arange(1, side + 1), np.arange(side, 0, -1))
    return (from_edge if taper else np.ones(side)).astype(np.float32)


def _averaged_views(batch: np.ndarray, run: Runner, settings: Inference) -> np.ndarray:
    def view(part: np.ndarray, mirrored: Sequence[int]) -> np.ndarray:
        axes = tuple(axis - 3 for axis in mirrored)
        return np.flip(run(np.array(np.flip(part, axes), dtype=np.float32, order="C")), axes)

    first, *others = settings.views
    maps = np.ascontiguousarray(view(batch, first))
    if others and (box := _focus(maps[:, 0], settings.focus)):
        for mirrored in others:
            maps[box] += view(batch[box], mirrored)
        maps[box] /= len(settings.views)
    return maps


def _focus(background: np.ndarray, margin: int | None) -> Box | None:
    """The part of a batch in which further views could change the mask."""
    if margin is None:
        return (slice(None),)
    if not (possible := background < _SURE_BACKGROUND).any():
        return None
    rows, *spatial = bounding_box(possible)
    parts = []
    for part, size in zip(spatial, background.shape[1:], strict=True):
        # In whole margins, as each new shape costs the engine a choice of kernels.
        margins = max(math.ceil((part.stop - part.start) / margin) + 2, _FEWEST_MARGINS)
        side = min(size, margin * margins)
        start = min(max((part.start + part.stop - side) // 2, 0), size - side)
        parts.append(slice(start, start + side))
    return (rows, slice(None), *parts)
