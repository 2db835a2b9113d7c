"""The settings of a segmentation run."""

from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt

from fewscan.planning.settings import (
    Augmentation,
    Axis,
    EncoderName,
    Intake,
    Plan,
    Settings,
    Share,
    Sizes,
)


class Preprocessing(Intake):
    """From a scan to the array that the network sees."""

    layout: Literal["2d", "2.5d", "3d"]
    spacing: tuple[PositiveFloat | None, PositiveFloat | None, PositiveFloat | None]
    """None keeps a scan's own along that axis."""
    resize: tuple[PositiveInt, PositiveInt] | None = None
    """Stretch each slice to this size instead, as the papers' 2D protocol does."""

    @property
    def dimensions(self) -> int:
        return 3 if self.layout == "3d" else 2

    @property
    def neighbours(self) -> int:
        """Slices on each side that the network sees as further channels."""
        return 1 if self.layout == "2.5d" else 0


class Network(Settings):
    architecture: Literal["light-unet", "mcnet"]
    encoder: EncoderName = None
    """A timm model's name; None for plain convolutions."""
    pretrained: bool = True
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=6)]
    """Channels at each level, finest first."""
    decoders: Annotated[int, Field(ge=1, le=3)] = 1
    identical_decoders: bool = False
    multi_scale: bool = False


class Sampling(Settings):
    crop: Sizes
    batch: Annotated[int, Field(ge=2)]
    foreground_share: Share
    use_unlabelled: bool
    look_alikes: bool = False
    """Between rounds, seek false finds in the labelled scans, and crop around them too."""


class Inference(Settings):
    tile: Sizes
    """The largest piece that the network sees at once."""
    stride: Sizes
    taper: bool = True
    """Weigh a tile's middle above its edges, where tiles overlap."""
    pad: bool = False
    """Pad a smaller scan to a whole tile."""
    views: Annotated[tuple[tuple[Axis, ...], ...], Field(min_length=1)] = ((),)
    """For each view that is averaged, the axes that it mirrors."""
    focus: PositiveInt | None = None
    """Further views see only this many voxels around what the first one finds. None shows all."""
    keep_largest: tuple[int, ...] = ()
    """Label values that keep only their largest connected part."""
    joined: bool = False
    """Those labels touch each other, so first drop whatever lies apart from their largest union."""


class SegmentationPlan(Plan):
    preprocessing: Preprocessing
    network: Network
    augmentation: Augmentation
    sampling: Sampling
    inference: Inference
