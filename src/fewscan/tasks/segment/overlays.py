"""Pictures of the best, median and worst scans."""

from typing import Any

import numpy as np

from fewscan.errors import InputError
from fewscan.io.formats import read_scan
from fewscan.io.masks import Mask
from fewscan.io.orientation import thick_axis, world_orientation
from fewscan.io.scan import Grid
from fewscan.metrics.segmentation import bounding_box
from fewscan.report.figures import outlines
from fewscan.report.page import Picture
from fewscan.tasks.segment.scores import Evaluation, Pair, ScanScores

_LONGEST_SIDE = 1024


def example_pictures(evaluation: Evaluation) -> list[Picture]:
    ranked = sorted((s for s in evaluation.scans if s.by_class), key=lambda s: s.mean("dice"))
    # With fewer than three scans, a later name takes an earlier one's place.
    ranks = {len(ranked) // 2: "Median", len(ranked) - 1: "Best", 0: "Worst"} if ranked else {}
    return [_picture(evaluation, ranked[rank], ranks[rank]) for rank in sorted(ranks, reverse=True)]


def _picture(evaluation: Evaluation, scan: ScanScores, rank: str) -> Picture:
    predicted, truth, grid = evaluation.reading.masks(scan.pair)
    orientation = world_orientation(grid).with_first(thick_axis(grid) or 0)
    predicted, truth = orientation.apply(predicted), orientation.apply(truth)
    shown = np.isin(truth, evaluation.classes) | np.isin(predicted, evaluation.classes)
    # The best and the median scan show their fullest slice, and the worst its worst.
    telling = predicted != truth if rank == "Worst" and scan.mean("dice") < 1 else shown
    index = int(telling.sum(axis=(1, 2)).argmax())
    view: tuple[Any, ...] = (index, *_around(shown[index]))
    image = _backdrop(scan.pair, grid, evaluation.reading.spacing)
    if image is not None:
        image = np.moveaxis(orientation.apply(image)[:, *view], 0, -1)
        low, high = np.percentile(image, [0.5, 99.5])
        image = ((image - low) / (high - low or 1)).clip(0, 1)
    true, found = ([m[view] == value for value in evaluation.classes] for m in (truth, predicted))
    panels = {"Truth": true, "Prediction": found}
    _, height, width = orientation.arrange(grid.spacing)
    uri = outlines(image, panels if image is None else {"Scan": []} | panels, height / width)
    where = f", slice {index + 1} of {len(truth)}" if len(truth) > 1 else ""
    caption = (
        f"{rank}: {scan.pair.case.name}{where}. Dice of the whole scan {scan.mean('dice'):.3f}."
    )
    return Picture(uri, caption, wide=True)


def _around(mask: np.ndarray) -> list[slice]:
    box = bounding_box(mask)
    half = max(int(0.8 * max(edge.stop - edge.start for edge in box)), 24)
    step = min(2 * half, max(mask.shape)) // _LONGEST_SIDE + 1
    middles = [(edge.start + edge.stop) // 2 for edge in box]
    return [slice(max(middle - half, 0), middle + half, step) for middle in middles]


def _backdrop(pair: Pair, grid: Grid, spacing: tuple[float, ...] | None) -> np.ndarray | None:
    """The scan's colours or first channel on `grid`; None if it is gone or has changed."""
    if pair.scan is None:
        return None
    try:
        scan = read_scan(pair.scan, spacing)
        channels = scan.voxels if scan.colour else scan.voxels[:1]
        return np.stack([Mask(c, scan.grid, pair.scan).on(grid, pair.truth) for c in channels])
    except InputError:
        return None
