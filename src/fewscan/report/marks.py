"""Galleries of zoomed patches around points."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from fewscan.report.figures import encode
from fewscan.report.viewer import POINT_INKS

_SHAPES = "osD"  # so that colour is not the only difference
_IN_A_ROW = 8


def around(image: np.ndarray, place: np.ndarray, reach: int) -> np.ndarray:
    """The patch of (channels, slice, row, column) values from 0 to 255 about a place; 0 to 1."""
    level, rows, columns = (
        (round(middle) + np.arange(-each, each + 1)).clip(0, size - 1)
        for middle, each, size in zip(place, (0, reach, reach), image.shape[1:], strict=True)
    )
    patch = np.moveaxis(image[:, level[0], rows[:, None], columns], 0, -1).astype(np.float32)
    base = patch.mean(axis=(0, 1))
    relief = (patch - base).mean(axis=2, keepdims=True)  # magnified hues would be mostly noise
    spread = max(np.abs(relief).max(), 8)
    return np.asarray((0.15 + 0.7 * base / 255 + 0.4 * relief / spread).clip(0, 1).squeeze())


def gallery(patches: Sequence[np.ndarray], kind: int) -> str:
    rows = -(-len(patches) // _IN_A_ROW)
    figure = Figure(figsize=(_IN_A_ROW, rows))
    figure.subplots_adjust(0, 0, 1, 1, 0.04, 0.04)
    for place, patch in enumerate(patches, start=1):
        axes = figure.add_subplot(rows, _IN_A_ROW, place)
        axes.imshow(patch, cmap="gray", vmin=0, vmax=1, extent=(-1, 1, 1, -1))
        axes.scatter(
            0, 0, s=1100, marker=_SHAPES[kind], facecolors="none", edgecolors=POINT_INKS[kind]
        )
        axes.set_axis_off()
    return encode(figure, "jpeg")
