"""A trained model of classes or grades."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from fewscan.cohort.familiar import Familiar
from fewscan.errors import InputError, some, unknown
from fewscan.io.scan import Scan
from fewscan.networks.build import build_classifier, build_probe
from fewscan.networks.classifier import Classifier
from fewscan.networks.heads import log_probabilities
from fewscan.networks.probe import Probe
from fewscan.planning.classification_settings import Framing, Inference, Network, Target
from fewscan.planning.settings import Settings
from fewscan.preprocessing.framing import Placement, frame_exam
from fewscan.tasks.classify.decisions import Calibration, WorkingPoint, describe
from fewscan.tasks.classify.saliency import smooth_gradients
from fewscan.tasks.inputs import Source, as_scan
from fewscan.tasks.model_folder import parse_description
from fewscan.tasks.stored import StoredModel
from fewscan.training.hardware import Hardware, choose_hardware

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


class ClassificationModel(StoredModel):
    """Get one from `fewscan.train` or `fewscan.load`."""

    description: Description

    def __init__(
        self,
        description: Description,
        classifier: Classifier,
        probe: Probe | None,
        hardware: Hardware,
    ) -> None:
        axes = 3 if description.preprocessing.layout == "3d" else 2
        self.classifier, self.probe = hardware.place(classifier, axes), None
        members = nn.ModuleDict({"classifier": classifier})
        if probe is not None:
            members["probe"] = self.probe = hardware.place(probe, 2)
        super().__init__(description, members.eval(), hardware)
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
        with self.hardware.in_use(), torch.inference_mode():
            exams, sizes = self._tensors(framed)
            logs, scores = self._blended(exams, sizes)
        description, row = self.description, dict[str, Any]()
        for target, own, score in zip(description.targets, logs, scores, strict=True):
            row |= describe(
                target,
                own[0].exp().cpu().numpy().astype(float),
                None if score is None else score.item(),
                description.inference,
                description.network.thresholds,
                description.working_points.get(target.name),
                description.calibrations.get(target.name, Calibration()),
            )
        return row

    def appraise(
        self, scans: Sequence[Scan], sources: Sequence[object]
    ) -> tuple[float, np.ndarray]:
        """Its confidence, and the features that the fine-tuned network sees, for `suggest`."""
        framed = self.frame(scans, sources)
        with self.hardware.in_use(), torch.inference_mode(), self.hardware.autocast():
            features = self.classifier.features(self.cropped(self._tensors(framed)[0]))
        return self.confidence(self.row(framed)), features.flatten().cpu().numpy()

    def confidence(self, row: Mapping[str, Any]) -> float:
        return float(min(row[f"{target}_confidence"] for target in self.classes))

    def salient(self, framed: Framed, target: int) -> np.ndarray:
        """(series, slice, row, column) in the frame, for the target at this index."""
        exams, sizes = self._tensors(framed)
        graded = self.description.targets[target].graded
        with self.hardware.in_use():
            return smooth_gradients(
                lambda varied: self._blended(varied, sizes, mirror=False)[0][target][0],
                exams,
                graded=graded,
            )

    def tuned(self, exams: Tensor, *, mirror: bool = True) -> list[Tensor]:
        """The fine-tuned network's raw outputs for each target."""
        exams = self.cropped(exams)
        twice = mirror and self.description.inference.mirrored
        with self.hardware.autocast():
            outputs = self.classifier(torch.cat([exams, exams.flip(-1)]) if twice else exams)
        return [raw.unflatten(0, (-1, len(exams))).mean(dim=0) for raw in outputs]

    def cropped(self, exams: Tensor) -> Tensor:
        rows, columns = self.description.inference.crop or exams.shape[-2:]
        top, left = (exams.shape[-2] - rows) // 2, (exams.shape[-1] - columns) // 2
        return exams[..., top : top + rows, left : left + columns]

    def drop_probe(self) -> None:
        network = self.description.network.model_copy(update={"probe": None})
        self.description = self.description.model_copy(update={"network": network})
        self.probe, self.network = None, nn.ModuleDict({"classifier": self.classifier})

    def read(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        """Log-probabilities from the fine-tuned network's raw outputs."""
        kind, targets = self.description.network.output, self.description.targets
        pairs = zip(outputs, targets, strict=True)
        return [log_probabilities(raw, kind, len(target.classes)) for raw, target in pairs]

    def probe_features(self, exams: Tensor, sizes: Tensor) -> Tensor:
        assert self.probe is not None
        with self.hardware.autocast():
            return self.probe.features(exams, sizes)

    def _blended(
        self, exams: Tensor, sizes: Tensor, *, mirror: bool = True
    ) -> tuple[list[Tensor], list[Tensor | None]]:
        """Each target's log-probabilities, and the network's own score if it gives one."""
        outputs = self.tuned(exams, mirror=mirror)
        has_score = self.description.network.output in ("ordinal", "regression")
        logs = probed = self.read(outputs)
        if self.probe is not None:
            probed = self.probe.read(self.probe_features(exams, sizes))
        blended = [
            (first * own + second * other).log_softmax(dim=1)
            for own, other, (first, second) in zip(
                logs, probed, self.description.blend, strict=True
            )
        ]
        return blended, [raw[0, -1] if has_score else None for raw in outputs]

    def _tensors(self, framed: Framed) -> tuple[Tensor, Tensor]:
        exams, sizes = (
            torch.from_numpy(array[None]).to(self.hardware.device).float()
            for array in (framed.frame, framed.sizes)
        )
        return exams, sizes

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


def load(
    folder: Path, content: dict[str, Any], device: str, threads: int | None
) -> ClassificationModel:
    description = parse_description(Description, folder, content)
    network, framing, targets = description.network, description.preprocessing, description.targets
    with torch.random.fork_rng(devices=[]):
        crop = description.inference.crop or framing.size
        classifier = build_classifier(network, framing, crop, targets)
        probe = build_probe(network.probe, framing, targets) if network.probe else None
    model = ClassificationModel(description, classifier, probe, choose_hardware(device, threads))
    model.restore(folder)
    return model
