"""Scoring a new detector on the patients that it has not seen."""

from collections.abc import Sequence
from pathlib import Path

from fewscan.cohort.cases import Case
from fewscan.io.formats import read_scan
from fewscan.metrics.detection import RATES
from fewscan.metrics.resampling import Draws
from fewscan.planning.detection_settings import DetectionPlan
from fewscan.tasks.detect.model import DetectionModel
from fewscan.tasks.detect.scores import Judged, all_scores, recall_draws
from fewscan.tasks.detect.setup import Setup
from fewscan.tasks.detect.summary import score_sections, score_table, verdict
from fewscan.tasks.held_out import each_labelled
from fewscan.tasks.training_report import Scored


def gather(model: DetectionModel, setup: Setup, cases: Sequence[Case], work: Path) -> list[Judged]:
    """Predict the labelled ones among `cases`, from their files, just as `predict` would."""
    dataset, radius, judged = setup.dataset, setup.model.description.hit_radius, []
    for case in each_labelled(dataset, cases):
        scan, lesions = read_scan(case.origin, dataset.spacing), dataset.surveys[case].lesions
        assert lesions is not None
        found = model.detect(scan, case.origin)
        columns = found.columns["score"], found.columns["accepted"]
        judged.append(Judged.of(case, scan.grid, lesions, found.places, *columns, radius))
    return judged


def summarise(setup: Setup, scans: Sequence[Judged], *, leads: bool) -> Scored | None:
    if not scans:
        return None
    metrics, radius = all_scores(scans), setup.model.description.hit_radius
    scores = metrics["scores"]
    ranks = {e["metric"]: e["value"] for e in scores if e["metric"] == "mean_recall"}
    return Scored(
        [scan.case for scan in scans],
        verdict(scores),
        metrics | {"hit_radius": radius},
        score_sections(scans, metrics, radius) if leads else [],
        score_table(scores),
        ranks or {"fewer false positives": -scores[0]["value"]},
        "mean recall",
        Draws.mean(recall_draws(scans, RATES)),
    )


def describe(plan: DetectionPlan) -> str:
    """For the methods paragraph."""
    settings = plan.preprocessing
    return (
        f"Lesions were typically {plan.detection.diameter:g} {settings.unit} across. A "
        f"{settings.layout.upper()} network ({plan.network.architecture}) learnt to mark them in "
        f"crops of {' x '.join(map(str, plan.sampling.crop))} pixels"
        f"{', and a second one to reject its false candidates' * plan.network.judge}."
    )
