"""Scoring a new detector on the patients that it has not seen, and reporting on the run."""

from collections.abc import Sequence
from pathlib import Path

from fewscan.cohort.cases import Case
from fewscan.io.formats import read_scan
from fewscan.progress import progress_bar
from fewscan.tasks.detect.model import DetectionModel
from fewscan.tasks.detect.scores import Judged, all_scores
from fewscan.tasks.detect.setup import Setup
from fewscan.tasks.detect.summary import score_sections, score_table, verdict
from fewscan.tasks.request import Request
from fewscan.tasks.training_report import Scored, run_sections, write_results
from fewscan.training.loop import History


def gather(model: DetectionModel, setup: Setup, cases: Sequence[Case], work: Path) -> list[Judged]:
    """Predict the labelled ones among `cases`, from their files, just as `predict` would."""
    dataset, judged = setup.dataset, []
    with progress_bar("Predicting held-out scans", len(dataset.labelled(cases))) as bar:
        for case in cases:
            if (lesions := dataset.surveys[case].lesions) is not None:
                scan = read_scan(case.path, dataset.spacing)
                found, radius = model.detect(scan, case.path), setup.model.description.hit_radius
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
    )


def write_training_report(
    folder: Path,
    request: Request,
    setup: Setup,
    history: History,
    unlabelled: int,
    validation: Sequence[Judged],
    test: Sequence[Judged],
    threshold: str,
) -> None:
    """`threshold` says how that was chosen."""
    split, is_trial = setup.dataset.split, request.trial_cache is not None
    scans = len(setup.dataset.labelled(split.final_train)), unlabelled
    write_results(
        folder,
        request,
        setup.saved,
        split,
        summarise(setup, validation, leads=not (test or is_trial)),
        summarise(setup, test, leads=True),
        run_sections(setup.saved, history, setup.model.hardware, scans, [threshold]),
        chosen=["the working threshold", *["the candidates' floor"] * bool(setup.method.floors)],
    )
