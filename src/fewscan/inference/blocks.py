"""From probabilities to a mask on another grid, a block at a time, in bounded memory."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fewscan.inference.confidence import dice_sums, expected_dice
from fewscan.metrics.segmentation import bounding_box
from fewscan.preprocessing.resample import Box, Resizing, cut_into, moved, within

_MOST_PROBABILITIES = {2: 2**25, 3: 2**26}  # a 3D block is larger, as its margin is wasted
_MOST_VOXELS = 2**24


@dataclass(frozen=True, eq=False)
class Segmented:
    mask: np.ndarray
    confidence: float
    maps: list[np.ndarray]
    """The uncertainty, if it was asked for."""


def segment_in_blocks(
    maps_of: Callable[[Box], np.ndarray],
    frame: Sequence[int],
    shape: Sequence[int],
    classes: int,
    dimensions: int,
) -> Segmented:
    """`maps_of` gives each class's probabilities, then any further maps, for a part of `frame`."""
    resizing, mask = Resizing(frame, shape), np.zeros(shape, np.uint8)
    pieces = max(
        classes * math.prod(frame) / _MOST_PROBABILITIES[dimensions],
        math.prod(shape) / _MOST_VOXELS,
    )
    sums, extras = np.zeros((classes - 1, 3)), list[np.ndarray]()
    for block in cut_into(shape, pieces, by_slices=dimensions == 2):
        source = resizing.source(block)
        maps = maps_of(source)
        sums += dice_sums(maps[1:classes])
        _choose(maps[:classes], source, resizing, block, mask)
        extras = extras or [np.zeros(shape, np.float32) for _ in maps[classes:]]
        for extra, values in zip(extras, maps[classes:], strict=True):
            extra[block] = resizing.make(block, values, source).clip(0, 1)
        del maps
    return Segmented(mask, expected_dice(sums), extras)


def _choose(maps: np.ndarray, held: Box, resizing: Resizing, block: Box, mask: np.ndarray) -> None:
    """A class can win only near a voxel where it has an even share, so it is resized there."""
    best = None
    for index in range(1, len(maps)):
        if not (possible := maps[index] >= 0.99 / len(maps)).any():
            continue
        near = within(resizing.reach(moved(bounding_box(possible), held)), block)
        target = moved(near, block)
        if mask[target].size:
            if best is None:
                best = resizing.make(block, maps[0], held).astype(np.float32, order="C")
            score = resizing.make(target, maps[index], held)
            mask[target][score > best[near]] = index
            np.maximum(best[near], score, out=best[near])
