"""Every setting of a run. Axes are (slice, row, column); a 2D network has only the last two."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    PositiveInt,
)

Share = Annotated[float, Field(ge=0, le=1)]
Axis = Annotated[int, Field(ge=0, le=2)]
Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=3)]
Layout = Literal["2d", "2.5d", "3d"]
# No "hf-hub:" or path, which timm would fetch.
TimmName = Annotated[str, Field(pattern=r"^[\w.]+$")]


def _encoder_name(given: Any) -> Any:
    return None if given in (None, "none") else str(given).removeprefix("timm/")


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Preprocessing(Settings):
    """From a scan to the array that the network sees."""

    layout: Layout
    channels: PositiveInt
    colour: bool
    unit: Literal["mm", "px"]
    slice_axis: Axis
    """The world axis that comes first, unless a 2D or 2.5D network gets thick slices."""
    spacing: tuple[PositiveFloat | None, PositiveFloat | None, PositiveFloat | None]
    """None keeps a scan's own along that axis."""
    resize: tuple[PositiveInt, PositiveInt] | None = None
    """Stretch each slice to this size instead, as the papers' 2D protocol does."""
    normalisation: Literal["percentiles", "window", "minmax", "zscore"]
    window: tuple[float, float] | None = None
    """Hounsfield units: `window` maps them to 0 and 1, and `zscore` clips to them."""
    array_order: tuple[Axis, Axis, Axis]
    """With `array_flipped`, how the training files were stored; assumed for bare arrays."""
    array_flipped: tuple[bool, bool, bool]

    @property
    def dimensions(self) -> int:
        return 3 if self.layout == "3d" else 2

    @property
    def neighbours(self) -> int:
        """Slices on each side that the network sees as further channels."""
        return 1 if self.layout == "2.5d" else 0


class Network(Settings):
    architecture: Literal["light-unet", "mcnet"]
    encoder: Annotated[TimmName | None, BeforeValidator(_encoder_name)] = None
    """A timm model's name; None for plain convolutions."""
    pretrained: bool = True
    widths: Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=6)]
    """Channels at each level, finest first."""
    decoders: Annotated[int, Field(ge=1, le=3)] = 1
    identical_decoders: bool = False
    multi_scale: bool = False


class Augmentation(Settings):
    """The defaults change nothing."""

    mirror: tuple[Axis, ...] = ()
    quarter_turns: bool = False
    """Turn in the plane by a multiple of 90°."""
    turn_share: Share = 1.0
    """Share of crops that may be mirrored or turned."""
    rotation: NonNegativeFloat = 0.0
    """Degrees, each way."""
    rotation_share: Share = 1.0
    any_angle_share: Share = 0.0
    scale: Annotated[float, Field(ge=1)] = 1.0
    """Sizes change by up to this factor, each way."""
    stretch: Annotated[float, Field(ge=1)] = 1.0
    warp: Share = 0.0
    """Standard deviation of a smooth displacement, as a share of the crop."""
    shift: Share = 0.0
    """How far a crop may reach beyond the scan, as a share of the crop."""
    intensity: NonNegativeFloat = 0.0
    """Strength of gamma, shading, blur, contrast and noise."""


class Sampling(Settings):
    crop: Sizes
    batch: Annotated[int, Field(ge=2)]
    foreground_share: Share
    use_unlabelled: bool


class Schedule(Settings):
    steps: PositiveInt
    optimiser: Literal["muon", "adamw", "sgd"]
    rate: PositiveFloat
    weight_decay: NonNegativeFloat
    warmup: Share = 0.0
    decay_power: NonNegativeFloat = 1.0
    """The rate falls as (1 − progress) to this power; 0 keeps it constant."""
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Decay of the running average of the weights, which is the teacher and the final model."""
    freeze_norms: Share = 1.0
    """The progress from which batch norm uses its running statistics, as it does in prediction."""
    calibrate: bool = False
    """Offset the logits so that structures get their true sizes in the labelled scans."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    checkpoint_seconds: NonNegativeFloat = 30.0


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
    keep_largest: tuple[int, ...] = ()
    """Label values that keep only their largest connected part."""
    joined: bool = False
    """Those labels touch each other, so first drop whatever lies apart from their largest union."""


class Plan(Settings):
    preprocessing: Preprocessing
    network: Network
    augmentation: Augmentation
    sampling: Sampling
    schedule: Schedule
    inference: Inference
    method: dict[str, Any] = {}
    """The method's own settings, which the method checks."""
