"""The settings of a detection run. Its maps are made as a segmentation's are."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from fewscan.planning.segmentation_settings import Network, Preprocessing, SegmentationPlan
from fewscan.planning.settings import EncoderName, Settings, Share


class Cleaning(Preprocessing):
    skip_background: bool = False
    flatten: NonNegativeFloat = 0.0
    """Subtract the mean over about this many working pixels, and scale by what is left."""


class Finder(Network):
    architecture: Literal["light-unet", "asn", "unet", "faster-rcnn"]  # type: ignore[assignment]
    judge: bool = False
    """A second network tells the first one's true candidates from its false ones."""
    judge_encoder: EncoderName = None
    patch: PositiveInt = 56
    """The working pixels that it sees around a candidate, enlarged to `judged_size`."""
    judged_size: PositiveInt = 224


class Detection(Settings):
    """Lengths are in the preprocessing's unit."""

    diameter: PositiveFloat
    """Of a typical lesion."""
    candidates: Literal["peaks", "regions"] = "peaks"
    floor: Share = 0.02
    """Of the map, below which there is no candidate."""
    most: PositiveInt = 500
    """Candidates a scan."""
    cluster_gap: PositiveFloat
    cluster_size: PositiveInt = 3


class DetectionPlan(SegmentationPlan):
    preprocessing: Cleaning
    network: Finder
    detection: Detection
