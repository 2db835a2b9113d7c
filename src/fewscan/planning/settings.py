"""Settings that tasks share. Axes are (slice, row, column); a 2D network has only the last two."""

from typing import Annotated, Any, Literal

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

Share = Annotated[float, Field(ge=0, le=1)]
Axis = Annotated[int, Field(ge=0, le=2)]
Sizes = Annotated[tuple[PositiveInt, ...], Field(min_length=2, max_length=3)]
# No "hf-hub:" or path, which timm would fetch.
TimmName = Annotated[str, Field(pattern=r"^[\w.]+$")]


def _encoder_name(given: Any) -> Any:
    return None if given in (None, "none") else str(given).removeprefix("timm/")


EncoderName = Annotated[TimmName | None, BeforeValidator(_encoder_name)]
EFFORTS = {"quick": 0.18, "standard": 1.0, "thorough": 4.0}
"""Work, as a multiple of the standard effort."""
DEFAULT_ENCODER = "resnet18.a1_in1k"


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Intake(Settings):
    """What a model expects of a scan, and how it brings the values onto one scale."""

    channels: PositiveInt
    colour: bool
    unit: Literal["mm", "px"]
    slice_axis: Axis
    """The world axis that comes first, unless a 2D or 2.5D network gets thick slices."""
    normalisation: Literal["percentiles", "window", "minmax", "zscore", "nyul", "ct"]
    window: tuple[float, float] | None = None
    """`window` maps these values to 0 and 1, and `zscore` clips to them."""
    landmarks: tuple[Annotated[tuple[float, ...], Field(min_length=11, max_length=11)], ...] = ()
    """For `nyul`, where each channel's percentiles go."""
    array_order: tuple[Axis, Axis, Axis]
    """With `array_flipped`, how the training files were stored; assumed for bare arrays."""
    array_flipped: tuple[bool, bool, bool]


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
    exact_share: Share = 0.0
    """Share of crops that are at most mirrored, so that no interpolation blurs them."""
    intensity: NonNegativeFloat = 0.0
    """Strength of gamma, shading, blur, contrast and noise."""


class Schedule(Settings):
    steps: PositiveInt
    optimiser: Literal["muon", "adamw", "adam", "sgd", "nesterov", "adagrad", "rmsprop", "adadelta"]
    rate: PositiveFloat
    weight_decay: NonNegativeFloat
    momentum: Annotated[float, Field(gt=0, lt=1)] = 0.9
    """Of sgd and nesterov."""
    warmup: Share = 0.0
    decay_power: NonNegativeFloat = 1.0
    """The rate falls as (1 − progress) to this power; 0 keeps it constant."""
    cosine: bool = False
    """It falls along half a cosine instead."""
    halvings: NonNegativeInt = 0
    """How often it is halved besides, at equal intervals."""
    averaging: Annotated[float, Field(ge=0, lt=1)] = 0.0
    """Decay of the running average of the weights, which is the teacher and the final model."""
    freeze_norms: Share = 1.0
    """The progress from which batch norm uses its running statistics, as it does in prediction."""
    calibrate: bool = False
    """Offset the logits so that structures get their true sizes in the labelled scans."""
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    checkpoint_seconds: NonNegativeFloat = 30.0


class Plan(Settings):
    """What the training loop needs. Each task's plan adds its own groups."""

    schedule: Schedule
    method: dict[str, Any] = {}
    """The method's own settings, which the method checks."""
