"""Figures, each returned as a data URI for the page."""

import base64
import io
import warnings
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

# Okabe and Ito's colours, which stay apart under the common kinds of colour blindness.
COLOURS = ("#e69f00", "#56b4e9", "#009e73", "#cc79a7", "#d55e00", "#0072b2", "#f0e442")


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def loss_curves(losses: Mapping[str, Sequence[Sequence[float]]]) -> str:
    """`losses` holds (step, value) points for each term."""
    figure, axes = _chart("Step", "Training loss")
    for index, (name, points) in enumerate(losses.items()):
        runs = np.array_split(np.array(points), min(len(points), 100))
        axes.plot(*np.array([run.mean(axis=0) for run in runs]).T, color=colour(index), label=name)
    axes.set_ylim(bottom=0)
    axes.legend(frameon=False)
    return encode(figure, "svg")


def share_reaching(scores: Mapping[str, Sequence[float]], metric: str) -> str:
    """For each group, the share of scans that reach each score from 0 to 1."""
    figure, axes = _chart(metric, "Share of scans that reach it")
    levels = np.linspace(0, 1, 201)
    for index, (name, values) in enumerate(scores.items()):
        shares = (np.array(values)[:, None] >= levels).mean(axis=0)
        axes.plot(levels, shares, color=colour(index), label=name)
    axes.set(xlim=(0, 1), ylim=(0, 1.03))
    if 0 < len(scores) <= len(COLOURS):
        axes.legend(frameon=False, loc="lower left")
    return encode(figure, "svg")


def roc_curves(curves: Mapping[str, tuple[np.ndarray, np.ndarray]]) -> str:
    """Each curve is its false and its true positive rates."""
    figure, axes = _chart("1 − specificity", "Sensitivity", height=3.8)
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    lines = [axes.plot(*curve, color=colour(i))[0] for i, curve in enumerate(curves.values())]
    if len(curves) <= len(COLOURS):
        axes.legend(lines, map(_as_text, curves), frameon=False, loc="lower right")
    axes.set(xlim=(-0.01, 1), ylim=(0, 1.01), aspect=1)
    return encode(figure, "svg")


def froc_curve(curve: Mapping[str, Sequence[float]]) -> str:
    """`curve` has "false_positives" and "recall", and may have a band from "low" to "high"."""
    figure, axes = _chart("False positives an image", "Recall", height=3.6)
    rates = curve["false_positives"]
    axes.plot(rates, curve["recall"], color=colour(5))
    if "low" in curve:
        axes.fill_between(rates, curve["low"], curve["high"], color=colour(5), alpha=0.15, lw=0)
    axes.set(xscale="log", xlim=(rates[0], rates[-1]), ylim=(0, 1.02))
    axes.set_xticks([0.25, 1, 5, 10, 20], ["0.25", "1", "5", "10", "20"])
    return encode(figure, "svg")


def confusion_matrix(counts: np.ndarray, classes: Sequence[str]) -> str:
    figure, axes = _chart("Predicted", "True", height=3.8)
    shares = counts / counts.sum(axis=1, keepdims=True).clip(1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    names, size = [_as_text(name) for name in classes], min(10, 70 / len(classes))
    slant = 30 if max(map(len, names)) > 4 else 0
    axes.set_xticks(range(len(names)), names, rotation=slant, ha="right" if slant else "center")
    axes.set_yticks(range(len(names)), names)
    axes.grid(False)
    for (row, column), number in np.ndenumerate(counts):
        ink = "white" if shares[row, column] > 0.6 else "black"
        axes.text(column, row, f"{number:.0f}", ha="center", va="center", color=ink, fontsize=size)
    return encode(figure, "svg")


def outlines(
    image: np.ndarray | None, panels: Mapping[str, Sequence[np.ndarray]], aspect: float
) -> str:
    """One picture for each title, with the outline of each of its boolean masks.

    `image` is (rows, columns) or (rows, columns, 3), from 0 to 1. `aspect` is a pixel's height
    over its width.
    """
    figure = Figure(figsize=(2.6 * len(panels), 2.8))
    figure.subplots_adjust(0.005, 0.005, 0.995, 0.91, wspace=0.02)
    for place, (title, masks) in enumerate(panels.items(), start=1):
        axes = figure.add_subplot(1, len(panels), place)
        backdrop = np.zeros(masks[0].shape) if image is None else image
        axes.imshow(backdrop, cmap="gray", vmin=0, vmax=1, aspect=aspect)
        for index, mask in enumerate(masks):
            if mask.any() and not mask.all():
                axes.contour(mask, levels=[0.5], colors=colour(index), linewidths=1.1)
        axes.set_title(title, fontsize=10)
        axes.set_axis_off()
    return encode(figure, "png")


def candidates(
    names: Sequence[str], scores: Sequence[float], best: int, across: str, up: str
) -> str:
    figure, axes = _chart(across, up)
    inks = [colour(0) if index == best else "0.55" for index in range(len(names))]
    axes.scatter(range(len(names)), scores, s=60, color=inks, zorder=2)
    slant = 30 if sum(map(len, names)) > 36 else 0
    axes.set_xticks(range(len(names)), list(map(_as_text, names)), rotation=slant)
    axes.set_xlim(-0.5, len(names) - 0.5)
    return encode(figure, "svg")


def heat_map(image: np.ndarray, heat: np.ndarray) -> str:
    """An image, and beside it the same beneath its `heat`. Both run from 0 to 1."""
    figure = Figure(figsize=(5.2, float(np.clip(2.6 * heat.shape[0] / heat.shape[1], 1, 4))))
    figure.subplots_adjust(0, 0, 1, 1, wspace=0.02)
    for axes in figure.subplots(1, 2):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set_axis_off()
    axes.imshow(heat, cmap="plasma", vmin=0, vmax=1, alpha=0.75 * np.sqrt(heat.clip(0, 1)))
    return encode(figure, "jpeg")


def _as_text(name: str) -> str:
    """A user's words, kept short. Between dollar signs, matplotlib would read a formula."""
    return (name if len(name) <= 20 else f"{name[:19]}…").replace("$", r"\$")


def _chart(across: str, up: str, height: float = 3) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(4.6, height), layout="constrained")
    axes = figure.add_subplot(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.2)
    return figure, axes


def encode(figure: Figure, kind: str) -> str:
    buffer = io.BytesIO()
    # Left as text, names in any script are drawn by the browser, with fonts that matplotlib lacks.
    with rc_context({"svg.fonttype": "none"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure.savefig(buffer, format=kind, dpi=130)
    media = "svg+xml" if kind == "svg" else kind
    return f"data:image/{media};base64,{base64.b64encode(buffer.getvalue()).decode()}"
