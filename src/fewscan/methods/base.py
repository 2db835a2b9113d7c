"""What the training loop asks of a method, whatever the task."""

from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from torch import Tensor

from fewscan.planning.draft import Decisions
from fewscan.planning.settings import Plan, Settings

Kind = TypeVar("Kind", bound=Plan)

PAPER = "paper"
"""The effort that runs a published method's whole schedule."""


@dataclass(frozen=True)
class Stage:
    """A stretch of the schedule with one kind of batch."""

    end: float
    """The progress, from 0 to 1, at which it ends."""
    unlabelled: Literal["none", "raw", "pseudo"]
    """What fills the second half of a batch: more labelled samples, unlabelled ones, or ones
    labelled by the model as it was when the stage began."""

    def labelled_rows(self, batch: int) -> int:
        return batch if self.unlabelled == "none" else batch // 2


@dataclass(frozen=True)
class Step:
    """Everything that a loss may use. All tensors are on the training device."""

    network: Any
    teacher: Any
    """The running average of the network, in evaluation mode and without gradients."""
    batch: dict[str, Tensor]
    stage: Stage
    progress: Tensor
    """A scalar from 0 to 1."""


class Method(Generic[Kind]):
    Plan: ClassVar[type[Any]]
    """The task's kind of plan."""
    Options: ClassVar[type[Settings]] = Settings
    """The method's own settings, each with its default."""
    needs_unlabelled: ClassVar[bool] = False
    has_paper_schedule: ClassVar[bool] = False
    stays_on_device: ClassVar[bool] = True
    """Whether `losses` never looks at a value on the host, so that CUDA can replay it."""
    search_space: ClassVar[dict[str, list[Any]]] = {
        "rate": [3e-4, 1e-3, 3e-3],
        "weight_decay": [0.0, 1e-4, 0.05],
    }
    """What `fewscan tune` tries, in order, unless told otherwise."""

    def __init__(self, plan: Kind) -> None:
        self.plan = plan
        self.options: Any = self.Options.model_validate(plan.method)

    @classmethod
    def settings(cls, planned: Kind, effort: str) -> Decisions:
        """Where the method departs from what the planner would do for this data."""
        return {}

    def stages(self) -> list[Stage]:
        return [Stage(1.0, "raw")]

    def losses(self, step: Step) -> dict[str, Tensor]:
        """Weighted scalar terms, by name. Their sum is minimised."""
        raise NotImplementedError
