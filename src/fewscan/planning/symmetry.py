"""What the labelled masks say about mirroring and about cleaning up predictions."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from fewscan.cohort.anatomy import LabelledScan, Structure

_CONSISTENT = 0.9  # share of scans that must agree before a side counts as part of a label
_SCANS_FOR_PROOF = 20
_LARGE = 0.2  # of the scan's longest side


def by_label(labelled: Sequence[LabelledScan]) -> dict[int, list[Structure]]:
    found = defaultdict(list)
    for scan in labelled:
        for value, structure in scan.structures.items():
            found[value].append(structure)
    return dict(sorted(found.items()))


def sided_axes(labelled: Sequence[LabelledScan]) -> dict[int, str]:
    """World axes along which a mirror could change a label's meaning, each with the evidence."""
    structures = by_label(labelled)
    sided: dict[int, str] = {}
    for first, second in combinations(structures, 2):
        pairs = [
            (scan.structures[first], scan.structures[second])
            for scan in labelled
            if first in scan.structures and second in scan.structures
        ]
        for axis in _twin_axes(pairs):
            sided.setdefault(axis, f"labels {first} and {second} are alike but for their side")
    for value, found in structures.items():
        # Its twin on the other side may be there too, as background.
        one_sided = np.abs(np.mean([structure.side for structure in found], axis=0)) >= _CONSISTENT
        for axis in np.flatnonzero(one_sided).tolist():
            sided.setdefault(axis, f"label {value} keeps to one side")
    return sided


def _twin_axes(pairs: list[tuple[Structure, Structure]]) -> list[int]:
    """Twins are alike in size, thickness and surroundings, and always lie the same way round."""
    if not pairs:
        return []
    size_ratio = np.median([abs(np.log(a.size / b.size)) for a, b in pairs])
    exposure_gap = np.median([abs(a.exposure - b.exposure) for a, b in pairs])
    chord_ratio = np.median([abs(np.log(a.chord / b.chord)) for a, b in pairs])
    if size_ratio > np.log(2) or chord_ratio > np.log(1.6) or exposure_gap > 0.3:
        return []
    offsets = np.array([np.subtract(a.centre, b.centre) for a, b in pairs])
    reach = np.median([np.add(a.extent, b.extent) / 2 for a, b in pairs], axis=0)
    distance = np.median(np.abs(offsets), axis=0)
    apart = (distance > 0.5 * reach) & (distance > 0.5 * distance.max())
    same_way = np.abs(np.sign(offsets).mean(axis=0)) >= 2 * _CONSISTENT - 1
    return [int(axis) for axis in np.flatnonzero(apart & same_way)]


def single_part_labels(labelled: Sequence[LabelledScan]) -> tuple[int, ...]:
    """Labels that behave like an organ: present in the labelled scans, and in one piece.

    A few scans with one small lesion each prove nothing about the next, so a label must also be
    large, or part of a larger organ, or have been seen many times.
    """
    field = np.median([max(np.multiply(s.facts.shape, s.facts.spacing)) for s in labelled])
    is_sure = len(labelled) >= _SCANS_FOR_PROOF or forms_one_piece(labelled)
    return tuple(
        value
        for value, found in by_label(labelled).items()
        if _always_single(found, len(labelled))
        and (is_sure or np.median([max(s.extent) for s in found]) >= _LARGE * field)
    )


def forms_one_piece(labelled: Sequence[LabelledScan]) -> bool:
    """Whether there are several labels, each in one piece, that together make one organ."""
    labels = by_label(labelled).values()
    return (
        len(labels) > 1
        and all(_always_single(found, len(labelled)) for found in labels)
        and all(len({s.blob for s in scan.structures.values()}) == 1 for scan in labelled)
    )


def _always_single(found: Sequence[Structure], scans: int) -> bool:
    return sum(structure.parts == 1 for structure in found) >= 0.95 * scans
