"""A scan's slices with layers to switch, as the page's viewer shows them."""

import base64
import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib import colormaps
from PIL import Image, ImageColor, ImageDraw

from fewscan.cohort.fingerprint import sample_values
from fewscan.report.figures import colour

MOST_SLICES = 16
POINT_INKS = ("#00e0a0", "#ffe000", "#56b4ff")


@dataclass(frozen=True)
class Layer:
    name: str
    uri: str
    """Of all slices, one beneath the other."""
    is_on: bool = True


@dataclass(frozen=True)
class Viewer:
    caption: str
    size: tuple[int, int]
    """Width and height of a slice."""
    numbers: Sequence[int]
    """Of the slices, from 1."""
    start: int
    """Which of them is shown first, and printed."""
    scan: str
    layers: Sequence[Layer]


class Canvas:
    """Some slices of (slice, row, column) arrays, within a box, at the size they are shown in."""

    def __init__(
        self,
        shape: Sequence[int],
        aspect: float,
        start: int,
        *,
        box: Sequence[slice] = (slice(None),) * 3,
        side: int = 384,
        slices: int = MOST_SLICES,
        including: Sequence[int] = (),
    ) -> None:
        """`aspect` is a pixel's height over its width. The slices are spread evenly, unless
        they are `including` some."""
        levels, self._rows, self._columns = (range(n)[s] for n, s in zip(shape, box, strict=True))
        chosen = np.linspace(levels[0], levels[-1], min(slices, len(levels))).round().astype(int)
        chosen[np.abs(chosen - start).argmin()] = start
        wanted = list(dict.fromkeys([start, *including, *chosen.tolist()]))[:slices]
        self._levels, self._start, self._box = sorted(wanted), start, tuple(box[1:])
        sides = np.array([len(self._columns), len(self._rows) * aspect])
        width, height = (sides * side / sides.max()).round().clip(8).astype(int).tolist()
        self.size = width, height

    def viewer(self, caption: str, image: np.ndarray | None, layers: Sequence[Layer]) -> Viewer:
        """`image` is (1 or 3, slice, row, column)."""
        if image is None:
            sheet = Image.new("L", (self.size[0], self.size[1] * len(self._levels)))
        else:
            low, high = np.percentile(
                sample_values(image[:, self._levels, self._box[0], self._box[1]]), [0.5, 99.5]
            )
            planes = np.dstack(
                [self._sheet(channel, Image.Resampling.BICUBIC) for channel in image]
            )
            shades = ((planes - low) * (255 / (high - low or 1))).clip(0, 255).astype(np.uint8)
            sheet = Image.fromarray(shades.squeeze())
        numbers, start = [level + 1 for level in self._levels], self._levels.index(self._start)
        return Viewer(caption, self.size, numbers, start, _uri(sheet, "jpeg", quality=82), layers)

    def mask(self, name: str, values: np.ndarray, classes: Sequence[int], *, filled: bool) -> Layer:
        """Each class in its colour: as a veil, or as an outline."""
        sheet = self._sheet(values, Image.Resampling.NEAREST)
        inks = np.zeros(sheet.shape, np.uint8)
        for index, value in enumerate(classes, start=1):
            inks[sheet == value] = index
        if not filled:
            padded = np.pad(inks.reshape(-1, *self.size[::-1]), [(0, 0), (2, 2), (2, 2)], "edge")
            beside = (np.roll(padded, way, axis) for way in (-2, 2) for axis in (1, 2))
            edge = np.logical_or.reduce([each != padded for each in beside])
            inks *= edge[:, 2:-2, 2:-2].reshape(inks.shape)
        palette = [(*ImageColor.getrgb(colour(n)), 85 if filled else 255) for n in range(255)]
        return Layer(name, _indexed(inks, np.array([(0, 0, 0, 0), *palette])))

    def heat(self, name: str, values: np.ndarray, *, is_on: bool = True) -> Layer:
        """`values` run from 0 to 1."""
        steps = (self._sheet(values, Image.Resampling.BILINEAR).clip(0, 1) * 15.9).astype(np.uint8)
        palette = colormaps["plasma"](np.linspace(0.2, 1, 16), bytes=True)
        palette[:, 3] = np.interp(range(16), (1, 8), (0, 180))  # faint values leave the scan be
        return Layer(name, _indexed(steps, palette), is_on)

    def points(self, kinds: Mapping[str, np.ndarray]) -> list[Layer]:
        """(n, 3) places of up to three kinds, where their slice is shown. Shapes differ too."""
        (width, height), layers = self.size, []
        scale = np.divide((height, width), (len(self._rows), len(self._columns)))
        radius = max(4, max(self.size) // 110)
        for index, (name, places) in enumerate(kinds.items()):
            sheet = Image.new("L", (width, height * len(self._levels)))
            for level, *within in (at for at in places if round(at[0]) in self._levels):
                y, x = (np.subtract(within, (self._rows[0], self._columns[0])) + 0.5) * scale
                y += height * self._levels.index(round(level))
                corners, turn = ((24, 0), (4, 0), (4, 45))[index]
                ImageDraw.Draw(sheet).regular_polygon(
                    (float(x), float(y), radius * (1.3 if index else 1)),
                    corners,
                    turn,
                    outline=1,
                    width=1 + radius // 10,
                )
            palette = np.array([(0, 0, 0, 0), (*ImageColor.getrgb(POINT_INKS[index]), 255)])
            layers.append(Layer(name, _indexed(np.asarray(sheet), palette)))
        return layers

    def _sheet(self, volume: np.ndarray, how: Image.Resampling) -> np.ndarray:
        planes = (volume[level][self._box].astype(np.float32) for level in self._levels)
        return np.vstack([np.asarray(Image.fromarray(p).resize(self.size, how)) for p in planes])


def _indexed(indices: np.ndarray, palette: np.ndarray) -> str:
    image = Image.fromarray(indices)
    image.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
    return _uri(image, "png")


def _uri(image: Image.Image, kind: str, **options: Any) -> str:
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"
