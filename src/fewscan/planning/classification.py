"""The planner for classes and grades: a pure function from measurements and work to a plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fewscan.cohort.appearance import POSES
from fewscan.cohort.cases import Case
from fewscan.cohort.fingerprint import ScanFacts
from fewscan.planning.classification_settings import Target
from fewscan.planning.draft import Decision, Draft
from fewscan.planning.poses import is_usual, tells_classes
from fewscan.planning.scans import is_ct, plan_input, plan_landmarks
from fewscan.planning.settings import DEFAULT_ENCODER

DEFAULT_PROBE = "vit_small_patch14_dinov2.lvd142m"
SMALLEST_PROBED = 112
"""The probe enlarges smaller views to this side."""
MOST_PROBED = 3000
"""Labelled exams that the probe is fitted to; with more, fine-tuning wins anyway."""

# What two CPU cores afford at the standard effort.
_TRAINED_PIXELS = 2e9
_PROBED_PIXELS = 4e8
_PIXELS_A_STEP = 16 * 224**2
_PIXELS_AN_EXAM = 4e5
_SIDES = (48, 192, 448)  # the least; the least that a larger scan shrinks to; the most
_MOST_SLICES = 48
_MOST_PASSES, _MOST_SEEN = 50, 60_000  # over the training scans, and exams in all
_FEWEST_COUNTED = 300  # exams; learning takes steps, however few the scans
_PASSES_TO_MEMORISE = 30


@dataclass(frozen=True, eq=False)
class Exam:
    """What the planner knows of one exam. Tuples have an entry for each series."""

    case: Case
    facts: tuple[ScanFacts, ...]
    shapes: np.ndarray
    """(series, 3), as (slice, row, column); without dark margins if `round_field`."""
    spacings: np.ndarray
    round_field: bool
    sketches: np.ndarray
    """(poses, features)."""
    classes: tuple[int | None, ...] = ()
    """For each target, the index of its class. Empty or None where it has no label."""


def plan_classification(
    exams: Sequence[Exam],
    targets: Sequence[Target],
    series: tuple[str, ...],
    work: float,
    fixed: Mapping[str, Decision],
) -> Draft:
    """Derive every setting that is not `fixed`. Test scans must not be among the `exams`.

    `work` is a multiple of the standard effort.
    """
    draft = Draft(fixed)
    scans = [facts for exam in exams for facts in exam.facts]
    plan_input(draft, scans)
    draft.decide("preprocessing.series", series, "As the files are named.")
    _plan_normalisation(draft, exams, scans)
    views, side = _plan_frame(draft, exams, scans[0], work)
    _plan_poses(draft, exams, targets)
    _plan_network(draft, exams, views * max(side, SMALLEST_PROBED) ** 2, work)
    seen = _plan_schedule(draft, len(exams), views * side**2, work)
    _plan_intensity(draft, seen, sum(bool(exam.classes) for exam in exams), is_ct(scans))
    graded = all(target.graded for target in targets)
    reason = "Rare classes are shown more often than they occur, so that they are learnt."
    draft.decide("sampling.balance", 0.25 if graded else 0.5, reason)
    _plan_decision(draft, graded, len(targets))
    return draft


def _plan_decision(draft: Draft, graded: bool, targets: int) -> None:
    if not graded:
        decision, reason = "likeliest", "Classes have no order."
    elif "inference.sharpness" in draft.decisions:
        decision, reason = "median", "A sharpness was given, and only the median has one."
    elif targets == 1:
        decision, reason = "spread", "Grades agree best when they spread as the true ones do."
    else:
        decision, reason = "median", "With several targets, all should be right at once."
    draft.decide("inference.decision", decision, reason)
    draft.decide("inference.sharpness", 2.0 if targets > 1 else 1.0, reason)


def _plan_normalisation(draft: Draft, exams: Sequence[Exam], scans: Sequence[ScanFacts]) -> None:
    """Never Nyúl's unasked: matching each scan's top percentiles hides a small bright lesion."""
    if all(is_ct(series) for series in zip(*(exam.facts for exam in exams), strict=True)):
        proposal, reason = "ct", "The values look like Hounsfield units, which are absolute."
    else:
        proposal, reason = "percentiles", "Values have no fixed scale, so each scan gets its own."
    if draft.decide("preprocessing.normalisation", proposal, reason) == "nyul":
        channels = max(scan.channels for scan in scans)
        measured = [
            [row for facts in exam.facts for row in facts.landmarks * (channels // facts.channels)]
            for exam in exams
        ]
        plan_landmarks(draft, measured)


def _plan_frame(
    draft: Draft, exams: Sequence[Exam], first: ScanFacts, work: float
) -> tuple[int, float]:
    """Returns the views of an exam, and the mean side of each."""
    shapes = np.concatenate([exam.shapes for exam in exams])
    spacings = np.concatenate([exam.spacings for exam in exams])
    field = np.percentile(shapes * spacings, 95, axis=0, method="lower")
    native, flat = field / np.median(spacings, axis=0), shapes[:, 0].max() == 1
    channels = draft.decisions["preprocessing.channels"].value
    layout, reason = "2.5d", "A pretrained 2D encoder sees three slices at a time, as colours."
    if flat or channels > 1:
        layout, reason = "2d", "The scans are single images, or have several channels."
    layout = draft.decide("preprocessing.layout", layout, reason)
    together = 3 if layout == "2.5d" else 1
    most = _MOST_SLICES * together / 3 / math.sqrt(len(exams[0].facts))
    depths = shapes[:, 0] * spacings[:, 0]
    # Among stacks of very different depths, most would be little but padding.
    keeps_depth = first.unit == "mm" and not flat and np.median(depths) > 0.6 * field[0]
    wanted = native[0] if keeps_depth else 1.25 * np.median(shapes[:, 0])
    slices = together * (1 if flat else math.ceil(np.clip(wanted, 2, most) / together - 0.01))
    slices = draft.decide("preprocessing.slices", slices, "Covers the scans, within the budget.")
    views = len(exams[0].facts) * max(1, slices // together)

    own = math.sqrt(native[1] * native[2])
    side = min(own, max(own / 2, _SIDES[1]), _SIDES[2], math.sqrt(_PIXELS_AN_EXAM / views))
    side = max(side * min(1, work**0.2), min(own, 96), _SIDES[0])
    proportions = field[1:] / math.sqrt(field[1] * field[2])
    size = tuple(max(32, 16 * round(side * each / 16)) for each in proportions)
    reason = f"Scans are about {native[1]:.0f} x {native[2]:.0f} pixels; large ones are halved."
    size = draft.decide("preprocessing.size", size, reason)

    is_round = np.mean([exam.round_field for exam in exams]) > 0.9
    draft.decide("preprocessing.trim", bool(is_round), "Only around a camera's round field.")
    are_crops = (
        not is_round and native[1:].max() <= _SIDES[1] and np.ptp(shapes[:, 1:], axis=0).any()
    )
    if first.unit == "mm" or are_crops:
        pixel, gap = (field[1:] / size).max(), field[0] / slices
        reason = "Size may tell classes apart, so every scan gets the same scale."
        draft.decide("preprocessing.pixel", float(f"{pixel:.4g}"), reason)
        if keeps_depth and layout != "stack":
            draft.decide("preprocessing.gap", float(f"{gap:.4g}"), reason)
    return views, math.sqrt(math.prod(size))


def _plan_poses(draft: Draft, exams: Sequence[Exam], targets: Sequence[Target]) -> None:
    telling = {
        pose
        for index, target in enumerate(targets)
        if len(known := [e for e in exams if e.classes and e.classes[index] is not None]) > 3
        for pose in range(1, len(POSES))
        if tells_classes(
            np.array([exam.sketches for exam in known]),
            np.eye(len(target.classes))[np.array([exam.classes[index] for exam in known])],
            [exam.case.group for exam in known],
            pose,
        )
    }
    sketches = np.array([exam.sketches for exam in exams])
    free = {p for p in range(1, len(POSES)) if POSES[p] == "mirrored" or is_usual(sketches, p)}
    free -= telling
    reason = "Only poses that occur among the scans, and do not tell the classes apart."
    reason += "".join(f" A scan's class may change if {POSES[pose]}." for pose in sorted(telling))
    axes = tuple(pose - 1 for pose in sorted(free) if POSES[pose] != "turned")
    mirror = draft.decide("augmentation.mirror", axes, reason)
    draft.decide("augmentation.any_angle_share", float(free >= {2, 3, 4}), reason)
    draft.decide("inference.mirrored", 2 in mirror, "Only a mirror that was seen in training.")
    reason = "Few labelled scans must stand for many poses."
    draft.decide_all(reason, "augmentation", rotation=30.0 if 1 in mirror else 12.0, shift=0.05)
    sized = "preprocessing.pixel" in draft.decisions
    reason = "Physical size is information, so it barely changes." if sized else reason
    draft.decide_all(reason, "augmentation", scale=1.05 if sized else 1.15, stretch=1.04)


def _plan_intensity(draft: Draft, seen: int, labelled: int, ct: bool) -> None:
    """Strong changes keep a long run from learning its scans by heart, but slow a short one."""
    passes = seen / max(labelled, _FEWEST_COUNTED)
    strength = round(float(np.clip(passes / _PASSES_TO_MEMORISE, 0.3, 1.0)), 1)
    reason = "Contrast, shading and noise vary more, the more often a labelled scan is seen."
    if ct:
        strength, reason = 0.2, "Hounsfield units vary little."
    draft.decide("augmentation.intensity", strength, reason)


def _plan_network(draft: Draft, exams: Sequence[Exam], probed_pixels: float, work: float) -> None:
    reason = "A pretrained encoder needs far fewer labels and steps."
    encoder = draft.decide("network.encoder", DEFAULT_ENCODER, reason)
    pretrained = draft.decide("network.pretrained", True, reason)
    draft.decide("network.deepest", 16, "The last layers cost most, and suit scans least.")
    draft.decide("network.pooling", "mean-max", "A finding may be spread out, or in one spot.")
    draft.decide("network.dropout", 0.2, "Few labels are soon learnt by heart.")
    labelled = min(sum(bool(exam.classes) for exam in exams), MOST_PROBED)
    spare = int(work * _PROBED_PIXELS / probed_pixels) - labelled
    probe, reason = DEFAULT_PROBE, "Frozen features win with the fewest labels, and blend well."
    if not (encoder and pretrained):
        probe, reason = "", "No pretrained weights are used."
    elif spare < 0:
        probe, reason = "", "Frozen features of this many scans would cost too much."
    is_probed = bool(draft.decide("network.probe", probe or None, reason))
    draft.decide("network.spots", is_probed, "The probe's encoder overlooks a few faint specks.")
    most = spare if is_probed else int(8000 * work)
    reason = "As many as can be labelled between the rounds within the budget."
    draft.decide("sampling.most_unlabelled", max(most, 100), reason)
    draft.decide("sampling.use_unlabelled", True, "Any scan without a label is unlabelled data.")


def _plan_schedule(draft: Draft, exams: int, pixels: float, work: float) -> int:
    """Returns how many exams the run will see."""
    batch = 2 * int(np.clip(round(_PIXELS_A_STEP / pixels / 2), 4, 8))
    batch = draft.decide("sampling.batch", batch, "Smaller for large scans, to get more steps.")
    most = min(_TRAINED_PIXELS / pixels, _MOST_PASSES * max(exams, _FEWEST_COUNTED), _MOST_SEEN)
    steps = max(60, int(round(work * most / batch, -1)))
    steps = draft.decide("schedule.steps", steps, "What the effort affords.")
    reason = "Suits short runs: a brief warm-up, then a linear fall."
    draft.decide_all(
        reason, "schedule", optimiser="muon", rate=2e-3, weight_decay=0.05, warmup=0.06
    )
    draft.decide("schedule.averaging", 0.99, "Averaged weights give steadier pseudo-labels.")
    return steps * batch
