"""From probabilities to a grade."""

import numpy as np
import pytest
from sklearn.metrics import cohen_kappa_score

from fewscan.planning.classification_settings import Inference, Target
from fewscan.tasks.classify.decisions import (
    Calibration,
    WorkingPoint,
    central_grade,
    describe,
    fit_spread,
)

TARGET = Target(name="g", classes=tuple("01234"), graded=True)


def row(probabilities, decision="spread", point=None, **calibration):
    rule = Inference(decision=decision)
    return describe(
        TARGET, np.array(probabilities), None, rule, (), point, Calibration(**calibration)
    )


def noisy_reader(rng, scans, noise):
    """True grades, and the exact posterior of a reader who sees each with Gaussian noise."""
    shares = np.array([0.3, 0.3, 0.2, 0.15, 0.05])
    truth = rng.choice(5, scans, p=shares)
    seen = truth + rng.normal(0, noise, scans)
    chances = shares * np.exp(-0.5 * ((seen[:, None] - np.arange(5)) / noise) ** 2)
    return chances / chances.sum(axis=1, keepdims=True), truth


def test_a_worked_score():
    chances = [0.4, 0.0, 0.4, 0.2, 0.0]  # the median is 1.75, and the mean 1.4
    assert central_grade(np.array(chances)) == pytest.approx(1.575)
    found = row(chances, offset=-0.5, stretch=2.0)
    assert (found["g"], found["g_score"]) == ("3", pytest.approx(2.65))
    assert found["g_direction"] == pytest.approx(-0.35)


def test_spreading_raises_a_doubtful_readers_kappa_on_new_scans():
    rng = np.random.default_rng(0)
    offset, stretch = fit_spread(*noisy_reader(rng, 200, 1.4))
    chances, truth = noisy_reader(rng, 2000, 1.4)
    spread, median = (
        [int(row(each, decision, offset=offset, stretch=stretch)["g"]) for each in chances]
        for decision in ("spread", "median")
    )
    kappas = [cohen_kappa_score(truth, each, weights="quadratic") for each in (spread, median)]
    assert kappas[0] > kappas[1] + 0.015
    assert np.std(spread) == pytest.approx(truth.std(), rel=0.1)


def test_a_sure_reader_and_a_lone_scan_change_nothing():
    chances, truth = noisy_reader(np.random.default_rng(0), 200, 0.05)
    assert fit_spread(chances, truth) == pytest.approx((0, 1), abs=1e-3)
    assert fit_spread(chances[:1], 4 - truth[:1]) == fit_spread(chances[:0], truth[:0]) == (0, 1)


@pytest.mark.parametrize("seed", range(5))
def test_a_stretched_grade_stays_on_the_scale_and_on_the_thresholds_side(seed):
    rng = np.random.default_rng(seed)
    for chances in rng.dirichlet(np.full(5, 0.3), 100):
        point = WorkingPoint(positive=rng.integers(1, 5), threshold=rng.random())
        found = row(chances, point=point, offset=rng.uniform(-2, 1), stretch=1.6)
        is_finding = chances[point.positive :].sum() >= point.threshold
        assert (int(found["g"]) >= point.positive) == is_finding
        assert abs(found["g_score"] - int(found["g"])) <= 0.5
