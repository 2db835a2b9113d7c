"""Scoring a new model on the patients that it has not seen."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.io.formats import read_scan
from fewscan.io.origin import Origin
from fewscan.io.scan import Scan
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.tasks.held_out import are_unseen, each_labelled
from fewscan.tasks.segment.model import SegmentationModel
from fewscan.tasks.segment.predict import write_mask
from fewscan.tasks.segment.scores import DEFAULT_TOLERANCE, Pair, Reading, ScanScores, score_pairs
from fewscan.tasks.segment.setup import Setup
from fewscan.tasks.segment.summary import score_sections, score_table, verdict
from fewscan.tasks.training_report import Scored


def gather(model: SegmentationModel, setup: Setup, cases: Sequence[Case], work: Path) -> list[Pair]:
    """Predict the labelled ones among `cases` into `work`, just as `predict` would."""
    dataset, pairs = setup.dataset, []
    for case in each_labelled(dataset, cases):
        scan = read_scan(case.origin, dataset.spacing)
        found = model.segment(scan, case.origin)
        mask = Origin(work / write_mask(model, case.name, scan, found, False, work).mask)
        pairs.append(Pair(case, mask, dataset.masks[case.name], case.origin))
    return pairs


def summarise(setup: Setup, pairs: Sequence[Pair], *, leads: bool) -> Scored | None:
    if not pairs:
        return None
    evaluation = score_pairs(
        pairs, Reading(setup.dataset.spacing, setup.dataset.legend), DEFAULT_TOLERANCE
    )
    metrics = evaluation.metrics()

    def doubt(scan: Scan, scores: ScanScores) -> np.ndarray | None:
        if not are_unseen(evaluation.cases, setup.dataset.split):
            return None
        return setup.model.segment(scan, scores.pair.scan, uncertainty=True).maps[0]

    draws = evaluation.draws()
    return Scored(
        evaluation.cases,
        verdict(metrics["scores"]),
        metrics,
        score_sections(evaluation, metrics, doubt) if leads else [],
        score_table(evaluation, metrics["scores"]),
        {"dice": float(np.nan_to_num(draws.value))},
        "mean Dice",
        draws,
    )


def describe(plan: SegmentationPlan) -> str:
    """For the methods paragraph."""
    settings = plan.preprocessing
    steps = " x ".join(f"{step:g}" for step in settings.spacing if step)
    return (
        f"A {settings.layout.upper()} U-Net learnt from crops of "
        f"{' x '.join(map(str, plan.sampling.crop))} voxels"
        f"{f', resampled to {steps} {settings.unit}' * bool(steps)}."
    )
