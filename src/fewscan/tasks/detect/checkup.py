"""Detection's part in `check`."""

import math
from typing import TYPE_CHECKING

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.errors import count
from fewscan.io.formats import read_scan
from fewscan.io.points import xyz_axes
from fewscan.planning.detection import plan_detection
from fewscan.planning.detection_settings import DetectionPlan as Plan
from fewscan.planning.draft import Decisions, Draft
from fewscan.tasks.detect.dataset import Dataset
from fewscan.tasks.request import Request

if TYPE_CHECKING:
    from fewscan.report.viewer import Viewer

OPTIONS = ("coordinates", "hit_radius", "sensitivity")
SHOWN = ("layout", "diameter", "spacing", "normalisation", "skip_background")
_PIXELS_A_SECOND = 2.2e6  # trained on, on two cores


def draft(request: Request, dataset: Dataset, effort: str, fixed: Decisions) -> Draft:
    return plan_detection(*dataset.for_planning(), effort, fixed)


def seconds(plan: Plan, dataset: Dataset) -> float:
    pixels = plan.schedule.steps * plan.sampling.batch * math.prod(plan.sampling.crop)
    return pixels / _PIXELS_A_SECOND


def tile(dataset: Dataset, case: Case) -> "Viewer":
    from fewscan.tasks.views import TILE, View

    scan, lesions = read_scan(case.origin, dataset.spacing), dataset.surveys[case].lesions
    view = View.of(scan.grid)
    places = view.places(lesions.places[:, xyz_axes(scan.grid)]) if lesions else np.zeros((0, 3))
    level = int(np.clip(round(places[0, 0]), 0, view.shape[0] - 1)) if lesions else None
    canvas = view.canvas(level, **TILE)
    marks = canvas.points({"Lesions": places})
    what = "unlabelled" if lesions is None else count(len(lesions), "lesion")
    return canvas.viewer(f"{case.name}: {what}", view.image(scan), marks)
