"""What the methods for classes and grades share."""

from collections.abc import Callable, Sequence
from typing import ClassVar

import torch
from torch import Tensor

from fewscan.augmentation.intensity import vary_appearance
from fewscan.augmentation.spatial import resample
from fewscan.methods.base import PAPER, Method, Stage, Step
from fewscan.planning.classification_settings import ClassificationPlan, Target
from fewscan.planning.draft import Decisions, because
from fewscan.planning.settings import Augmentation

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a target's raw outputs and its (batch, classes) labels to each scan's loss."""


def cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return -(logits.log_softmax(dim=1) * labels).sum(dim=1)


def mean_of_labelled(losses: Tensor, labels: Tensor) -> Tensor:
    """A scan without a label for the target has a row of zeros, and does not count."""
    known = labels.sum(dim=1)
    return (losses * known).sum() / known.sum().clamp_min(1)


class ClassificationMethod(Method[ClassificationPlan]):
    """A batch holds framed "exams", the "lattices" that pose them, and their "labels".

    With a frozen encoder it holds "features" in place of the first two.
    """

    Plan = ClassificationPlan
    outputs: ClassVar[tuple[str, ...]] = ("softmax",)
    """The heads that its loss can train."""
    takes_features: ClassVar[bool] = False
    """Whether it can train on the cached features of a frozen encoder."""
    needs_grades: ClassVar[bool] = False
    selects_by: ClassVar[str | None] = None
    """The validation score that ranks its models; by default, the report's leading one."""
    epochs: ClassVar[int] = 0
    """Passes over the labelled scans in the paper's schedule."""

    def __init__(self, plan: ClassificationPlan, targets: Sequence[Target]) -> None:
        super().__init__(plan)
        self.targets = targets

    def stages(self) -> list[Stage]:
        return [Stage(1.0, "raw" if self.needs_unlabelled else "none")]

    def posed(self, step: Step) -> Tensor:
        """The exams as (batch, planes, rows, columns), with the plan's augmentation."""
        planes = step.batch["exams"].flatten(1, 3).float()
        planes = resample(planes, step.batch["lattices"], self.plan.crop)
        return vary_appearance(planes, self.plan.augmentation.intensity)

    def forward(self, step: Step, planes: Tensor) -> list[Tensor]:
        return list(step.network(planes.unflatten(1, step.batch["exams"].shape[1:4])))

    def supervised(self, step: Step, outputs: Sequence[Tensor], loss: Loss) -> Tensor:
        """Summed over the targets. `outputs` may be those of the batch's first rows only."""
        sizes = [len(target.classes) for target in self.targets]
        labels = step.batch["labels"][: len(outputs[0])].split(sizes, dim=1)
        pairs = zip(outputs, labels, strict=True)
        return torch.stack([mean_of_labelled(loss(raw, y), y) for raw, y in pairs]).sum()


def published_protocol(effort: str, *, unlabelled: bool = False) -> Decisions:
    """Undo all that is particular to the default method."""
    reason = "As published."
    decisions = (
        because(reason, "preprocessing", pixel=None, gap=None)
        | because(reason, "network", probe=None, deepest=32, pooling="mean", dropout=0.0)
        | because(reason, "augmentation", **dict(Augmentation()))
        | because(reason, "sampling", use_unlabelled=unlabelled, most_unlabelled=None, balance=0.0)
        | because(reason, "schedule", warmup=0.0, averaging=0.0)
        | because(reason, "inference", mirrored=False, decision="likeliest", sharpness=1.0)
        | because("The best model on validation is kept.", "inference", checks=10)
    )
    if effort == PAPER:
        decisions |= because("The paper's protocol.", "schedule", precision="float32")
    return decisions
