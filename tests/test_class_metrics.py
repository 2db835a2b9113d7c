"""Worked examples from the papers, scikit-learn's values, and coverage by simulation."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit, logit, ndtr
from sklearn import metrics as sklearn

from fewscan.metrics import classes
from fewscan.metrics.calibration import calibration_error
from fewscan.metrics.intervals import auc_by_patient, share_by_patient
from fewscan.metrics.resampling import Draws

STAGES = np.array([[29, 1, 0], [0, 39, 0], [0, 1, 35]])


@pytest.mark.parametrize(
    ("right", "scans", "low", "high"),
    [
        (103, 120, 0.78481, 0.90963),
        (87, 95, 0.84255, 0.95671),
        (16, 25, 0.44518, 0.79752),
        (106, 120, 0.81367, 0.92922),
        (86, 95, 0.82967, 0.94936),
        (20, 25, 0.60869, 0.91139),
        (103, 105, 0.93319, 0.99476),
        (79, 103, 0.67666, 0.83812),
    ],
)
def test_wilson_intervals_reproduce_the_papers(right, scans, low, high):
    estimate = share_by_patient(np.arange(scans) < right, np.arange(scans))
    assert (estimate.low, estimate.high) == pytest.approx((low, high), abs=6e-6)


def test_copies_of_a_patients_scan_do_not_narrow_a_proportions_interval():
    for right in (14, 20):
        once = share_by_patient(np.arange(20) < right, np.arange(20))
        thrice = share_by_patient(np.repeat(np.arange(20) < right, 3), np.repeat(np.arange(20), 3))
        assert 0 <= once.low - thrice.low < 0.02
    assert 0 <= thrice.high - once.high < 0.02


def test_the_worked_examples():
    assert classes.f1_scores(STAGES) == pytest.approx([0.983051, 0.975, 0.985915], abs=1e-6)
    scores = (classes.macro_f1, classes.kappa, classes.quadratic_kappa)
    assert [score(STAGES) for score in scores] == pytest.approx(
        [0.981322, 0.971217, 0.984534], abs=1e-6
    )
    assert classes.g_mean(np.array([[16, 9], [8, 87]])) == pytest.approx(0.76558, abs=1e-5)
    grades = classes.confusion(
        np.array([0, 1, 2, 3, 4, 2]), np.array([0, 2, 2, 3, 3, 0]), 5, np.ones(6)
    )
    assert classes.quadratic_kappa(grades) == pytest.approx(0.7)
    assert classes.auc(np.array([0.1, 0.4, 0.4, 0.8]), np.arange(4) > 1, np.ones(4)) == 0.875
    directions, predicted, truth = np.array([[0.3, 0.2, -0.3, 0.2], [1, 2, 2, 1], [2, 2, 1, 0]])
    assert classes.direction_matches(directions, predicted, truth).mean() == 0.75


@pytest.mark.parametrize("seed", range(5))
def test_weighted_scores_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    truth, weights = rng.integers(4, size=60), rng.integers(1, 4, size=60)
    predicted = (truth + rng.integers(-1, 2, size=60)).clip(0, 3)
    matrix = classes.confusion(truth, predicted, 4, weights)
    pairs = {
        classes.balanced_accuracy: sklearn.balanced_accuracy_score,
        classes.macro_f1: partial(sklearn.f1_score, average="macro"),
        classes.kappa: sklearn.cohen_kappa_score,
        classes.quadratic_kappa: partial(sklearn.cohen_kappa_score, weights="quadratic"),
        classes.mean_absolute_error: sklearn.mean_absolute_error,
    }
    for ours, theirs in pairs.items():
        assert ours(matrix) == pytest.approx(theirs(truth, predicted, sample_weight=weights))
    scores, positive = predicted + rng.integers(3, size=60), truth > 1
    expected = sklearn.roc_auc_score(positive, scores, sample_weight=weights)
    assert classes.auc(scores, positive, weights) == pytest.approx(expected)
    curve = sklearn.roc_curve(positive, scores, drop_intermediate=False)[:2]
    assert np.allclose(classes.roc_curve(scores, positive), curve)


def test_delongs_variance_equals_its_definition_over_pairs():
    rng = np.random.default_rng(0)
    positive = np.arange(40) < 15
    scores = np.round(rng.normal(positive * 1.0), 1)
    wins = (np.sign(scores[positive, None] - scores[~positive]) + 1) / 2
    value, error = (
        wins.mean(),
        np.sqrt(wins.mean(1).var(ddof=1) / 15 + wins.mean(0).var(ddof=1) / 25),
    )
    expected = expit(
        logit(value) + np.array([-1.959964, 0, 1.959964]) * error / (value * (1 - value))
    )
    estimate = auc_by_patient(scores, positive, np.arange(40))
    assert (estimate.low, estimate.value, estimate.high) == pytest.approx(expected)


@pytest.mark.parametrize("scans", [1, 2])
def test_intervals_cover_the_truth_with_one_scan_a_patient_and_with_several(scans):
    rng, covered = np.random.default_rng(0), []
    patients = np.repeat(np.arange(60), scans)
    for _ in range(200):
        positive = (rng.random(60) < 0.4)[patients]
        scores = (
            positive + 0.8 * rng.normal(size=60)[patients] + 0.6 * rng.normal(size=len(patients))
        )
        area, accuracy = (
            auc_by_patient(scores, positive, patients),
            share_by_patient((scores > 0.5) == positive, patients),
        )
        covered.append(
            [area.low <= ndtr(0.5**0.5) <= area.high, accuracy.low <= ndtr(0.5) <= accuracy.high]
        )
    assert np.mean(covered, axis=0) == pytest.approx([0.95, 0.95], abs=0.04)


def test_a_faultless_score_gets_no_interval_of_zero_width():
    positive = np.arange(20) < 10
    assert auc_by_patient(1.0 * positive, positive, np.arange(20)).low is None
    assert (
        Draws.of(partial(classes.auc, 1.0 * positive, positive), np.arange(20)).estimate().low
        is None
    )


def test_calibration_error_weighs_each_bin_by_its_scans():
    probabilities = np.array([[0.95, 0.05]] * 3 + [[0.65, 0.35]])
    expected = 3 / 4 * 0.05 + 1 / 4 * 0.65
    assert calibration_error(probabilities, np.array([0, 0, 0, 1])) == pytest.approx(expected)
