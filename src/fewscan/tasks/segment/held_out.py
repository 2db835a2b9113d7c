"""Scoring a new model on the patients that it has not seen, and reporting on the run."""

from collections.abc import Sequence
from pathlib import Path

from fewscan.cohort.cases import Case
from fewscan.progress import progress_bar
from fewscan.tasks.segment.dataset import Dataset
from fewscan.tasks.segment.model import SegmentationModel
from fewscan.tasks.segment.predict import predict_file
from fewscan.tasks.segment.scores import DEFAULT_TOLERANCE, Evaluation, Pair, Reading, score_pairs
from fewscan.tasks.segment.setup import Setup
from fewscan.tasks.segment.summary import score_sections, score_table, verdict
from fewscan.tasks.training_report import Scored, run_sections, write_results
from fewscan.training.loop import History


def score_cases(
    model: SegmentationModel, dataset: Dataset, cases: Sequence[Case], folder: Path
) -> Evaluation | None:
    """Predict and score the labelled ones among `cases`, just as `predict` and `evaluate` would."""
    labelled, pairs = dataset.labelled(cases), []
    with progress_bar("Predicting held-out scans", len(labelled)) as bar:
        for case in labelled:
            mask = predict_file(model, case.name, case.path, folder, dataset.spacing).mask
            pairs.append(Pair(case, folder / mask, dataset.masks[case.name], case.path))
            bar.update()
    return score_pairs(pairs, Reading(dataset.spacing), DEFAULT_TOLERANCE) if pairs else None


def write_training_report(
    folder: Path,
    setup: Setup,
    history: History,
    validation: Evaluation | None,
    test: Evaluation | None,
) -> None:
    dataset, split = setup.dataset, setup.dataset.split
    taught = len(dataset.labelled(split.final_train))
    scans = taught, (len(split.final_train) - taught) * setup.plan.sampling.use_unlabelled
    closing = run_sections(setup.saved, history, setup.hardware, scans)
    parts = _scored(validation, leads=not test), _scored(test, leads=True)
    write_results(folder, setup.saved, split, *parts, closing)


def _scored(evaluation: Evaluation | None, *, leads: bool) -> Scored | None:
    if evaluation is None:
        return None
    scores = evaluation.scores()
    return Scored(
        evaluation.cases,
        verdict(scores),
        {"scores": scores},
        score_sections(evaluation, scores) if leads else [],
        score_table(evaluation, scores),
        {"dice": scores[0]["value"] if scores else 0.0},
    )
