"""Scoring a new model on the patients that it has not seen."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.io.scan import Scan
from fewscan.metrics import classes as metrics
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.tasks.classify.alignment import align
from fewscan.tasks.classify.decisions import finding
from fewscan.tasks.classify.model import ClassificationModel
from fewscan.tasks.classify.pictures import case_sections
from fewscan.tasks.classify.predictions import Column, Predicted
from fewscan.tasks.classify.scores import Outcomes, all_scores, lead_draws
from fewscan.tasks.classify.setup import Setup
from fewscan.tasks.classify.summary import brief_table, score_sections, verdict
from fewscan.tasks.held_out import are_unseen, each_labelled
from fewscan.tasks.training_report import Scored

Rows = list[tuple[Case, dict[str, Any]]]


def gather(model: ClassificationModel, setup: Setup, cases: Sequence[Case], work: Path) -> Rows:
    """Predict the labelled ones among `cases`, from their files, just as `predict` would."""
    dataset = setup.dataset
    return [
        (case, model.row(model.frame(dataset.read(case), dataset.files[case.name])))
        for case in each_labelled(dataset, cases)
    ]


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


def summarise(setup: Setup, rows: Rows, *, leads: bool) -> Scored | None:
    if not rows:
        return None
    outcomes, cases, split = _outcomes(setup, rows), list(dict(rows)), setup.dataset.split
    scores = all_scores(outcomes)
    sections = score_sections(outcomes, scores) if leads else []
    is_unseen = are_unseen(cases, split)
    sections += case_sections(outcomes, partial(_look, setup, is_unseen)) if leads else []
    usual = "qwk" if outcomes[0].graded else "auc"
    draws, lead = lead_draws(outcomes, cases, usual), setup.method.selects_by or usual
    chances = [
        o.probabilities[np.arange(len(o.cases)), o.truth]
        for o in outcomes
        if o.probabilities is not None
    ]
    likelihood = np.mean([np.log(np.nan_to_num(each).clip(1e-12)).mean() for each in chances])
    merit = lead_draws(outcomes, cases, lead).value
    ranks = ({} if np.isnan(merit) else {lead: merit}) | {"log-likelihood": float(likelihood)}
    name = {"qwk": "quadratic kappa", "auc": "AUC"}[usual]
    name = f"mean {name}" if len(outcomes) > 1 else name
    table = brief_table(scores["scores"])
    return Scored(cases, verdict(scores["scores"]), scores, sections, table, ranks, name, draws)


def describe(plan: ClassificationPlan) -> str:
    """For the methods paragraph."""
    framing, network = plan.preprocessing, plan.network
    slices = f" x {framing.slices} slices" * (framing.slices > 1)
    scale = f" at {framing.pixel:g} {framing.unit}" if framing.pixel else ""
    blend = ", and blended with a ridge regression on a second, frozen network's features"
    return (
        f"Scans were resampled to {framing.size[0]} x {framing.size[1]} pixels{slices}{scale}. "
        f"{'A head on a frozen network' if network.frozen else 'The whole network'} was trained"
        f"{blend * bool(network.probe)}."
    )


def _look(setup: Setup, is_unseen: bool, case: Case, target: str) -> tuple[Scan, np.ndarray | None]:
    """Of several series, the one that counts most."""
    model, scans = setup.model, setup.dataset.read(case)
    if not is_unseen:
        return scans[0], None
    framed = model.frame(scans, setup.dataset.files[case.name])
    maps = model.salient(framed, list(model.classes).index(target))
    series = int(maps.max(axis=(1, 2, 3)).argmax())
    return scans[series], framed.placements[series].leave(maps[series])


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
                tuple(row[key] for end in ("low", "high") if (key := f"{name}_{end}") in row),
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
