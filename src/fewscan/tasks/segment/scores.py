"""Scoring predicted masks against true ones, and summarising by class."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case, by_centre
from fewscan.errors import InputError, Problems
from fewscan.io.formats import read_scan
from fewscan.io.legend import Legend
from fewscan.io.masks import Labelling, is_segmentation, label_values
from fewscan.io.origin import Origin
from fewscan.io.scan import Grid
from fewscan.metrics.intervals import mean_by_patient
from fewscan.metrics.resampling import Draws
from fewscan.metrics.segmentation import Agreement, agreements
from fewscan.parallel import try_files
from fewscan.tasks.scored import Entry, score_entry
from fewscan.tasks.segment.conventions import mixed_conventions, mixed_units, size_unit

DEFAULT_TOLERANCE = 2.0
SHARES = ("dice", "jaccard", "surface_dice")
DISTANCES = ("hd95", "hd95_pooled", "asd")
METRICS = ("dice", "jaccard", *DISTANCES, "surface_dice", "volume_error")


@dataclass(frozen=True)
class Pair:
    case: Case
    predicted: Origin | None
    """None if prediction failed, which counts as finding nothing."""
    truth: Origin
    scan: Origin | None


@dataclass(frozen=True)
class Reading:
    """How to read the pairs' masks."""

    spacing: tuple[float, ...] | None = None
    legend: Legend = field(default_factory=Legend)
    renamed: tuple[int, int] | None = None
    """The one predicted value, and the one true value that it stands for."""

    def masks(self, pair: Pair) -> tuple[np.ndarray, np.ndarray, Grid]:
        """The prediction and the truth on one grid. Both are empty where the truth is ignored."""
        true = self.legend.read(pair.truth, self.spacing)
        found = self.legend.read(pair.predicted, self.spacing) if pair.predicted else None
        grid, partner = self._grid(pair, true, found)
        truth = true.on(grid, partner)
        predicted = found.on(grid, partner) if found else np.full_like(truth, truth.min())
        if self.renamed:
            predicted = np.where(
                predicted == self.renamed[0], np.uint16(self.renamed[1]), predicted
            )
        if self.legend.ignore is not None:
            known = truth != self.legend.ignore
            truth, predicted = truth * known, predicted * known
        return predicted, truth, grid

    def _grid(self, pair: Pair, true: Labelling, found: "Labelling | None") -> tuple[Grid, Origin]:
        """The larger of the two, as the other may be cropped. Outlines need the scan's."""
        if true.grid is None and pair.scan:
            with suppress(InputError):
                return read_scan(pair.scan, self.spacing).grid, pair.scan
        grids = [(mask.grid, mask.origin) for mask in (true, found) if mask and mask.grid]
        if not grids:
            raise InputError(f"{pair.truth}: its outlines need their scan's grid. Give --scans.")
        if is_segmentation(pair.truth):
            return grids[-1]
        grid, origin = max(grids, key=lambda each: (math.prod(each[0].shape), each[0].unit == "mm"))
        return grid.completed_by(grids[-1][0]), origin


@dataclass(frozen=True)
class ScanScores:
    pair: Pair
    grid: Grid
    true_values: tuple[int, ...]
    predicted_values: tuple[int, ...]
    by_class: dict[int, Agreement]

    def row(self, value: int) -> dict[str, float]:
        scores, size = self.by_class[value], size_unit(self.grid)[1]
        true, predicted = scores.true_voxels * size, scores.predicted_voxels * size
        volumes = {"true_volume": true, "predicted_volume": predicted}
        return asdict(scores) | volumes | {"volume_error": abs(predicted - true)}

    def mean(self, metric: str) -> float:
        return float(np.mean([self.row(value)[metric] for value in self.by_class]))


