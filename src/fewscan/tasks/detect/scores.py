"""The scores of detections."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case, by_centre
from fewscan.errors import InputError
from fewscan.io.points import Points, xyz_axes
from fewscan.io.scan import Grid
from fewscan.metrics.detection import RATES, Froc, match
from fewscan.metrics.intervals import mean_by_patient, share_by_patient
from fewscan.metrics.resampling import Draws, Estimate
from fewscan.tasks.scored import Entry, score_entry

_CURVE = np.unique([*np.geomspace(0.125, 32, 33).round(3), *RATES])
_LEAST_HIT_RADIUS = 3.0
_UNITS = {"false_positives": "an image"}


def scale_of(grid: Grid | None) -> np.ndarray:
    """The length of a step along x, y and z: mm in a volume, and 1 in an image."""
    if grid is None or grid.dimensions == 2:
        return np.ones(3)
    return np.take(grid.spacing, xyz_axes(grid))


def hit_radius_for(diameter: float) -> float:
    return max(round(diameter, 1), _LEAST_HIT_RADIUS)


def check_hit_radius(radius: float | None) -> None:
    if radius is not None and not 0 < radius < math.inf:
        raise InputError(f"--hit-radius must be above 0, not {radius:g}.")


@dataclass(frozen=True, eq=False)
class Judged:
    """One scan's lesions and detections, matched."""

    case: Case
    grid: Grid | None
    lesions: Points
    places: np.ndarray
    scores: np.ndarray
    accepted: np.ndarray
    claims: np.ndarray
    """For each detection, its lesion or −1."""

    @classmethod
    def of(
        cls,
        case: Case,
        grid: Grid | None,
        lesions: Points,
        places: np.ndarray,
        scores: np.ndarray,
        accepted: np.ndarray,
        hit_radius: float,
    ) -> "Judged":
        scale, reach = scale_of(grid), np.full(len(lesions), hit_radius)
        claims = match(places * scale, scores, lesions.places * scale, reach)
        return cls(case, grid, lesions, places, scores, accepted > 0, claims)

    def accepting(self, threshold: float) -> "Judged":
        return replace(self, accepted=self.scores >= threshold)

    def lesion_scores(self) -> np.ndarray:
        """0 for a lesion that nothing claims."""
        scores = np.zeros(len(self.lesions))
        scores[self.claims[self.claims >= 0]] = self.scores[self.claims >= 0]
        return scores

    @property
    def found(self) -> np.ndarray:
        """For each lesion, whether an accepted detection claims it."""
        return np.isin(np.arange(len(self.lesions)), self.claims[self.accepted])

    @property
    def false(self) -> np.ndarray:
        return np.asarray(self.accepted & (self.claims < 0))


def curve_of(scans: Sequence[Judged]) -> Froc:
    hits = [scan.claims >= 0 for scan in scans]
    return Froc([scan.scores for scan in scans], hits, [len(scan.lesions) for scan in scans])


def unit_of(scans: Sequence[Judged]) -> str:
    grid = scans[0].grid
    return grid.unit if grid and grid.dimensions == 3 else "px"


def all_scores(scans: Sequence[Judged]) -> dict[str, Any]:
    """The "scores", "centres" and "froc" of metrics.json."""
    points = recall_draws(scans, _CURVE)
    estimates = [each.estimate() for each in points]
    recall = [0.0 if math.isnan(each.value) else each.value for each in estimates]
    curve = {"false_positives": _CURVE.tolist(), "recall": recall}
    if any(each.low is not None for each in estimates):
        curve["low"] = [e.value if e.low is None else e.low for e in estimates]
        curve["high"] = [e.value if e.high is None else e.high for e in estimates]
    centres = {
        name: _scores(own, recall_draws(own, RATES))
        for name, rows in by_centre([scan.case for scan in scans]).items()
        for own in [[scans[row] for row in rows]]
    }
    scores = _scores(scans, [points[place] for place in np.searchsorted(_CURVE, RATES)])
    return {"scores": scores, "centres": centres, "froc": curve}


def recall_draws(scans: Sequence[Judged], rates: Sequence[float] | np.ndarray) -> list[Draws]:
    """For each number of false positives an image."""
    every = Draws.of(partial(curve_of(scans).recall, rates), [scan.case.group for scan in scans])
    return [replace(every, scores=scores) for scores in every.scores.T]


def _scores(scans: Sequence[Judged], at_rates: Sequence[Draws]) -> list[Entry]:
    recalls = {f"recall_at_{rate}": draws for rate, draws in zip(RATES, at_rates, strict=True)}
    recalls = {"mean_recall": Draws.mean(at_rates)} | recalls
    found = [(metric, None, draws.estimate()) for metric, draws in recalls.items()]
    patients = np.array([scan.case.group for scan in scans])
    return [
        score_entry(metric, None, name, estimate, _UNITS.get(metric))
        for metric, name, estimate in (*found, *_at_the_threshold(scans, patients))
        if not math.isnan(estimate.value)
    ]


def _at_the_threshold(
    scans: Sequence[Judged], patients: np.ndarray
) -> Iterator[tuple[str, str | None, Estimate]]:
    yield (
        "false_positives",
        None,
        mean_by_patient([s.false.sum() for s in scans], patients.tolist()),
    )
    found = np.concatenate([scan.found for scan in scans])
    owners = np.repeat(patients, [len(scan.lesions) for scan in scans])
    if len(found):
        yield "sensitivity", None, share_by_patient(found, owners)
    right = [scan.claims[scan.accepted] >= 0 for scan in scans]
    if any(map(len, right)):
        callers = np.repeat(patients, list(map(len, right)))
        yield "precision", None, share_by_patient(np.concatenate(right), callers)
    diameters = np.concatenate([2 * s.lesions.radii * scale_of(s.grid)[0] for s in scans]).round(1)
    if len(known := diameters[~np.isnan(diameters)]):
        for part in [np.unique(known)] if len(known) < 12 else _quarters(known):
            among = (diameters >= part[0]) & (diameters <= part[-1])
            name = f"{part[0]:g} to {part[-1]:g} {unit_of(scans)}"
            yield "sensitivity", name, share_by_patient(found[among], owners[among])


def _quarters(values: np.ndarray) -> list[np.ndarray]:
    """The distinct values, in up to four runs that about equally many of `values` fall in."""
    distinct = np.unique(values)
    cuts = np.searchsorted(distinct, np.percentile(values, [25, 50, 75]), "right")
    return [part for part in np.split(distinct, cuts) if len(part)]
