"""A trained segmentation model."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from fewscan.cohort.familiar import Familiar
from fewscan.inference.cleanup import keep_largest
from fewscan.inference.confidence import expected_dice
from fewscan.inference.tiles import predict_maps
from fewscan.io.legend import Legend
from fewscan.io.regrid import label_type
from fewscan.io.scan import Scan
from fewscan.networks.base import Segmenter
from fewscan.networks.build import build_segmenter
from fewscan.planning.segmentation_settings import Inference, Network, Preprocessing
from fewscan.planning.settings import Settings
from fewscan.preprocessing.pipeline import prepare
from fewscan.tasks.inputs import Source, as_scan
from fewscan.tasks.model_folder import parse_description
from fewscan.tasks.stored import StoredModel
from fewscan.training.hardware import Hardware, choose_hardware
from fewscan.training.runner import torch_runner


class Description(Settings):
    """What model.json says of a segmentation model."""

    classes: tuple[Annotated[int, Field(ge=0, lt=2**16)], ...]
    """The user's label values, one for each output of the network. The first is background."""
    preprocessing: Preprocessing
    network: Network
    inference: Inference
    legend: Legend = Legend()
    familiar: Familiar | None = None


@dataclass(frozen=True, eq=False)
class Segmented:
    mask: np.ndarray
    """(i, j, k), in the user's label values."""
    confidence: float
    maps: list[np.ndarray]
    """The uncertainty, if it was asked for."""


class SegmentationModel(StoredModel):
    """Get one from `fewscan.train` or `fewscan.load`."""

    task = "segment"
    description: Description
    network: Segmenter

    def __init__(self, description: Description, network: Segmenter, hardware: Hardware) -> None:
        placed = hardware.place(network, description.preprocessing.dimensions)
        super().__init__(description, placed.eval(), hardware)

    def __repr__(self) -> str:
        return (
            f"<SegmentationModel of labels {self.classes}, {self.description.preprocessing.layout}>"
        )

    @property
    def classes(self) -> tuple[int, ...]:
        return self.description.classes

    def predict(
        self,
        scan: Source,
        spacing: float | Sequence[float] | None = None,
        *,
        affine: np.ndarray | None = None,
    ) -> np.ndarray:
        """The mask of a file, a `Scan` or an array, in the user's label values, on the same grid.

        An array is (rows, columns) or (i, j, k), with any channels last. It needs its `spacing` in
        mm if the model works in mm, and is taken to lie as the training files did, unless its
        `affine` is given instead. A 2D image gives a 2D mask.
        """
        found, source, shape = as_scan(scan, spacing, affine, self.description)
        return self.segment(found, source).mask.reshape(shape)

    def uncertainty(
        self,
        scan: Source,
        spacing: float | Sequence[float] | None = None,
        *,
        affine: np.ndarray | None = None,
    ) -> np.ndarray:
        """As `predict`, but a float32 map from 0 (sure) to 1."""
        found, source, shape = as_scan(scan, spacing, affine, self.description)
        return self.segment(found, source, uncertainty=True).maps[0].reshape(shape)

    def segment(self, scan: Scan, source: object, *, uncertainty: bool = False) -> Segmented:
        """`source` names the scan in errors."""
        image, frame = prepare(scan, self.description.preprocessing, source)
        maps, count = self.maps(image, uncertainty=uncertainty), len(self.classes)
        values = np.array(self.classes, dtype=label_type(max(self.classes)))
        mask = values[self.cleaned(frame.leave_classes(maps[:count]))]
        extras = [frame.leave(extra).clip(0, 1) for extra in maps[count:]]
        return Segmented(mask, expected_dice(maps[:count]), extras)

    def appraise(self, scans: Sequence[Scan], sources: Sequence[object]) -> tuple[float, None]:
        """Its confidence, for `suggest`."""
        return self.segment(scans[0], sources[0]).confidence, None

    def maps(self, image: np.ndarray, *, uncertainty: bool = False) -> np.ndarray:
        """Class probabilities for a prepared image, in the network's frame."""
        run = torch_runner(self.network, self.hardware, uncertainty=uncertainty)
        return predict_maps(image, run, self.description.preprocessing, self.description.inference)

    def cleaned(self, classes: np.ndarray) -> np.ndarray:
        settings = self.description.inference
        single = [i for i, value in enumerate(self.classes) if i and value in settings.keep_largest]
        return keep_largest(classes, single, joined=settings.joined)


def load(
    folder: Path, content: dict[str, Any], device: str, threads: int | None
) -> SegmentationModel:
    description = parse_description(Description, folder, content)
    network = build_segmenter(
        description.network, description.preprocessing, len(description.classes)
    )
    model = SegmentationModel(description, network, choose_hardware(device, threads))
    model.restore(folder)
    return model
