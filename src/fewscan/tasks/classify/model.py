"""A trained model of classes or grades."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pydantic import Field, NonNegativeFloat

from fewscan.cohort.familiar import Familiar
from fewscan.errors import InputError, some, unknown
from fewscan.io.scan import Scan
from fewscan.planning.classification_settings import Framing, Inference, Network, Target
from fewscan.planning.settings import Settings
from fewscan.preprocessing.framing import Placement, frame_exam
from fewscan.tasks.classify.decisions import Calibration, WorkingPoint, describe
from fewscan.tasks.inputs import Source, as_scan
from fewscan.tasks.model import Engine, Model

Given = Source | Mapping[str, Source]


class Description(Settings):
    """What model.json says of a model of classes or grades."""

    targets: tuple[Target, ...]
    preprocessing: Framing
    network: Network
    inference: Inference
    blend: tuple[tuple[NonNegativeFloat, NonNegativeFloat], ...]
    """For each target, the weights of the network's and the probe's log-probabilities."""
    working_points: dict[str, WorkingPoint] = Field(default_factory=dict)
    calibrations: dict[str, Calibration] = Field(default_factory=dict)
    familiar: Familiar | None = None


@dataclass(frozen=True, eq=False)
class Framed:
    """One exam, ready for the networks."""

    frame: np.ndarray
    placements: Sequence[Placement]

    @property
    def sizes(self) -> np.ndarray:
        return np.array([placement.extent for placement in self.placements], np.float32)

    @property
    def inputs(self) -> dict[str, np.ndarray]:
        return {"exams": self.frame[None].astype(np.float32), "sizes": self.sizes[None]}


class ClassificationModel(Model):
    """Get one from `fewscan.train` or `fewscan.load`."""

    description: Description

    def __init__(self, description: Description, engine: Engine, stride: int = 1) -> None:
        super().__init__(description, engine, stride)
        self.task = "grade" if description.targets[0].graded else "classify"

    def __repr__(self) -> str:
        return f"<ClassificationModel of {self.classes}>"

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """For each target."""
        return {target.name: target.classes for target in self.description.targets}

    def predict(
        self,
        scan: Given,
        spacing: float | Sequence[float] | None = None,
        *,
        affine: np.ndarray | None = None,
    ) -> dict[str, Any]:
        """A row of predictions.csv for a file, a `Scan` or an array; or for one of each series.

        An array is (rows, columns) or (i, j, k), with any channels last. It needs its `spacing` in
        mm if the model works in mm, and is taken to lie as the training files did, unless its
        `affine` is given instead.
        """
        scans, sources, _ = self._as_scans(scan, spacing, affine)
        return self.row(self.frame(scans, sources))

    def saliency(
        self,
        scan: Given,
        spacing: float | Sequence[float] | None = None,
        *,
        affine: np.ndarray | None = None,
        target: str | None = None,
    ) -> np.ndarray | dict[str, np.ndarray]:
        """Where a change would alter the prediction most, from 0 to 1, on the scan's own grid.

        With several series there is a map for each. The `target` is the first by default.
        """
        names = list(self.classes)
        if target is not None and target not in names:
            raise unknown("target", target, names)
        scans, sources, shapes = self._as_scans(scan, spacing, affine)
        framed = self.frame(scans, sources)
        frames = self.salient(framed, names.index(target or names[0]))
        maps = [
            placement.leave(frame).reshape(shape)
            for placement, frame, shape in zip(framed.placements, frames, shapes, strict=True)
        ]
        series = self.description.preprocessing.series
        return dict(zip(series, maps, strict=True)) if series else maps[0]

    def frame(self, scans: Sequence[Scan], sources: Sequence[object]) -> Framed:
        """`sources` name the scans in errors."""
        return Framed(*frame_exam(scans, self.description.preprocessing, sources))

    def row(self, framed: Framed) -> dict[str, Any]:
        outputs = self.engine.run(framed.inputs)
        description, row = self.description, dict[str, Any]()
        for number, target in enumerate(description.targets):
            score = outputs.get(f"score_{number}")
            row |= describe(
                target,
                outputs[f"probabilities_{number}"][0].astype(float),
                None if score is None else score.item(),
                description.inference,
                description.network.thresholds,
                description.working_points.get(target.name),
                description.calibrations.get(target.name, Calibration()),
            )
        return row

    def appraise(
        self, scans: Sequence[Scan], sources: Sequence[object]
    ) -> tuple[float, np.ndarray | None]:
        """Its confidence, and the features that the fine-tuned network sees, for `suggest`."""
        framed = self.frame(scans, sources)
        return self.confidence(self.row(framed)), self.features(framed)

    def features(self, framed: Framed) -> np.ndarray | None:
        return None

    def confidence(self, row: Mapping[str, Any]) -> float:
        return float(min(row[f"{target}_confidence"] for target in self.classes))

    def salient(self, framed: Framed, target: int) -> np.ndarray:
        """(series, slice, row, column) in the frame, for the target at this index."""
        raise InputError("An exported model gives no saliency. Use the model's folder.")

    def _as_scans(
        self, given: Given, spacing: float | Sequence[float] | None, affine: np.ndarray | None
    ) -> tuple[tuple[Scan, ...], tuple[str, ...], tuple[tuple[int, ...], ...]]:
        settings = self.description.preprocessing
        named = {k.casefold(): v for k, v in given.items()} if isinstance(given, Mapping) else {}
        if named.keys() != {name.casefold() for name in settings.series}:
            wanted = f"a dict with the series {some(settings.series, 8)}"
            raise InputError(f"This model takes {wanted if settings.series else 'one scan'}.")
        each: list[Any] = [named[name.casefold()] for name in settings.series] or [given]
        scans, sources, shapes = zip(
            *(as_scan(e, spacing, affine, self.description) for e in each), strict=True
        )
        return scans, sources, shapes


MODEL = ClassificationModel
