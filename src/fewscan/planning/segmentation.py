"""The segmentation planner: a pure function from measurements and effort to a plan."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fewscan.cohort.anatomy import LabelledScan
from fewscan.cohort.fingerprint import ScanFacts
from fewscan.io.orientation import AXIS_NAMES, THICK, slices_first
from fewscan.planning.draft import Decision, Draft
from fewscan.planning.scans import plan_input, plan_normalisation
from fewscan.planning.settings import DEFAULT_ENCODER, EFFORTS
from fewscan.planning.symmetry import by_label, forms_one_piece, sided_axes, single_part_labels


@dataclass(frozen=True)
class _Budget:
    """What a two-core CPU affords, for networks of one dimensionality."""

    voxels_a_step: int
    standard_steps: int
    usual_side: int
    longest_side: int
    multiple: int
    voxels_a_chord: int
    """Across the thinnest structure; fewer would blur its outline."""
    tile: int


_BUDGETS = {
    2: _Budget(8 * 128**2, 8000, 128, 192, 16, 8, 768),
    3: _Budget(2 * 32**3, 12000, 40, 64, 8, 5, 96),
}
_MARGIN = 1.1  # a crop should hold the largest structure and some of its surroundings
_AMPLE_CHORD = 24
_STURDY_CHORD = 7  # pixels; blur and noise could erase a thinner structure
_COARSER = 1.15  # coarse unlabelled scans must not blur the labelled ones by more


@dataclass(frozen=True)
class _Sizes:
    """Typical lengths in the scans' unit. Arrays are (slice, row, column)."""

    native: np.ndarray
    field: np.ndarray
    extent: np.ndarray
    """Of the largest structure."""
    chord: float
    """Of the thinnest structure."""
    flat: bool


def plan_segmentation(
    scans: Sequence[ScanFacts],
    labelled: Sequence[LabelledScan],
    effort: str,
    fixed: Mapping[str, Decision],
) -> Draft:
    """Derive every setting that is not `fixed`. Test scans must not be among the arguments."""
    draft = Draft(fixed)
    slice_axis = plan_input(draft, scans)
    ranges = np.array([s.intensity for found in by_label(labelled).values() for s in found])
    of_interest = np.percentile(ranges[:, 0], 10), np.percentile(ranges[:, 1], 90)
    normalisation = plan_normalisation(draft, scans, of_interest)
    sizes = _measure(scans, labelled, slice_axis)
    dimensions = 3 if _plan_layout(draft, sizes, scans[0].unit) == "3d" else 2
    spacing = _plan_spacing(draft, sizes, dimensions, scans[0].unit)
    voxels = _plan_crops(draft, sizes, spacing, dimensions)
    _plan_network(draft, dimensions)
    mirror = _plan_augmentation(draft, labelled, slice_axis, dimensions)
    labels, organs = set(by_label(labelled)), single_part_labels(labelled)
    are_organs = labels <= set(organs)
    is_thick = sizes.chord >= _STURDY_CHORD * spacing[-1]
    _plan_intensity(draft, normalisation, are_organs and is_thick)
    reason = "Resampled crops are blurrier than the scans, which matters in 3D or for thin parts."
    draft.decide("augmentation.exact_share", 0.3 * (dimensions == 3 or not is_thick), reason)
    _plan_schedule(draft, effort, voxels, dimensions)
    _plan_inference(draft, labelled, organs, mirror, effort, dimensions)
    is_cleaned = labels <= set(draft.decisions["inference.keep_largest"].value)
    reason = "Only where the clean-up cannot remove false finds."
    draft.decide("sampling.look_alikes", not is_cleaned, reason)
    return draft


def _measure(scans: Sequence[ScanFacts], labelled: Sequence[LabelledScan], axis: int) -> _Sizes:
    def arranged(facts: ScanFacts, values: Sequence[float]) -> np.ndarray:
        return np.take(values, slices_first(axis if facts.thick_axis is None else facts.thick_axis))

    structures = by_label(labelled)
    extents = [
        [arranged(s.facts, s.structures[value].extent) for s in labelled if value in s.structures]
        for value in structures
    ]
    every, drawn = (
        np.median([arranged(s, s.spacing) for s in some], axis=0)
        for some in (scans, [each.facts for each in labelled])
    )
    return _Sizes(
        native=np.minimum(every, _COARSER * drawn),
        field=np.median([arranged(s, s.spacing) * arranged(s, s.shape) for s in scans], axis=0),
        extent=np.max([np.percentile(found, 90, axis=0) for found in extents], axis=0),
        chord=min(float(np.median([s.chord for s in found])) for found in structures.values()),
        flat=bool(np.median([min(s.shape) for s in scans]) == 1),
    )


