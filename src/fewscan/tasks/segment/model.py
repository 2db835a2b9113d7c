"""A trained segmentation model."""

from collections.abc import Sequence
from typing import Annotated

import numpy as np
from pydantic import Field

from fewscan.cohort.familiar import Familiar
from fewscan.inference.blocks import Segmented, segment_in_blocks
from fewscan.inference.cleanup import keep_largest
from fewscan.inference.tiles import predict_maps
from fewscan.io.legend import Legend
from fewscan.io.regrid import label_type
from fewscan.io.scan import Scan
from fewscan.planning.segmentation_settings import Inference, Network, Preprocessing
from fewscan.planning.settings import Settings
from fewscan.preprocessing.pipeline import prepare
from fewscan.preprocessing.resample import Box
from fewscan.tasks.inputs import Source, as_scan
from fewscan.tasks.model import Model


class Description(Settings):
    """What model.json says of a segmentation model."""

    classes: tuple[Annotated[int, Field(ge=0, lt=2**16)], ...]
    """The user's label values, one for each output of the network. The first is background."""
    preprocessing: Preprocessing
    network: Network
    inference: Inference
    legend: Legend = Legend()
    familiar: Familiar | None = None


class SegmentationModel(Model):
    """Get one from `fewscan.train` or `fewscan.load`."""

    task = "segment"
    description: Description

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
        found = self.classes_of(image, frame.native_shape, uncertainty=uncertainty)
        del image
        values = np.array(self.classes, dtype=label_type(max(self.classes)))
        self.clean(found.mask)
        maps = [frame.orientation.undo(each) for each in found.maps]
        return Segmented(frame.orientation.undo(values[found.mask]), found.confidence, maps)

    def appraise(self, scans: Sequence[Scan], sources: Sequence[object]) -> tuple[float, None]:
        """Its confidence, for `suggest`."""
        return self.segment(scans[0], sources[0]).confidence, None

    def classes_of(
        self, image: np.ndarray, shape: Sequence[int], *, uncertainty: bool = False
    ) -> Segmented:
        """Class indices for a prepared image, resampled to `shape`, before any clean-up."""
        return segment_in_blocks(
            lambda box: self.maps(image, box, uncertainty=uncertainty),
            image.shape[1:],
            shape,
            len(self.classes),
            self.description.preprocessing.dimensions,
        )

    def maps(
        self, image: np.ndarray, box: Box | None = None, *, uncertainty: bool = False
    ) -> np.ndarray:
        """Class probabilities for a prepared image or a part of it, in the network's frame."""

        def run(batch: np.ndarray) -> np.ndarray:
            return self.engine.run({"images": batch}, uncertainty=uncertainty)["probabilities"]

        settings = self.description.preprocessing, self.description.inference
        return predict_maps(image, run, *settings, box, self.stride)

    def clean(self, classes: np.ndarray) -> None:
        settings = self.description.inference
        single = [i for i, value in enumerate(self.classes) if i and value in settings.keep_largest]
        keep_largest(classes, single, joined=settings.joined)


MODEL = SegmentationModel
