import numpy as np
import pytest
from families import smooth_noise
from scipy import ndimage

from fewscan.metrics.intervals import mean_by_patient
from fewscan.metrics.segmentation import agreement, agreements


@pytest.mark.parametrize("step", [1, 2])
def test_two_squares_offset_by_a_pixel(step):
    first, second = np.zeros((2, 8, 8, 1), dtype=bool)
    first[2:6, 2:6], second[2:6, 3:7] = True, True
    scores = agreement(first, second, (step, step, 7), tolerance=0)
    assert (scores.dice, scores.jaccard, scores.surface_dice) == (0.75, 0.6, 0.5)
    assert (scores.hd95, scores.hd95_pooled, scores.asd) == (step, step, step / 2)


@pytest.mark.parametrize("seed", range(5))
def test_distances_agree_with_a_distance_transform(seed):
    rng = np.random.default_rng(seed)
    spacing = rng.uniform(0.5, 5, 3)
    masks = [smooth_noise(rng, (20, 24, 9), 4) > 0.3 for _ in range(2)]
    a, b = (mask & ~ndimage.binary_erosion(mask) for mask in masks)
    there, back = (ndimage.distance_transform_edt(~q, spacing)[p] for p, q in ((a, b), (b, a)))
    scores = agreement(*masks, spacing, tolerance=2)
    assert scores.asd == pytest.approx(there.mean())
    assert scores.hd95 == pytest.approx(max(np.percentile(there, 95), np.percentile(back, 95)))
    assert scores.hd95_pooled == pytest.approx(np.percentile([*there, *back], 95))
    assert scores.surface_dice == pytest.approx(np.mean(np.r_[there, back] <= 2))


def test_a_missed_or_invented_structure_is_a_failure_and_a_shared_absence_is_no_score():
    empty, full = np.zeros((3, 4, 6), bool), np.ones((3, 4, 6), bool)
    for masks in ((empty, full), (full, empty)):
        scores = agreement(*masks, (1, 1, 2), tolerance=2)
        assert (scores.dice, scores.surface_dice, scores.hd95, scores.asd) == (0, 0, 13, 13)
    assert agreement(empty, empty, (1, 1, 2), tolerance=2) is None


def test_intervals_cover_the_mean_of_skewed_scores_with_several_scans_a_patient():
    rng, covered = np.random.default_rng(0), []
    for _ in range(400):
        patients = np.repeat(np.arange(20), rng.integers(1, 4, 20))
        values = rng.beta(9, 1, 20)[patients] * rng.uniform(0.96, 1, len(patients))
        estimate = mean_by_patient(values, patients.astype(str), most=1)
        covered.append(estimate.low <= 0.9 * 0.98 <= estimate.high)
    assert 0.93 <= np.mean(covered) <= 0.985


def test_repeating_a_patients_scans_does_not_narrow_the_interval():
    values, patients = [0.7, 0.8, 0.85, 0.9, 0.95, 0.6], list("abcdef")
    once, often = mean_by_patient(values, patients), mean_by_patient(values * 9, patients * 9)
    assert (often.low, often.high, often.patients) == pytest.approx((once.low, once.high, 6))


def test_too_few_patients_or_equal_scores_get_no_interval():
    assert mean_by_patient([0.5, 0.7, 0.6] * 6, list("abcdefghi") * 2).low is None
    assert mean_by_patient([0.5, 0.7] * 5, list("abcdefghij")).low is not None
    assert mean_by_patient([1.0] * 12, list("abcdefghijkl"), most=1).low is None


@pytest.mark.parametrize("order", "CF")
def test_scoring_within_boxes_changes_nothing(order):
    truth, predicted = np.zeros((2, 30, 24, 6), np.uint8)
    truth[3:12, 4:9, 2], predicted[5:15, 2:9, 2] = 1, 1  # in one slice
    truth[18:, 12:, :4], predicted[15:27, 14:, 1:] = 7, 7
    truth[0, 0, 0] = 9
    truth, predicted, spacing = truth.copy(order), predicted.copy(order), (1, 2, 5)
    expected = {v: agreement(predicted == v, truth == v, spacing, tolerance=2) for v in (1, 7, 9)}
    assert agreements(predicted, truth, (1, 7, 8, 9), spacing, tolerance=2) == expected
