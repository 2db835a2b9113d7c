"""Rules that depend on the scans alone, and so serve every task."""

from collections.abc import Sequence

import numpy as np

from fewscan.cohort.fingerprint import ScanFacts, commonest
from fewscan.errors import InputError
from fewscan.io.orientation import AXIS_NAMES
from fewscan.planning.draft import Draft

_NARROWEST_WINDOW = 300.0  # HU; a narrower one would mostly magnify noise


def plan_input(draft: Draft, scans: Sequence[ScanFacts]) -> int:
    """Decide channels, unit and axis order. Returns the world axis across the slices."""
    orientation = commonest(scan.orientation for scan in scans)
    found = {
        "channels": max(scan.channels for scan in scans),
        "colour": any(scan.colour for scan in scans),
        "unit": scans[0].unit,
        "array_order": orientation.order,
        "array_flipped": orientation.flipped,
    }
    for name, value in found.items():
        key = f"preprocessing.{name}"
        if draft.decide(key, value, "As the scans are stored.") != value and "array" not in name:
            raise InputError(
                f"The setting {key} is {draft.decisions[key].value}, but for these scans it is "
                f"{value}. Leave out the --plan, --from or --set that gives it."
            )
    axis = commonest(scan.thick_axis for scan in scans) or 0
    reason = f"Most scans are stacks along the {AXIS_NAMES[axis]} axis, or have no thick slices."
    return draft.decide("preprocessing.slice_axis", axis, reason)


def plan_normalisation(
    draft: Draft, scans: Sequence[ScanFacts], of_interest: tuple[float, float]
) -> str:
    """`of_interest` is the range of values that matters most, should the scans be CT."""
    if is_ct(scans):
        proposal, reason = "window", "The values look like Hounsfield units, which are absolute."
    else:
        proposal, reason = "percentiles", "Values have no fixed scale, so each scan gets its own."
    normalisation = draft.decide("preprocessing.normalisation", proposal, reason)
    if normalisation == "window":
        low, high = of_interest
        half = max(0.75 * (high - low), _NARROWEST_WINDOW / 2)
        window = (round((low + high) / 2 - half), round((low + high) / 2 + half))
        reason = "The values that matter most, with a margin. Others are compressed, not cut."
        draft.decide("preprocessing.window", window, reason)
    if normalisation == "nyul":
        plan_landmarks(draft, [scan.landmarks for scan in scans])
    return normalisation


def is_ct(scans: Sequence[ScanFacts]) -> bool:
    return bool(np.mean([scan.hounsfield for scan in scans]) > 0.5)


def plan_landmarks(draft: Draft, measured: Sequence[Sequence[Sequence[float]]]) -> None:
    """`measured` holds the percentiles of each scan's channels."""
    found = np.array(np.broadcast_arrays(*measured))  # a grey picture stands for three colours
    scaled = (found - found[..., :1]) / np.maximum(found[..., -1:] - found[..., :1], 1e-12)
    standard = tuple(map(tuple, scaled.mean(axis=0).round(4).tolist()))
    draft.decide("preprocessing.landmarks", standard, "The training scans' mean percentiles.")
