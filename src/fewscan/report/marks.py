"""Pictures of points: a whole image with marks, and galleries of zoomed patches."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from fewscan.report.figures import encode

INKS = ("#00e0a0", "#ffe000", "#56b4ff")
_SHAPES = "osD"  # so that colour is not the only difference
_IN_A_ROW = 8


def marked_image(image: np.ndarray, kinds: Sequence[np.ndarray]) -> str:
    """`image` is uint8 (z, y, x, channels), shown by its maximum along z. Points are (x, y, z)."""
    plane = image.max(axis=0)
    rows, columns = plane.shape[:2]
    figure = Figure(figsize=(8, min(8 * rows / columns, 7)), facecolor="black")
    axes = figure.add_axes((0, 0, 1, 1))
    step, extent = max(1, columns // 1400), (-0.5, columns - 0.5, rows - 0.5, -0.5)
    axes.imshow(plane[::step, ::step].squeeze(), cmap="gray", extent=extent)
    for points, ink, shape in zip(kinds, INKS, _SHAPES, strict=True):
        axes.scatter(
            points[:, 0], points[:, 1], s=70, marker=shape, facecolors="none", edgecolors=ink
        )
    axes.set_axis_off()
    return encode(figure, "jpeg")


def around(image: np.ndarray, point: np.ndarray, reach: int) -> np.ndarray:
    """The patch about (x, y, z), from 0 to 1."""
    z, rows, columns = (
        (round(middle) + np.arange(-each, each + 1)).clip(0, size - 1)
        for middle, each, size in zip(point[::-1], (0, reach, reach), image.shape, strict=False)
    )
    patch = image[z[0], rows[:, None], columns].astype(np.float32)
    base = patch.mean(axis=(0, 1))
    spread = max(np.abs(patch - base).max(), 8)
    return np.asarray(
        (0.25 + 0.5 * base / 255 + 0.4 * (patch - base) / spread).clip(0, 1).squeeze()
    )


def gallery(patches: Sequence[np.ndarray], kind: int) -> str:
    rows = -(-len(patches) // _IN_A_ROW)
    figure = Figure(figsize=(_IN_A_ROW, rows))
    figure.subplots_adjust(0, 0, 1, 1, 0.04, 0.04)
    for place, patch in enumerate(patches, start=1):
        axes = figure.add_subplot(rows, _IN_A_ROW, place)
        axes.imshow(patch, cmap="gray", vmin=0, vmax=1, extent=(-1, 1, 1, -1))
        axes.scatter(0, 0, s=1100, marker=_SHAPES[kind], facecolors="none", edgecolors=INKS[kind])
        axes.set_axis_off()
    return encode(figure, "jpeg")