@dataclass(frozen=True)
class Evaluation:
    scans: list[ScanScores]
    reading: Reading
    tolerance: float

    @property
    def classes(self) -> list[int]:
        return sorted({value for scan in self.scans for value in scan.by_class})

    @property
    def cases(self) -> list[Case]:
        return [scan.pair.case for scan in self.scans]

    def unit(self, metric: str) -> str | None:
        grid = self.scans[0].grid
        return (
            None if metric in SHARES else grid.unit if metric in DISTANCES else size_unit(grid)[0]
        )

    def scores(self) -> list[Entry]:
        """For each metric, the mean over classes (whose class is None), then each class."""
        entries = []
        for metric in METRICS if self.classes else ():
            for value in (None, *self.classes):
                scans = [
                    s for s in self.scans if (s.by_class if value is None else value in s.by_class)
                ]
                estimate = mean_by_patient(
                    [s.mean(metric) if value is None else s.row(value)[metric] for s in scans],
                    [s.pair.case.group for s in scans],
                    most=1 if metric in SHARES else np.inf,
                )
                name = None if value is None else str(value)
                entries.append(score_entry(metric, None, name, estimate, self.unit(metric)))
        return entries

    def metrics(self) -> dict[str, Any]:
        """The task's part of metrics.json."""
        centres = {
            name: replace(self, scans=[self.scans[row] for row in rows]).scores()
            for name, rows in by_centre(self.cases).items()
        }
        return {"scores": self.scores(), "centres": centres}

    def draws(self) -> Draws:
        """Of the mean Dice."""
        dice = np.array([scan.mean("dice") if scan.by_class else 0.0 for scan in self.scans])
        counted = np.array([bool(scan.by_class) for scan in self.scans])

        def mean(weights: np.ndarray) -> np.ndarray:
            with np.errstate(invalid="ignore"):
                return np.asarray(weights @ dice / (weights @ counted))

        return Draws.of(mean, [case.group for case in self.cases])

    def failures(self) -> dict[str, int]:
        scores = [scores for scan in self.scans for scores in scan.by_class.values()]
        return {
            "missed": sum(not s.predicted_voxels for s in scores),
            "invented": sum(not s.true_voxels for s in scores),
            "rightly_empty_scans": sum(not scan.by_class for scan in self.scans),
        }

    def rows(self) -> Iterator[dict[str, Any]]:
        """One for each scan and class; the scores are blank where both masks lack the class."""
        for scan in self.scans:
            case = scan.pair.case
            for value in self.classes:
                scores = scan.row(value) if value in scan.by_class else {}
                yield {
                    "image": case.name,
                    "patient": case.patient,
                    "centre": case.centre,
                    "class": value,
                } | scores


def score_pairs(pairs: Sequence[Pair], reading: Reading, tolerance: float) -> Evaluation:
    problems = Problems()
    found, failed = try_files(partial(_score, reading, tolerance), pairs, "Scoring")
    scans = list(found.values())
    problems.add(*failed.values())
    problems.add(*mixed_conventions({scan.pair.truth: scan.true_values for scan in scans}))
    problems.add(
        *mixed_conventions(
            {s.pair.predicted: s.predicted_values for s in scans if s.pair.predicted}
        )
    )
    problems.add(*mixed_units({scan.pair.truth: scan.grid for scan in scans}))
    problems.raise_any()
    lowest = min(value for scan in scans for value in scan.true_values + scan.predicted_values)
    for scan in scans:
        scan.by_class.pop(lowest, None)  # the background, if that is not 0
    return Evaluation(scans, reading, tolerance)


def _score(reading: Reading, tolerance: float, pair: Pair) -> ScanScores:
    predicted, truth, grid = reading.masks(pair)
    true, found = (
        label_values(truth, pair.truth),
        label_values(predicted, pair.predicted or pair.truth),
    )
    values = sorted({*true, *found} - {0})
    by_class = agreements(predicted, truth, values, grid.spacing, tolerance=tolerance)
    return ScanScores(pair, grid, true, found, by_class)
