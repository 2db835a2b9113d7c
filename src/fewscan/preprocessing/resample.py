"""Resizing by separable filters. Both grids span the same field, edge to edge."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise, product

import numpy as np
from scipy.sparse import csr_array

Box = tuple[slice, ...]


@dataclass(frozen=True)
class Resizing:
    """Linear or cubic interpolation, widened when shrinking so that nothing thin is skipped.

    It can make any part of the result alone, so that a large volume is never held twice.
    """

    old: Sequence[int]
    new: Sequence[int]
    cubic: bool = False

    def source(self, target: Box) -> Box:
        """The part of the old grid that this part of the new one is made from."""
        return tuple(
            part if weights is None else _span(weights[part].indices)
            for weights, part in zip(self._weights(), target, strict=True)
        )

    def reach(self, source: Box) -> Box:
        """The part of the new grid that this part of the old one bears on."""
        return tuple(
            part if weights is None else _span(weights[:, part].tocoo().row)
            for weights, part in zip(self._weights(), source, strict=True)
        )

    def make(self, target: Box, values: np.ndarray, held: Box) -> np.ndarray:
        """A part of the new grid, from the `values` of the part `held` of the old one."""
        source, every = self.source(target), self._weights()
        values = values[within(source, held)]
        # Shrink first and enlarge last, to keep what lies between small.
        for axis in np.argsort(np.divide(self.new, self.old), kind="stable"):
            if (weights := every[axis]) is not None:
                lines = np.moveaxis(values, axis, 0)
                flat = np.ascontiguousarray(lines, dtype=np.float32).reshape(len(lines), -1)
                resized = weights[target[axis], source[axis]] @ flat
                values = np.moveaxis(resized.reshape(-1, *lines.shape[1:]), 0, axis)
        return values

    def _weights(self) -> list[csr_array | None]:
        pairs = zip(self.old, self.new, strict=True)
        return [None if old == new else _weights(old, new, self.cubic) for old, new in pairs]


def resize(volume: np.ndarray, shape: Sequence[int], *, cubic: bool = False) -> np.ndarray:
    return Resizing(volume.shape, shape, cubic).make(whole(shape), volume, whole(volume.shape))


def resize_to_classes(scores: Iterable[np.ndarray], shape: Sequence[int]) -> np.ndarray:
    """The index of the highest score at each voxel, with one class at full size at a time."""
    resized = (resize(score, shape) for score in scores)
    best = next(resized).astype(np.float32)
    classes = np.zeros_like(best, dtype=np.uint8)
    for index, score in enumerate(resized, start=1):
        classes[score > best] = index
        np.maximum(best, score, out=best)
    return classes


def whole(shape: Sequence[int]) -> Box:
    return tuple(slice(0, size) for size in shape)


def within(box: Box, outer: Box) -> Box:
    """The part of `box` that lies in `outer`, counted from the corner of `outer`."""
    return tuple(
        slice(max(b.start, o.start) - o.start, max(min(b.stop, o.stop) - o.start, 0))
        for b, o in zip(box, outer, strict=True)
    )


def moved(box: Box, outer: Box) -> Box:
    """The inverse of `within`."""
    return tuple(
        slice(b.start + o.start, b.stop + o.start) for b, o in zip(box, outer, strict=True)
    )


def cut_into(shape: Sequence[int], pieces: float, *, by_slices: bool = True) -> Iterator[Box]:
    """At least so many boxes, of whole slices where they suffice; or else near to cubes."""
    counts = np.ones(3, dtype=int)
    if by_slices:
        counts[0] = min(math.ceil(pieces), shape[0])
    while counts.prod() < min(pieces, math.prod(shape)):
        counts[np.argmax(shape / counts)] += 1
    edges = ([size * k // n for k in range(n + 1)] for size, n in zip(shape, counts, strict=True))
    return product(*([slice(int(a), int(b)) for a, b in pairwise(each)] for each in edges))


def _span(indices: np.ndarray) -> slice:
    return slice(int(indices.min()), int(indices.max()) + 1)


@lru_cache(maxsize=64)
def _weights(old: int, new: int, cubic: bool) -> csr_array:
    width = max(old / new, 1)
    reach = int(np.ceil(width * (2 if cubic else 1)))
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(1 - reach, reach + 1)
    x = np.abs(taps - centres) / width
    if cubic:  # Catmull-Rom
        inner, outer = (1.5 * x - 2.5) * x**2 + 1, ((2.5 - 0.5 * x) * x - 4) * x + 2
        weights = np.select([x < 1, x < 2], [inner, outer])
    else:
        weights = np.maximum(1 - x, 0)
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    rows = np.repeat(np.arange(new), 2 * reach)
    return csr_array((weights.ravel(), (rows, taps.clip(0, old - 1).ravel())), shape=(new, old))
