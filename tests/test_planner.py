import families
import numpy as np
import pytest

from fewscan import InputError
from fewscan.cohort.anatomy import LabelledScan, measure_structures
from fewscan.cohort.fingerprint import measure_scan
from fewscan.io.scan import Grid, Scan
from fewscan.methods import SEGMENTATION
from fewscan.planning.draft import Decision, check_overrides, explain
from fewscan.planning.segmentation import plan_segmentation
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.tasks.segment.phantoms import RING_SPACING, rings


def draft_for(make, spacing=(1, 1, 1), effort="standard", fixed=None):
    labelled = []
    for seed in range(8):
        image, mask = make(np.random.default_rng(seed))
        facts = measure_scan(Scan(image[None], Grid(image.shape, np.diag([*spacing, 1.0]))))
        in_world = facts.orientation.apply
        labelled.append(
            LabelledScan(facts, measure_structures(in_world(mask), in_world(image), facts, 0))
        )
    return plan_segmentation([scan.facts for scan in labelled], labelled, effort, fixed or {})


def plan_for(*arguments, **options):
    return draft_for(*arguments, **options).finish(SegmentationPlan)


def discs(*radii, size=600):
    def make(rng):
        mask = np.zeros((size, size, 1), np.uint8)
        for value, radius in enumerate(radii, start=1):
            mask[families.ball(mask.shape, (size / 2, size / 2, 0), radius)] = value
        return families.noisy(rng, mask + 5.0, 0.1), mask

    return make


@pytest.mark.parametrize(
    ("make", "spacing", "layout"),
    [
        (rings, RING_SPACING, "2d"),
        (rings, (1.5, 1.5, 4), "2.5d"),
        (families.organ, (1, 1, 1), "3d"),
        (families.vessels, (1, 1, 1), "2d"),
    ],
)
def test_the_layout_follows_the_slices(make, spacing, layout):
    assert plan_for(make, spacing).preprocessing.layout == layout


def test_the_slice_axis_is_the_thick_one():
    sagittal = plan_for(lambda rng: [a.transpose(2, 0, 1) for a in rings(rng)], (8, 1.5, 1.5))
    assert (sagittal.preprocessing.slice_axis, sagittal.preprocessing.spacing) == (
        2,
        (None, 1.5, 1.5),
    )


def test_a_big_organ_is_shrunk_to_fit_a_crop_unless_a_small_one_would_suffer():
    big, both = plan_for(discs(200)), plan_for(discs(200, 5))
    assert 400 <= big.preprocessing.spacing[1] * big.sampling.crop[0] <= 600
    assert both.preprocessing.spacing[1] <= 1.05
    assert both.sampling.crop[0] > big.sampling.crop[0]


def test_thin_vessels_keep_their_resolution_and_their_branches():
    plan = plan_for(families.vessels)
    assert plan.preprocessing.spacing[1] <= 1
    assert plan.inference.keep_largest == ()


def test_ct_gets_a_fixed_window_and_lesions_are_not_reduced_to_one():
    plan = plan_for(families.lesions)
    low, high = plan.preprocessing.window
    assert plan.preprocessing.normalisation == "window"
    assert -400 < low < -40
    assert 60 < high < 400
    assert plan.inference.keep_largest == ()


@pytest.mark.parametrize("change", [lambda x: x, lambda x: (x - x.mean()) / x.std()])
def test_mri_is_not_taken_for_ct_and_organs_keep_their_largest_part(change):
    def make(rng):
        image, mask = families.organ(rng)
        return change(image), mask

    plan = plan_for(make)
    assert plan.preprocessing.normalisation == "percentiles"
    assert (plan.inference.keep_largest, plan.inference.joined) == ((10, 20), True)


@pytest.mark.parametrize("labels", [(1, 2), (1,)], ids=["both labelled", "one labelled"])
def test_left_and_right_are_never_mirrored_or_turned_into_each_other(labels):
    def make(rng):
        image, mask = families.twins(rng)
        return image, mask * np.isin(mask, labels)

    draft = draft_for(make)
    plan = draft.finish(SegmentationPlan)
    assert (plan.augmentation.mirror, plan.augmentation.any_angle_share) == ((1,), 0)
    assert not any(2 in view for view in plan.inference.views)
    assert not plan.inference.joined
    assert "left-right" in draft.decisions["augmentation.mirror"].reason
    published = SEGMENTATION["mcnet+"].settings(plan, "paper")
    assert published["augmentation.mirror"].value == (1,)
    assert not published["augmentation.quarter_turns"].value


