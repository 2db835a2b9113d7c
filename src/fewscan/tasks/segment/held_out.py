"""Scoring a new model on the patients that it has not seen, and reporting on the run."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fewscan.cohort.cases import Case
from fewscan.cohort.splits import FEWEST_TO_HOLD_OUT
from fewscan.errors import count
from fewscan.io.outputs import write_json
from fewscan.progress import log, progress_bar
from fewscan.report.figures import loss_curves
from fewscan.report.page import Cell, Picture, Section, Table, write_page
from fewscan.tasks.scored import whom
from fewscan.tasks.segment.dataset import Dataset
from fewscan.tasks.segment.model import SegmentationModel
from fewscan.tasks.segment.predict import predict_file
from fewscan.tasks.segment.scores import DEFAULT_TOLERANCE, Evaluation, Pair, Reading, score_pairs
from fewscan.tasks.segment.setup import Setup
from fewscan.tasks.segment.summary import score_sections, score_table, verdict
from fewscan.tasks.stages import RELEASE
from fewscan.training.loop import History


def score_cases(
    model: SegmentationModel, dataset: Dataset, cases: Sequence[Case], folder: Path
) -> Evaluation | None:
    """Predict and score the labelled ones among `cases`, just as `predict` and `evaluate` would."""
    labelled, pairs = dataset.with_masks(cases), []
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
    """metrics.json and report.html. The test's scores lead, or else the validation's."""
    leading = test or validation
    scores = leading.scores() if leading else []
    sections = score_sections(leading, scores) if leading else []
    if test:
        basis = f"The final model, scored once on the test split: {whom(test.cases)}."
    elif validation:
        basis = _validation_basis(setup, validation)
    else:
        basis = (
            f"Fewer than {FEWEST_TO_HOLD_OUT} patients are labelled, so none was held out. For a "
            "score, label more, or mark some as test in --cases. Until then, check masks by eye."
        )
    metrics = {"task": "segment", "split": "test" if test else "val" if validation else None}
    content: dict[str, Any] = metrics | {"basis": basis, "scores": scores}
    if test and validation:
        also, why = validation.scores(), _validation_basis(setup, validation)
        content["validation"] = {"basis": why, "scores": also}
        sections.append(Section("Validation", [why], score_table(validation, also)))
    headline = verdict(scores) if leading else "No score"
    write_json(folder / "metrics.json", content)
    sections += _run_sections(setup, history)
    write_page(folder / "report.html", "fewscan: segmentation model", headline, basis, sections)
    log.info("%s. %s", headline.rstrip("."), basis)


def _validation_basis(setup: Setup, validation: Evaluation) -> str:
    scans = whom(validation.cases)
    if not setup.dataset.split.drawn:
        return f"The final model, on the validation split, which it never saw: {scans}."
    return (
        f"The model at {RELEASE:.0%} of its training, on {scans}, drawn by seed and held out "
        "until then. The final model went on to learn from them too."
    )


def _run_sections(setup: Setup, history: History) -> list[Section]:
    dataset, saved = setup.dataset, setup.saved
    taught = dataset.with_masks(dataset.split.final_train)
    unlabelled = (len(dataset.split.final_train) - len(taught)) * setup.plan.sampling.use_unlabelled
    story = (
        f"Method {saved.method}, seed {saved.seed}: {history.step} steps in "
        f"{history.seconds / 60:.1f} minutes on {setup.hardware}, with "
        f"{count(len(taught), 'labelled scan')} and {unlabelled} unlabelled."
    )
    caption = "The loss on augmented training crops. It shows progress, not performance."
    rows = [
        [Cell(key), Cell(json.dumps(d.value)), Cell(d.reason)] for key, d in saved.settings.items()
    ]
    return [
        Section("Training", [story], pictures=[Picture(loss_curves(history.losses), caption)]),
        Section("Plan", table=Table(["Setting", "Value", "Why"], rows)),
    ]