def _working_step(sizes: _Sizes, dimensions: int) -> float:
    """Coarse enough for a crop to hold the largest structure, unless the thinnest would suffer."""
    budget = _BUDGETS[dimensions]
    for_context = _MARGIN * sizes.extent[-dimensions:].max() / budget.usual_side
    # A thick structure can spare pixels, and is told from its look-alikes by what lies around it.
    most_of_the_field = sizes.field[-dimensions:].max() / (1.5 * budget.usual_side)
    for_context = max(for_context, min(sizes.chord / _AMPLE_CHORD, most_of_the_field))
    for_detail = sizes.chord / budget.voxels_a_chord
    # Specks in a vast image: crops must cover enough of it to learn what is no speck.
    for_coverage = min(sizes.chord / 5, sizes.field[-dimensions:].max() / (10 * budget.usual_side))
    for_coverage *= sizes.extent[-dimensions:].max() < budget.usual_side * for_coverage / 2
    return float(max(sizes.native[1:].min(), min(for_context, for_detail), for_coverage))


def _plan_layout(draft: Draft, sizes: _Sizes, unit: str) -> str:
    gap, step = sizes.native[0], _working_step(sizes, 3)
    slices = f"Slices lie {gap:.3g} {unit} apart"
    encoder = draft.decisions.get("network.encoder")
    fits_3d = gap <= THICK * step and sizes.extent.max() / step <= _BUDGETS[3].longest_side
    if sizes.flat:
        layout, reason = "2d", "The scans are single images."
    elif fits_3d and encoder and encoder.value:
        layout, reason = "2.5d", "Voxels are nearly cubes, but the chosen encoder is 2D."
    elif fits_3d:
        layout, reason = "3d", "Voxels are nearly cubes, and a small 3D crop holds each structure."
    elif gap <= 0.4 * sizes.chord or gap <= 3 * sizes.native[1:].max():
        layout = "2.5d"
        reason = f"{slices}, so neighbours help, but 3D crops would be too coarse or too costly."
    else:
        layout, reason = "2d", f"{slices}, too far for neighbours to show the same outline."
    return draft.decide("preprocessing.layout", layout, reason)


def _plan_spacing(draft: Draft, sizes: _Sizes, dimensions: int, unit: str) -> np.ndarray:
    step = _round(_working_step(sizes, dimensions))
    across = _round(max(step, sizes.native[0])) if dimensions == 3 else None
    reason = (
        f"Pixels are typically {sizes.native[1:].min():.3g} {unit}; the thinnest structure is "
        f"about {sizes.chord:.3g} {unit} through and the largest {sizes.extent.max():.3g} across."
    )
    spacing = draft.decide("preprocessing.spacing", (across, step, step), reason)
    return np.array([wanted or own for wanted, own in zip(spacing, sizes.native, strict=True)])


def _plan_crops(draft: Draft, sizes: _Sizes, spacing: np.ndarray, dimensions: int) -> int:
    """Returns the voxels in a batch."""
    budget = _BUDGETS[dimensions]
    extent, field = (sizes.extent / spacing)[-dimensions:], (sizes.field / spacing)[-dimensions:]
    if dimensions == 2:  # crops turn, so they are square
        extent, field = np.full(2, extent.max()), np.full(2, field.max())
    sides = np.clip(_MARGIN * extent, 0.8 * budget.usual_side, budget.longest_side)
    sides = np.ceil(np.minimum(sides, field) / budget.multiple).clip(3) * budget.multiple
    reason = "Holds the largest structure, as far as the scans and the budget of a step allow."
    crop = draft.decide("sampling.crop", tuple(int(side) for side in sides), reason)
    batch = 2 * int(np.clip(round(budget.voxels_a_step / math.prod(crop) / 2), 1, 8))
    batch = draft.decide("sampling.batch", batch, "Keeps the cost of a step about constant.")
    reason = "Most crops lie near a structure; the rest teach what background looks like."
    draft.decide("sampling.foreground_share", 0.75, reason)
    draft.decide("sampling.use_unlabelled", True, "Any scan without a mask is unlabelled data.")
    return batch * math.prod(crop)


def _plan_network(draft: Draft, dimensions: int) -> None:
    draft.decide("network.architecture", "light-unet", "A light decoder keeps steps cheap.")
    reason = "A pretrained encoder needs far fewer labels and steps, but is 2D."
    encoder = draft.decide("network.encoder", DEFAULT_ENCODER if dimensions == 2 else None, reason)
    widths = (32, 48, 64, 96) if encoder else (16, 32, 64, 96)
    draft.decide("network.widths", widths, "Narrow where the resolution is high.")


