"""The part of classes and grades in `check`."""

import math
from pathlib import Path
from typing import TYPE_CHECKING

from fewscan.cohort.cases import Case
from fewscan.planning.classification import DEFAULT_PROBE, SMALLEST_PROBED, plan_classification
from fewscan.planning.classification_settings import ClassificationPlan as Plan
from fewscan.planning.draft import Decision, Decisions, Draft
from fewscan.planning.settings import EFFORTS
from fewscan.tasks.classify.dataset import Dataset
from fewscan.tasks.request import Request

if TYPE_CHECKING:
    from fewscan.report.viewer import Viewer

OPTIONS = ("target", "series", "positive", "sensitivity", "order")
SHOWN = ("series", "layout", "size", "slices", "pixel", "normalisation", "mirror", "probe")
_STANDARD_MINUTES = 15  # what the standard effort may take on two cores
_TRAINED_A_SECOND, _PROBED_A_SECOND = 3.6e6, 1.2e6  # pixels, on two cores


def draft(
    request: Request, dataset: Dataset, effort: str, fixed: Decisions, *, speed: float = 1.0
) -> Draft:
    folder = Path(request.weights) if request.weights not in (None, "none") else None
    if folder and not (folder / DEFAULT_PROBE).is_dir():
        reason = f"The folder of --weights has no subfolder {DEFAULT_PROBE}."
        fixed = {"network.probe": Decision(None, reason)} | fixed
    work = EFFORTS[effort]
    if request.minutes and not request.effort:
        # The clock limits only the steps, so the frozen features must be planned to fit.
        work = min(speed * request.minutes / _STANDARD_MINUTES, EFFORTS["thorough"])
    exams = [dataset.exams[case] for case in dataset.split.final_train]
    return plan_classification(exams, dataset.targets, dataset.series, work, fixed)


def seconds(plan: Plan, dataset: Dataset) -> float:
    framing, sampling = plan.preprocessing, plan.sampling
    views = framing.series_count * max(1, framing.slices // (3 if framing.layout == "2.5d" else 1))
    trained = plan.schedule.steps * sampling.batch * views * math.prod(framing.size)
    labelled = sum(map(dataset.is_labelled, dataset.exams))
    exams = labelled + min(len(dataset.exams) - labelled, sampling.most_unlabelled or 0)
    probed = exams * views * max(math.prod(framing.size), SMALLEST_PROBED**2)
    return trained / _TRAINED_A_SECOND + probed * bool(plan.network.probe) / _PROBED_A_SECOND


def tile(dataset: Dataset, case: Case) -> "Viewer":
    from fewscan.tasks.views import TILE, View

    scan, classes = dataset.read(case)[0], dataset.labels.by_scan.get(case.name, {})
    view, what = View.of(scan.grid), ", ".join(f"{t} {name}" for t, name in classes.items())
    return view.canvas(**TILE).viewer(f"{case.name}: {what or 'unlabelled'}", view.image(scan), [])
