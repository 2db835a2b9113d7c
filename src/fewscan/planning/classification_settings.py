"""The settings of a run that classifies or grades."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from fewscan.planning.settings import Augmentation, EncoderName, Intake, Plan, Settings, Share

Side = Annotated[int, Field(ge=32, le=4096)]


class Target(Settings):
    """One thing to predict, in the user's words."""

    name: str
    classes: Annotated[tuple[str, ...], Field(min_length=2)]
    """Grades run from the least severe up."""
    graded: bool


class Framing(Intake):
    """From an exam to the array that the networks see."""

    series: tuple[str, ...] = ()
    """Empty if an exam is one scan."""
    layout: Literal["2d", "2.5d", "stack", "3d"]
    """A view is one slice, three slices as colours, all slices as channels, or the volume."""
    size: tuple[Side, Side]
    slices: Annotated[int, Field(ge=1, le=512)]
    pixel: PositiveFloat | None = None
    """Keep physical size, at this length a pixel. None scales each scan to fit `size`."""
    gap: PositiveFloat | None = None
    """The same between slices. None resamples each stack to `slices`."""
    fill: bool = False
    """Without `pixel`, stretch each scan to `size`, whatever its proportions."""
    trim: bool = False
    """Cut off the dark margins around a camera's round field."""
    graham: bool = False

    @property
    def series_count(self) -> int:
        return len(self.series) or 1

    @property
    def view_channels(self) -> int:
        return self.channels * {"2.5d": 3, "stack": self.slices}.get(self.layout, 1)


class Network(Settings):
    encoder: EncoderName
    """A timm model's name; None for plain convolutions."""
    pretrained: bool = True
    deepest: PositiveInt = 32
    """The encoder's layers beyond this stride are left out."""
    frozen: bool = False
    """Only the heads learn, from features that are computed once."""
    separate: bool = False
    """Each target has an encoder of its own."""
    pooling: Literal["mean", "mean-max", "flatten"] = "mean"
    hidden: tuple[PositiveInt, ...] = ()
    activation: Literal["relu", "leaky-relu", "elu", "tanh", "sigmoid"] = "relu"
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.0
    output: Literal["softmax", "ordinal", "regression", "cumulative", "corn"] = "softmax"
    thresholds: tuple[float, ...] = ()
    """Between the grades' scores, for the ordinal output. Empty means 0.5, 1.5 and so on."""
    probe: EncoderName = None
    """A second, frozen timm model, with a linear head."""
    spots: bool = False
    """That head also gets measures of the scan's small dark and bright spots."""


class Sampling(Settings):
    batch: Annotated[int, Field(ge=2)]
    balance: Share = 0.0
    """0 draws labelled scans evenly, 1 draws classes evenly."""
    use_unlabelled: bool
    most_unlabelled: PositiveInt | None = None
    """Beyond this many, a sample drawn by seed stands for the unlabelled scans."""


class Inference(Settings):
    crop: tuple[Side, Side] | None = None
    """Train on pieces of this size from anywhere in the frame, and predict from the middle one."""
    mirrored: bool = False
    """Average the prediction with that of the left-right mirror image."""
    decision: Literal["likeliest", "median", "spread"] = "likeliest"
    sharpness: Annotated[float, Field(ge=1, le=10)] = 1.0
    """The median is that of the probabilities to this power, which draws it to the likeliest."""
    checks: NonNegativeInt = 0
    """Score the validation scans this often during training, and keep the best model."""


class ClassificationPlan(Plan):
    preprocessing: Framing
    network: Network
    augmentation: Augmentation
    sampling: Sampling
    inference: Inference

    @property
    def crop(self) -> tuple[int, int]:
        return self.inference.crop or self.preprocessing.size
