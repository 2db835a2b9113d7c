"""Scoring a new model on the patients that it has not seen, and reporting on the run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.metrics import classes as metrics
from fewscan.progress import progress_bar
from fewscan.tasks.classify.alignment import align
from fewscan.tasks.classify.decisions import finding
from fewscan.tasks.classify.model import ClassificationModel
from fewscan.tasks.classify.pictures import saliency_section
from fewscan.tasks.classify.predictions import Column, Predicted
from fewscan.tasks.classify.scores import Outcomes, all_scores
from fewscan.tasks.classify.setup import Setup
from fewscan.tasks.classify.summary import brief_table, score_sections, verdict
from fewscan.tasks.request import Request
from fewscan.tasks.training_report import Scored, run_sections, write_results
from fewscan.training.loop import History

Rows = list[tuple[Case, dict[str, Any]]]


def gather(model: ClassificationModel, setup: Setup, cases: Sequence[Case], work: Path) -> Rows:
    """Predict the labelled ones among `cases`, from their files, just as `predict` would."""
    dataset, rows = setup.dataset, []
    with progress_bar("Predicting held-out scans", len(dataset.labelled(cases))) as bar:
        for case in dataset.labelled(cases):
            rows.append(
                (case, model.row(model.frame(dataset.read(case), dataset.files[case.name])))
            )
            bar.update()
    return rows


def ranking(
    found: Sequence[np.ndarray], labels: Sequence[np.ndarray], metric: str | None
) -> tuple[float, float]:
    """The mean over targets of "auc" or else the accuracy, then of the log-likelihood."""
    merits = []
    for probabilities, answers in zip(found, labels, strict=True):
        probabilities, answers = (each[answers.any(axis=1)] for each in (probabilities, answers))
        if len(answers):
            ones, truth = np.ones(len(answers)), answers > 0
            areas = [metrics.auc(p, y, ones) for p, y in zip(probabilities.T, truth.T, strict=True)]
            right = np.mean(probabilities.argmax(axis=1) == answers.argmax(axis=1))
            lead = (
                np.nan_to_num(metrics.mean_defined(np.array(areas))) if metric == "auc" else right
            )
            merits.append((lead, np.log(probabilities[truth].clip(1e-12)).mean()))
    first, second = np.mean(merits or [(0, 0)], axis=0).tolist()
    return first, second


def write_training_report(
    folder: Path,
    request: Request,
    setup: Setup,
    history: History,
    unlabelled: int,
    validation: Rows,
    test: Rows,
) -> None:
    with_pictures = request.trial_cache is None
    dataset, description = setup.dataset, setup.model.description
    chosen = {
        "the blend": setup.plan.network.probe,
        "the best model": setup.plan.inference.checks,
        "the threshold": description.working_points,
    }
    scans = len(dataset.labelled(dataset.split.final_train)), unlabelled
    closing = run_sections(setup.saved, history, setup.model.hardware, scans, _remarks(setup))
    write_results(
        folder,
        request,
        setup.saved,
        dataset.split,
        summarise(setup, validation, leads=with_pictures and not test),
        summarise(setup, test, leads=True),
        closing,
        chosen=[name for name, used in chosen.items() if used],
    )


def summarise(setup: Setup, rows: Rows, *, leads: bool) -> Scored | None:
    if not rows:
        return None
    outcomes = _outcomes(setup, rows)
    scores = all_scores(outcomes)
    sections = score_sections(outcomes, scores)
    unseen = {*setup.dataset.split.validation, *setup.dataset.split.test}  # not so for pooled folds
    if leads and unseen >= dict(rows).keys():
        sections.append(saliency_section(setup.model, setup.dataset, outcomes))
    lead = setup.method.selects_by or ("qwk" if outcomes[0].graded else "auc")
    overall = [entry for entry in scores["scores"] if entry["class"] is None]
    values = [entry["value"] for entry in overall if entry["metric"] == lead]
    chances = [
        o.probabilities[np.arange(len(o.cases)), o.truth]
        for o in outcomes
        if o.probabilities is not None
    ]
    likelihood = np.mean([np.log(np.nan_to_num(each).clip(1e-12)).mean() for each in chances])
    ranks = ({lead: float(np.mean(values))} if values else {}) | {
        "log-likelihood": float(likelihood)
    }
    headline = verdict(scores["scores"])
    return Scored(
        list(dict(rows)), headline, scores, sections, brief_table(scores["scores"]), ranks
    )


def _outcomes(setup: Setup, rows: Rows) -> list[Outcomes]:
    labels, outcomes = setup.dataset.labels, []
    for target in setup.dataset.targets:
        name = target.name
        if not any(name in labels.by_scan[case.name] for case, _ in rows):
            continue
        by_scan: dict[str, Predicted | None] = {
            case.name: Predicted(
                row[name],
                {each: row.get(f"{name}_p_{each}", 0.0) for each in target.classes},
                row.get(f"{name}_direction"),
            )
            for case, row in rows
        }
        column = Column(name, target.graded, by_scan)
        aligned = align(column, list(dict(rows)), labels, None, Path(), known=target.classes)
        if name in setup.findings:
            positive = np.compress(finding(target, setup.findings[name]), target.classes)
            aligned = replace(aligned, finding=tuple(positive.tolist()))
        outcomes.append(aligned)
    return outcomes


def _remarks(setup: Setup) -> list[str]:
    description, remarks = setup.model.description, []
    for target, (tuned, probed) in zip(description.targets, description.blend, strict=True):
        if setup.plan.network.probe:
            remarks.append(
                f"For {target.name}, the fine-tuned network has the weight {tuned:g}, and the "
                f"frozen features {probed:g}."
            )
        if point := description.working_points.get(target.name):
            name = target.classes[point.positive] + " or above" * target.graded
            remarks.append(
                f"{target.name} is called {name} from a probability of {point.threshold:.3g}."
            )
    if copies := setup.dataset.copies:
        remarks.append(
            f"Identical scans: {'; '.join(copies[:50])}. Copies never lie on both sides of a "
            "split: where one was held out, the other's patient was not trained on."
        )
    return remarks