def test_unsided_labels_may_be_mirrored():
    assert plan_for(rings, RING_SPACING).augmentation.mirror == (1, 2)


def test_effort_sets_the_steps_and_every_setting_has_a_reason():
    drafts = [draft_for(rings, effort=effort) for effort in ("quick", "standard", "thorough")]
    quick, standard, thorough = (draft.finish(SegmentationPlan).schedule.steps for draft in drafts)
    assert 3 * quick < standard < thorough / 3
    assert all(
        d.reason for d in explain(drafts[0].finish(SegmentationPlan), drafts[0].decisions).values()
    )


def test_later_rules_build_on_an_override():
    fixed = check_overrides(
        {"layout": Decision("2.5d", "")}, SegmentationPlan, SEGMENTATION["auto"].Options
    )
    plan = plan_for(families.organ, fixed=fixed)
    assert len(plan.sampling.crop) == 2
    assert plan.network.encoder


def test_wrong_settings_are_all_named():
    given = {"stepz": Decision(5, ""), "schedule.rate": Decision(-1, "")}
    with pytest.raises(InputError, match=r"(?s)Did you mean 'steps'.*schedule.rate cannot be -1"):
        check_overrides(given, SegmentationPlan, SEGMENTATION["auto"].Options)


def test_the_papers_preset():
    planned = plan_for(rings, RING_SPACING)
    plan = plan_for(rings, RING_SPACING, fixed=SEGMENTATION["mcnet+"].settings(planned, "paper"))
    schedule = plan.schedule
    assert (schedule.steps, schedule.optimiser, schedule.rate, schedule.decay_power) == (
        30_000,
        "sgd",
        0.01,
        0,
    )
    assert (plan.sampling.batch, plan.sampling.crop, plan.preprocessing.resize) == (
        24,
        (256, 256),
        (256, 256),
    )
    assert plan.method == {"consistency_weight": 0.1, "ramp_stairs": 200}


def test_a_few_scans_with_one_small_lesion_each_do_not_rule_out_a_second():
    assert plan_for(discs(10)).inference.keep_largest == ()
    assert plan_for(discs(100)).inference.keep_largest == (1,)


def test_thick_structures_get_context_and_specks_get_coverage():
    thick, speck = plan_for(discs(45)), plan_for(discs(8, size=2000))
    assert 20 < 0.8 * 90 / thick.preprocessing.spacing[1] < 28
    assert 1.5 < speck.preprocessing.spacing[1] < 0.8 * 16 / 5
    assert (speck.sampling.look_alikes, plan_for(discs(100)).sampling.look_alikes) == (True, False)


def test_coarse_unlabelled_scans_do_not_blur_the_labelled_ones():
    image, mask = families.vessels(np.random.default_rng(0))
    fine, coarse = (
        measure_scan(Scan(image[None], Grid(image.shape, np.diag([s, s, 1, 1.0])))) for s in (1, 3)
    )
    structures = measure_structures(*map(fine.orientation.apply, (mask, image)), fine, 0)
    draft = plan_segmentation([fine, *[coarse] * 9], [LabelledScan(fine, structures)], "quick", {})
    assert draft.finish(SegmentationPlan).preprocessing.spacing[1] < 1.2


@pytest.mark.parametrize(
    ("radius", "fixed", "strength"),
    [
        (30, {}, 1.0),
        (2, {}, 0.6),
        (8, {}, 0.6),  # thick enough, but too small a part of the scan to be an organ
        (30, {"network.encoder": None}, 0.6),
        (30, {"network.pretrained": False}, 0.6),
        (30, {"preprocessing.normalisation": "window"}, 0.4),
    ],
)
def test_only_thick_organs_and_trained_encoders_get_strong_changes(radius, fixed, strength):
    fixed = {key: Decision(value, "") for key, value in fixed.items()}
    draft = draft_for(discs(radius, size=128), fixed=fixed)
    assert draft.decisions["augmentation.intensity"].value == strength


@pytest.mark.parametrize(
    ("make", "some"),
    [(discs(30, size=128), False), (families.vessels, True), (families.organ, True)],
)
def test_thin_structures_and_volumes_get_crops_that_are_not_resampled(make, some):
    assert (plan_for(make).augmentation.exact_share > 0) == some
