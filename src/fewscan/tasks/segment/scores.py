"""Scoring predicted masks against true ones, and summarising by class."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.errors import InputError, Problems, some
from fewscan.io.masks import label_values, read_mask
from fewscan.io.scan import Grid
from fewscan.metrics.intervals import mean_by_patient
from fewscan.metrics.segmentation import Agreement, agreement
from fewscan.parallel import try_files
from fewscan.tasks.segment.dataset import mixed_conventions

DEFAULT_TOLERANCE = 2.0
SHARES = ("dice", "jaccard", "surface_dice")
DISTANCES = ("hd95", "hd95_pooled", "asd")
METRICS = ("dice", "jaccard", *DISTANCES, "surface_dice", "volume_error")


@dataclass(frozen=True)
class Pair:
    case: Case
    predicted: Path | None
    """None if prediction failed, which counts as finding nothing."""
    truth: Path
    scan: Path | None


@dataclass(frozen=True)
class Reading:
    """How to read the pairs' masks."""

    spacing: tuple[float, ...] | None = None
    binary: bool = False
    """Take the predicted foreground as the true one, where one is saved as 1 and the other 255."""

    def masks(self, pair: Pair) -> tuple[np.ndarray, np.ndarray, Grid]:
        """The prediction and the truth, on the truth's grid."""
        truth = read_mask(pair.truth, self.spacing)
        if pair.predicted is None:
            return np.zeros_like(truth.values), truth.values, truth.grid
        predicted = read_mask(pair.predicted, self.spacing)
        values = predicted.on(truth.grid, pair.truth)
        if self.binary:
            values = np.where(values == 1, 255, np.where(values == 255, 1, 0)).astype(np.uint8)
        return values, truth.values, truth.grid.completed_by(predicted.grid)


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


def size_unit(grid: Grid) -> tuple[str, float]:
    """The unit of a structure's size, and one voxel's size in it."""
    if grid.unit == "px":
        return "px", 1.0
    return ("mL", grid.voxel_size / 1000) if grid.dimensions == 3 else ("mm²", grid.voxel_size)


@dataclass(frozen=True)
class Evaluation:
    scans: list[ScanScores]
    reading: Reading
    tolerance: float

    @property
    def classes(self) -> list[int]:
        return sorted({value for scan in self.scans for value in scan.by_class})

    @property
    def patients(self) -> int:
        return len({scan.pair.case.group for scan in self.scans})

    def unit(self, metric: str) -> str | None:
        grid = self.scans[0].grid
        return (
            None if metric in SHARES else grid.unit if metric in DISTANCES else size_unit(grid)[0]
        )

    def scores(self) -> list[dict[str, Any]]:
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
                label = {
                    "metric": metric,
                    "target": None,
                    "class": None if value is None else str(value),
                }
                entries.append(label | asdict(estimate) | {"unit": self.unit(metric)})
        return entries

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
    units = {size_unit(scan.grid)[0]: scan.pair.truth for scan in scans}
    if len(units) > 1:
        problems.add(
            f"{some(units.values())}: sizes are in {' and '.join(units)}. Score each kind apart."
        )
    problems.raise_any()

    true = {value for scan in scans for value in scan.true_values}
    predicted = {value for scan in scans for value in scan.predicted_values} - {0}
    if (true - {0}, predicted) in (({1}, {255}), ({255}, {1})):
        return score_pairs(pairs, Reading(reading.spacing, binary=True), tolerance)
    if 0 not in true:  # then the lowest value is the background
        for scan in scans:
            scan.by_class.pop(min(true), None)
    if len(true) > 2 and len(predicted) > 1 and not true & predicted:
        raise InputError(
            f"{pairs[0].truth.parent}: the masks here hold {some(sorted(true), 8)}, but the "
            f"predictions hold {some(sorted(predicted), 8)}. Use the same values in both."
        )
    return Evaluation(scans, reading, tolerance)


def _score(reading: Reading, tolerance: float, pair: Pair) -> ScanScores:
    predicted, truth, grid = reading.masks(pair)
    true, found = (
        label_values(truth, pair.truth),
        label_values(predicted, pair.predicted or pair.truth),
    )
    by_class = {
        value: scores
        for value in sorted({*true, *found} - {0})
        if (
            scores := agreement(
                predicted == value, truth == value, grid.spacing, tolerance=tolerance
            )
        )
    }
    return ScanScores(pair, grid, true, found, by_class)
