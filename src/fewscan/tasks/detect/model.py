"""A trained detector."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import NonNegativeFloat, PositiveFloat

from fewscan.cohort.familiar import Familiar
from fewscan.inference.candidates import Candidates, clusters, peaks, regions
from fewscan.inference.confidence import expected_f1
from fewscan.inference.tiles import even_tiles, predict_maps
from fewscan.io.points import xyz_axes
from fewscan.io.scan import Scan
from fewscan.metrics.segmentation import bounding_box
from fewscan.planning.detection_settings import Cleaning, Detection, Finder
from fewscan.planning.segmentation_settings import Inference
from fewscan.planning.settings import Settings
from fewscan.preprocessing.contrast import clean
from fewscan.preprocessing.pipeline import Frame, prepare
from fewscan.tasks.inputs import Source, as_scan
from fewscan.tasks.model import Model

_APART = 0.6  # of a typical diameter; nearer peaks are one lesion
_PATCHES_AT_ONCE = 32


class Description(Settings):
    """What model.json says of a detector."""

    preprocessing: Cleaning
    network: Finder
    inference: Inference
    detection: Detection
    pixels_across: PositiveFloat
    """A typical lesion's diameter in working pixels."""
    hit_radius: PositiveFloat
    """In pixels; for volumes with a spacing, in mm."""
    of_pictures: bool
    """Whether the training files were pictures, whose x is an array's second index."""
    threshold: NonNegativeFloat = 0.5
    familiar: Familiar | None = None


@dataclass(frozen=True, eq=False)
class Detections:
    """From the highest score down."""

    places: np.ndarray
    """(n, 3): x, y, z in the scan's own indices."""
    columns: dict[str, np.ndarray]
    """score, accepted and cluster; with two stages, also first_score and second_score."""
    confidence: float

    def rows(self, dimensions: int) -> list[dict[str, Any]]:
        axes = dict(zip("xyz"[:dimensions], self.places.round(2).T, strict=False))
        columns = {name: values.tolist() for name, values in (axes | self.columns).items()}
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


class DetectionModel(Model):
    """Get one from `fewscan.train` or `fewscan.load`."""

    task = "detect"
    description: Description

    def __repr__(self) -> str:
        return f"<DetectionModel, accepting from {self.description.threshold:.3g}>"

    def predict(
        self,
        scan: Source,
        spacing: float | Sequence[float] | None = None,
        *,
        affine: np.ndarray | None = None,
    ) -> list[dict[str, Any]]:
        """The rows of detections.csv for a file, a `Scan` or an array, best first.

        An array is (rows, columns) or (i, j, k), with any channels last. It needs its `spacing` in
        mm if the model works in mm. It is taken to lie, and its x and y are counted, as in the
        training files, unless its `affine` is given instead.
        """
        found, source, shape = as_scan(scan, spacing, affine, self.description)
        if isinstance(scan, np.ndarray) and (
            affine is not None or not self.description.of_pictures
        ):
            found = replace(found, grid=replace(found.grid, stored_affine=found.affine))
        return self.detect(found, source).rows(len(shape))

    def detect(self, scan: Scan, source: object) -> Detections:
        """`source` names the scan in errors."""
        image, frame = self.prepared(scan, source)
        places, scores = self.candidates(self.heat(image))
        stages = {}
        if self.description.network.judge:
            stages = {"first_score": scores, "second_score": self.judged(image, places)}
            scores = scores * stages["second_score"]
        settings, grid = self.description.detection, scan.grid
        own = frame.leave_places(places).clip(0, np.subtract(grid.shape, 1))
        accepted, groups = scores >= self.description.threshold, np.zeros(len(scores), dtype=int)
        spacing = grid.spacing if self.description.preprocessing.unit == "mm" else 1
        groups[accepted] = clusters(
            own[accepted] * spacing, settings.cluster_gap, settings.cluster_size
        )
        columns = {"score": scores, "accepted": accepted.astype(int), "cluster": groups} | stages
        order = np.argsort(-scores, kind="stable")
        columns = {name: values[order] for name, values in columns.items()}
        confidence = expected_f1(scores, self.description.threshold)
        return Detections(own[order][:, xyz_axes(grid)], columns, confidence)

    def appraise(self, scans: Sequence[Scan], sources: Sequence[object]) -> tuple[float, None]:
        """Its confidence, for `suggest`."""
        return self.detect(scans[0], sources[0]).confidence, None

    def prepared(self, scan: Scan, source: object) -> tuple[np.ndarray, Frame]:
        image, frame = prepare(scan, self.description.preprocessing, source)
        return clean(image, self.description.preprocessing), frame

    def heat(self, image: np.ndarray, *, one_view: bool = False) -> np.ndarray:
        """(slice, row, column), high at lesions. Background, which is zero, is skipped."""
        settings = self.description.preprocessing
        inside = np.asarray(image.any(axis=0) | (not settings.skip_background))
        heat = np.zeros(image.shape[1:], dtype=np.float32)
        if inside.any():
            box = bounding_box(inside)
            tiles = even_tiles(self.description.inference, inside[box].shape, self.stride)
            tiles = tiles.model_copy(update={"views": ((),)}) if one_view else tiles
            heat[box] = predict_maps(image[:, *box], self._heat_of_tiles, settings, tiles)[0]
        return np.asarray(heat * inside)

    def candidates(self, heat: np.ndarray, floor: float | None = None) -> Candidates:
        settings = self.description.detection
        floor = settings.floor if floor is None else floor
        if settings.candidates == "regions":
            return regions(heat, floor, settings.most)
        return peaks(heat, floor, max(1.5, _APART * self.description.pixels_across), settings.most)

    def judged(self, image: np.ndarray, places: np.ndarray) -> np.ndarray:
        """The second stage's probability that each candidate is true."""
        side, chances = self.description.network.patch, [np.zeros(0)]
        for start in range(0, len(places), _PATCHES_AT_ONCE):
            cut = [patch_at(image, at, side) for at in places[start : start + _PATCHES_AT_ONCE]]
            chances.append(self.engine.run({"patches": np.array(cut, np.float32)})["chances"])
        return np.concatenate(chances)

    def _heat_of_tiles(self, batch: np.ndarray) -> np.ndarray:
        if not batch.any():
            return np.zeros_like(batch[:, :1])
        return self.engine.run({"images": batch})["heat"]


def patch_at(image: np.ndarray, place: np.ndarray, side: int) -> np.ndarray:
    """(channels, side, side) around a (slice, row, column). The edge is repeated beyond it."""
    rows, columns = (
        (round(middle - (side - 1) / 2) + np.arange(side)).clip(0, size - 1)
        for middle, size in zip(place[1:], image.shape[2:], strict=True)
    )
    return np.asarray(image[:, round(place[0]), rows[:, None], columns])


MODEL = DetectionModel