def _plan_augmentation(
    draft: Draft, labelled: Sequence[LabelledScan], slice_axis: int, dimensions: int
) -> tuple[int, ...]:
    """Returns the axes that may be mirrored."""
    sided = sided_axes(labelled)
    stacks = {slice_axis if s.facts.thick_axis is None else s.facts.thick_axis for s in labelled}
    frames = [slices_first(axis) for axis in (stacks if dimensions == 2 else [slice_axis])]
    axes = range(3 - dimensions, 3)
    free = tuple(axis for axis in axes if not any(frame[axis] in sided for frame in frames))
    evidence = [f"Not {AXIS_NAMES[axis]}: {why}." for axis, why in sorted(sided.items())]
    reason = " ".join(evidence) if len(free) < dimensions else "No label depends on its side."
    mirror = draft.decide("augmentation.mirror", free, reason)
    if dimensions == 2 and {1, 2} <= set(mirror):
        reason = "No label depends on direction, and a few scans show few of the possible poses."
        draft.decide("augmentation.any_angle_share", 0.5, reason)
    reason = "Few labelled scans must stand for many poses and shapes."
    draft.decide("augmentation.rotation", 25.0 if dimensions == 2 else 15.0, reason)
    draft.decide("augmentation.scale", 1.25, reason)
    draft.decide("augmentation.stretch", 1.1, reason)
    draft.decide("augmentation.warp", 0.03, reason)
    draft.decide("augmentation.shift", 0.1, reason)
    return mirror


def _plan_intensity(draft: Draft, normalisation: str, thick_organs: bool) -> None:
    """An organ is known by its shape, but a lesion by a contrast that strong changes would hide."""
    encoder, pretrained = map(draft.decisions.get, ("network.encoder", "network.pretrained"))
    learns_fast = encoder and encoder.value and (pretrained is None or pretrained.value)
    if normalisation == "window":
        strength, reason = 0.4, "Hounsfield units vary little between scans."
    elif learns_fast and thick_organs:
        strength, reason = 1.0, "Other scanners differ widely, and thick organs survive it."
    else:
        strength, reason = 0.6, "Contrast and shading vary between scans."
    draft.decide("augmentation.intensity", strength, reason)


def _plan_schedule(draft: Draft, effort: str, voxels: int, dimensions: int) -> None:
    budget = _BUDGETS[dimensions]
    steps = EFFORTS[effort] * budget.standard_steps * min(1, budget.voxels_a_step / voxels)
    draft.decide("schedule.steps", max(100, int(round(steps, -2))), f"The {effort} effort.")
    reason = "Suits short runs: a brief warm-up, then a linear fall."
    draft.decide("schedule.optimiser", "muon", reason)
    draft.decide("schedule.rate", 2e-3 if dimensions == 2 else 5e-3, reason)
    draft.decide("schedule.weight_decay", 0.05, reason)
    draft.decide("schedule.warmup", 0.04, reason)
    draft.decide("schedule.averaging", 0.99, "Averaged weights give steadier pseudo-labels.")
    reason = "A small batch's own statistics hide errors that prediction then makes."
    draft.decide("schedule.freeze_norms", 0.2, reason)
    draft.decide("schedule.calibrate", True, "Pseudo-labels would magnify any bias in size.")


def _plan_inference(
    draft: Draft,
    labelled: Sequence[LabelledScan],
    organs: tuple[int, ...],
    mirror: tuple[int, ...],
    effort: str,
    dimensions: int,
) -> None:
    reason = "Most scans fit in one tile; larger ones are cut to bound the memory."
    tile = draft.decide("inference.tile", (_BUDGETS[dimensions].tile,) * dimensions, reason)
    draft.decide("inference.stride", tuple(max(1, side * 3 // 4) for side in tile), reason)
    views = [(), mirror, *([mirror[:1], mirror[1:]] if effort == "thorough" else [])]
    draft.decide("inference.views", tuple(dict.fromkeys(views)), "Only mirrors seen in training.")
    reason = "Where one view is sure of the background, further ones change nothing."
    draft.decide("inference.focus", _BUDGETS[dimensions].multiple, reason)
    reason = "Only organs that are present, and in one piece, in the labelled scans."
    draft.decide("inference.keep_largest", organs, reason)
    reason = "Only if those labels touch each other in every labelled scan."
    draft.decide("inference.joined", forms_one_piece(labelled), reason)


def _round(length: float) -> float:
    return float(f"{length:.4g}")
