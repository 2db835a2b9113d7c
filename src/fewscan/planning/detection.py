"""The detection planner: a pure function from measurements and effort to a plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fewscan.cohort.fingerprint import ScanFacts
from fewscan.io.orientation import slices_first
from fewscan.planning.draft import Decision, Draft
from fewscan.planning.scans import is_ct, plan_input, plan_landmarks
from fewscan.planning.settings import DEFAULT_ENCODER, EFFORTS

_TYPICAL, _SMALLEST = {2: 7.0, 3: 5.0}, 2.5  # working pixels across a lesion, at least
_STANDARD_STEPS = {2: 6000, 3: 8000}


@dataclass(frozen=True, eq=False)
class Marked:
    """What the planner knows of one labelled scan's lesions."""

    diameters: np.ndarray
    """In the scan's unit: as labelled, or else as some of them look."""
    in_tissue: np.ndarray


def plan_detection(
    scans: Sequence[ScanFacts], marked: Sequence[Marked], effort: str, fixed: Mapping[str, Decision]
) -> Draft:
    """Derive every setting that is not `fixed`. Test scans must not be among the arguments."""
    draft, unit = Draft(fixed), scans[0].unit
    axis = plan_input(draft, scans)
    flat = all(min(scan.shape) == 1 for scan in scans)
    layout = draft.decide("preprocessing.layout", "2d" if flat else "3d", "As the scans are.")
    axes = 3 if layout == "3d" else 2
    native = np.median([np.take(scan.spacing, slices_first(axis)) for scan in scans], axis=0)
    small, typical = np.percentile(np.concatenate([each.diameters for each in marked]), [2, 50])
    diameter = draft.decide("detection.diameter", _round(typical), "The median lesion's.")
    step = _round(max(native[1:].min(), min(diameter / _TYPICAL[axes], small / _SMALLEST)))
    reason = f"Lesions are typically {typical:.3g} {unit} across, and the small ones {small:.3g}."
    across = _round(max(step, native[0])) if axes == 3 else None
    step = draft.decide("preprocessing.spacing", (across, step, step), reason)[1] or native[1]
    _plan_values(draft, scans, marked, diameter / step)
    _plan_training(draft, effort, axes, is_ct(scans))
    draft.decide("detection.cluster_gap", _round(10 * diameter), "Ten typical lesions' widths.")
    return draft


def _plan_values(
    draft: Draft, scans: Sequence[ScanFacts], marked: Sequence[Marked], pixels: float
) -> None:
    if is_ct(scans):
        proposal, flatten, reason = "ct", 0.0, "Hounsfield units are absolute."
    else:
        proposal, flatten = "percentiles", float(round(5 * pixels))
        reason = "Values have no fixed scale, and a tiny lesion shows against its surroundings."
    if draft.decide("preprocessing.normalisation", proposal, reason) == "nyul":
        plan_landmarks(draft, [scan.landmarks for scan in scans])
    draft.decide("preprocessing.flatten", flatten, reason)
    is_safe = np.concatenate([each.in_tissue for each in marked]).all() and not is_ct(scans)
    reason = "Only if every labelled lesion lies in bright tissue, and never in CT."
    draft.decide("preprocessing.skip_background", bool(is_safe), reason)


def _plan_training(draft: Draft, effort: str, axes: int, ct: bool) -> None:
    draft.decide("network.architecture", "light-unet", "It draws a heat map, at little cost.")
    reason = "A pretrained encoder needs far fewer labels and steps, but is 2D."
    encoder = draft.decide("network.encoder", DEFAULT_ENCODER if axes == 2 else None, reason)
    widths = (32, 48, 64) if encoder else (16, 32, 64)
    draft.decide("network.widths", widths, "A tiny lesion needs little context.")
    reason = "Many small crops show more lesions and look-alikes than a few large ones."
    crop = draft.decide("sampling.crop", (64, 64) if axes == 2 else (24, 24, 24), reason)
    draft.decide("sampling.batch", 24 if axes == 2 else 6, reason)
    draft.decide("sampling.foreground_share", 0.95, "Crops show lesions, look-alikes, or tissue.")
    draft.decide("sampling.use_unlabelled", True, "Any scan that nobody looked at is unlabelled.")
    reason = "A tiny lesion looks alike in any pose."
    draft.decide_all(reason, "augmentation", mirror=tuple(range(3 - axes, 3)), any_angle_share=1.0)
    draft.decide_all(reason, "augmentation", scale=1.25, stretch=1.1, shift=0.2)
    draft.decide("augmentation.intensity", 0.2 if ct else 0.4, "Faint lesions must survive it.")
    steps = max(100, int(round(EFFORTS[effort] * _STANDARD_STEPS[axes], -2)))
    draft.decide("schedule.steps", steps, f"The {effort} effort.")
    reason = "Suits short runs: a brief warm-up, then a linear fall."
    draft.decide_all(
        reason, "schedule", optimiser="muon", rate=2e-3, weight_decay=0.05, warmup=0.04
    )
    draft.decide("schedule.averaging", 0.99, "Averaged weights give steadier candidates.")
    reason = "Crops are mostly lesions, so their statistics differ from a whole scan's."
    draft.decide("schedule.freeze_norms", 0.25, reason)
    reason = "Large tiles waste little on overlap, which spans what the network sees of a point."
    tile = draft.decide("inference.tile", (1024, 1024) if axes == 2 else (96, 96, 96), reason)
    stride = tuple(
        max(math.ceil(side / 2), side - own) for side, own in zip(tile, crop, strict=False)
    )
    draft.decide("inference.stride", stride, reason)
    views = ((), (1,), (2,), (1, 2)) if axes == 2 else ((), (0, 1, 2))
    draft.decide("inference.views", views, "Mirrored views disagree on noise, not on lesions.")


def _round(length: float) -> float:
    return float(f"{length:.4g}")
