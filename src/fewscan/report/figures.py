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


def reliability_diagram(bins: np.ndarray) -> str:
    """`bins` is (n, 3): scans, their mean probability, and the share of them that is right."""
    figure, axes = _chart("Probability of the likeliest class", "Share right", height=3.8)
    sizes, claimed, right = bins.T
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    axes.plot(claimed, right, color=colour(5), linewidth=1)
    axes.scatter(claimed, right, s=12 + 400 * sizes / sizes.sum(), color=colour(5), clip_on=False)
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect=1)
    return encode(figure, "svg")


def learning_curves(curves: Mapping[str, np.ndarray], across: str, up: str) -> str:
    """Each curve is (points, 3): the labelled patients, the mean score, and its deviation."""
    figure, axes = _chart(across, up, height=3.6)
    lines = [
        axes.errorbar(*points.T, color=colour(index), marker="o", capsize=3)
        for index, points in enumerate(curves.values())
    ]
    budgets = np.unique(np.concatenate([points[:, 0] for points in curves.values()]))
    axes.set_xscale("log")
    axes.set_xticks(budgets, [f"{budget:g}" for budget in budgets])
    axes.minorticks_off()
    axes.legend(lines, [_as_text(name, 44) for name in curves], frameon=False)
    return encode(figure, "svg")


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


def _as_text(name: str, most: int = 20) -> str:
    """A user's words, kept short. Between dollar signs, matplotlib would read a formula."""
    return (name if len(name) <= most else f"{name[: most - 1]}…").replace("$", r"\$")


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
