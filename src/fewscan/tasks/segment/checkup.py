"""Segmentation's part in `check`."""

import math
from typing import TYPE_CHECKING

from fewscan.cohort.cases import Case
from fewscan.planning.draft import Decisions, Draft
from fewscan.planning.segmentation import plan_segmentation
from fewscan.planning.segmentation_settings import SegmentationPlan as Plan
from fewscan.tasks.request import Request
from fewscan.tasks.segment.dataset import Dataset

if TYPE_CHECKING:
    from fewscan.report.viewer import Viewer

OPTIONS = ("target", "ignore")
SHOWN = ("layout", "spacing", "normalisation", "crop", "mirror", "keep_largest")
_PIXELS_A_SECOND = {2: 1.65e6, 3: 2e6}  # trained on, on two cores


def draft(request: Request, dataset: Dataset, effort: str, fixed: Decisions) -> Draft:
    return plan_segmentation(*dataset.for_planning(), effort, fixed)


def seconds(plan: Plan, dataset: Dataset) -> float:
    pixels = plan.schedule.steps * plan.sampling.batch * math.prod(plan.sampling.crop)
    return pixels / _PIXELS_A_SECOND[plan.preprocessing.dimensions]


def tile(dataset: Dataset, case: Case) -> "Viewer":
    from fewscan.tasks.views import TILE, View

    scan, mask = dataset.read(case)
    view = View.of(scan.grid)
    if mask is None:
        return view.canvas(**TILE).viewer(f"{case.name}: unlabelled", view.image(scan), [])
    mask = view.orientation.apply(mask)
    sizes = ((mask != dataset.labels[0]) & (mask != dataset.legend.ignore)).sum(axis=(1, 2))
    canvas = view.canvas(int(sizes.argmax()) if sizes.any() else None, **TILE)
    outline = canvas.mask("Label", mask, dataset.labels[1:], filled=False)
    return canvas.viewer(case.name, view.image(scan), [outline])
