"""Scoring a new detector on the patients that it has not seen."""

from collections.abc import Sequence
from pathlib import Path

from fewscan.cohort.cases import Case
from fewscan.io.formats import read_scan
from fewscan.metrics.detection import RATES
from fewscan.metrics.resampling import Draws
from fewscan.planning.detection_settings import DetectionPlan
from fewscan.progress import progress_bar
from fewscan.tasks.detect.model import DetectionModel
from fewscan.tasks.detect.scores import Judged, all_scores, recall_draws
from fewscan.tasks.detect.setup import Setup
from fewscan.tasks.detect.summary import score_sections, score_table, verdict
from fewscan.tasks.training_report import Scored


def gather(model: DetectionModel, setup: Setup, cases: Sequence[Case], work: Path) -> list[Judged]:
    """Predict the labelled ones among `cases`, from their files, just as `predict` would."""
    dataset, judged = setup.dataset, []
    with progress_bar("Predicting held-out scans", len(dataset.labelled(cases))) as bar:
        for case in cases:
            if (lesions := dataset.surveys[case].lesions) is not None:
                scan = read_scan(case.origin, dataset.spacing)
                found, radius = model.detect(scan, case.origin), setup.model.description.hit_radius
                columns = found.columns["score"], found.columns["accepted"]
                judged.append(Judged.of(case, scan.grid, lesions, found.places, *columns, radius))
                bar.update()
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
