"""The planner for classes and grades."""

from pathlib import Path

import numpy as np
import pytest

from fewscan.cohort.appearance import sketches
from fewscan.cohort.cases import Case
from fewscan.cohort.fingerprint import measure_scan
from fewscan.io.scan import Grid, Scan
from fewscan.planning.classification import Exam, plan_classification
from fewscan.planning.classification_settings import ClassificationPlan, Target
from fewscan.planning.draft import Decision

KEYS = {"steps": "schedule.steps", "sharpness": "inference.sharpness"}


def plan_for(labelled=6, *, graded=(True,), values=(0, 255), **fixed):
    image = np.random.default_rng(0).uniform(*values, (1, 64, 64, 1)).round().astype("f")
    facts = measure_scan(Scan(image, Grid(image.shape[1:], np.eye(4))))
    sizes, drawn = np.array([facts.shape]), sketches(image[0].T)
    exams = [
        Exam(Case(f"{n}", Path()), (facts,), sizes, np.ones((1, 3)), False, drawn, classes)
        for n in range(labelled)
        for classes in [(n % 3,) * len(graded)]
    ]
    targets = [Target(name=f"t{n}", classes=tuple("012"), graded=g) for n, g in enumerate(graded)]
    fixed = {KEYS[name]: Decision(value, "") for name, value in fixed.items()}
    return plan_classification(exams, targets, (), 1.0, fixed).finish(ClassificationPlan)


@pytest.mark.parametrize(
    ("labelled", "steps", "strength"),
    [(6, 60, 0.3), (6, 300, 0.5), (300, 300, 0.5), (300, 9000, 1.0), (500, 300, 0.3)],
)
def test_appearance_varies_more_the_oftener_a_scan_is_seen(labelled, steps, strength):
    plan = plan_for(labelled, steps=steps)
    assert (plan.sampling.batch, plan.augmentation.intensity) == (16, strength)


def test_hounsfield_units_vary_little_however_long_the_run():
    assert plan_for(values=(-1000, 300), steps=9000).augmentation.intensity == 0.2


@pytest.mark.parametrize(
    ("graded", "decision"), [((False,), "likeliest"), ((True,), "spread"), ((True, True), "median")]
)
def test_the_decision_suits_the_targets(graded, decision):
    assert plan_for(graded=graded).inference.decision == decision


def test_a_given_sharpness_keeps_the_median():
    assert plan_for(sharpness=2.0).inference.decision == "median"
