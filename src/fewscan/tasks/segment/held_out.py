"""Scoring a new model on the patients that it has not seen, and reporting on the run."""

from collections.abc import Sequence
from pathlib import Path

from fewscan.cohort.cases import Case
from fewscan.progress import progress_bar
from fewscan.tasks.request import Request
from fewscan.tasks.segment.model import SegmentationModel
from fewscan.tasks.segment.predict import predict_file
from fewscan.tasks.segment.scores import DEFAULT_TOLERANCE, Pair, Reading, score_pairs
from fewscan.tasks.segment.setup import Setup
from fewscan.tasks.segment.summary import score_sections, score_table, verdict
from fewscan.tasks.training_report import Scored, run_sections, write_results
from fewscan.training.loop import History


def gather(model: SegmentationModel, setup: Setup, cases: Sequence[Case], work: Path) -> list[Pair]:
    """Predict the labelled ones among `cases` into `work`, just as `predict` would."""
    dataset, pairs = setup.dataset, []
    with progress_bar("Predicting held-out scans", len(dataset.labelled(cases))) as bar:
        for case in dataset.labelled(cases):
            mask = predict_file(model, case.name, case.path, work, dataset.spacing).mask
            pairs.append(Pair(case, work / mask, dataset.masks[case.name], case.path))
            bar.update()
    return pairs


def summarise(setup: Setup, pairs: Sequence[Pair], *, leads: bool) -> Scored | None:
    if not pairs:
        return None
    evaluation = score_pairs(pairs, Reading(setup.dataset.spacing), DEFAULT_TOLERANCE)
    scores = evaluation.scores()
    return Scored(
        evaluation.cases,
        verdict(scores),
        {"scores": scores},
        score_sections(evaluation, scores) if leads else [],
        score_table(evaluation, scores),
        {"dice": scores[0]["value"] if scores else 0.0},
    )


def write_training_report(
    folder: Path,
    request: Request,
    setup: Setup,
    history: History,
    validation: Sequence[Pair],
    test: Sequence[Pair],
) -> None:
    dataset, split = setup.dataset, setup.dataset.split
    taught = len(dataset.labelled(split.final_train))
    scans = taught, (len(split.final_train) - taught) * setup.plan.sampling.use_unlabelled
    closing = run_sections(setup.saved, history, setup.model.hardware, scans)
    parts = summarise(setup, validation, leads=not test), summarise(setup, test, leads=True)
    write_results(folder, request, setup.saved, split, *parts, closing)
