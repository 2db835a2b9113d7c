"""The worst scans, the median and the best, in the report's viewer."""

from collections.abc import Callable

import numpy as np

from fewscan.errors import InputError
from fewscan.io.formats import read_scan
from fewscan.io.regrid import aligned
from fewscan.io.scan import Scan
from fewscan.metrics.segmentation import bounding_box
from fewscan.report.viewer import Viewer
from fewscan.tasks.segment.scores import Evaluation, ScanScores
from fewscan.tasks.views import View

Doubt = Callable[[Scan, ScanScores], np.ndarray | None]
"""A scan's uncertainty on its own grid, if that is at hand."""
_WORST = 4


def example_viewers(evaluation: Evaluation, doubt: Doubt) -> list[Viewer]:
    ranked = sorted((s for s in evaluation.scans if s.by_class), key=lambda s: s.mean("dice"))
    # With few scans, a later name takes an earlier one's place.
    ranks = dict.fromkeys(range(min(_WORST, len(ranked))), "Among the worst")
    ranks |= {len(ranked) // 2: "Median", len(ranked) - 1: "Best", 0: "Worst"} if ranked else {}
    return [_viewer(evaluation, ranked[rank], ranks[rank], doubt) for rank in sorted(ranks)]


def _viewer(evaluation: Evaluation, scores: ScanScores, rank: str, doubt: Doubt) -> Viewer:
    predicted, truth, grid = evaluation.reading.masks(scores.pair)
    view, classes = View.of(grid), evaluation.classes
    predicted, truth = view.orientation.apply(predicted), view.orientation.apply(truth)
    shown = np.isin(truth, classes) | np.isin(predicted, classes)
    # The best and the median scan open on their fullest slice, and the worst on their worst.
    telling = predicted != truth if "orst" in rank and scores.mean("dice") < 1 else shown
    canvas = view.canvas(int(telling.sum(axis=(1, 2)).argmax()), _around(shown))
    layers = [
        canvas.mask("Truth", truth, classes, filled=True),
        canvas.mask("Prediction", predicted, classes, filled=False),
    ]
    caption = f"{rank}: {scores.pair.case.name}, Dice {scores.mean('dice'):.3f}."
    try:
        if scores.pair.scan is None:
            return canvas.viewer(caption, None, layers)
        scan = read_scan(scores.pair.scan, evaluation.reading.spacing)

        def turned(values: np.ndarray) -> np.ndarray:
            return view.orientation.apply(
                aligned(values, scan.grid, grid, ("", ""), resample=False)
            )

        image = np.stack([turned(each) for each in scan.voxels[: 3 if scan.colour else 1]])
        if (unsure := doubt(scan, scores)) is not None:
            layers.append(canvas.heat("Uncertainty", turned(unsure), is_on=False))
    except InputError:  # it has moved or changed since, and the scores do not need it
        image = None
    return canvas.viewer(caption, image, layers)


def _around(mask: np.ndarray) -> list[slice]:
    levels, *box = bounding_box(mask)
    half = max(int(0.8 * max(edge.stop - edge.start for edge in box)), 24)
    middles = [(edge.start + edge.stop) // 2 for edge in box]
    within = [slice(max(middle - half, 0), middle + half) for middle in middles]
    return [slice(max(levels.start - 1, 0), levels.stop + 1), *within]
