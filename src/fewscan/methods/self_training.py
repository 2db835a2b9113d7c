"""The default method: learn from the labels, then in rounds from the model's own cleaned labels."""

from typing import Annotated

from pydantic import Field
from torch import Tensor

from fewscan.methods.base import Stage, Step
from fewscan.methods.losses import dice_losses, known
from fewscan.methods.segmentation import SegmentationMethod
from fewscan.planning.draft import Decisions, because
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.planning.settings import Settings


def segmentation_losses(logits: Tensor, target: Tensor) -> dict[str, Tensor]:
    """Cross-entropy, and Dice over the batch's foreground classes. `target` may be soft."""
    logs = logits.float().contiguous().log_softmax(dim=1)
    found = logs.exp() * known(target)
    return {
        "cross-entropy": -(logs * target).sum(dim=1).mean(),
        "dice": dice_losses(found, target, squared=False, smooth=1.0)[1:].mean(),
    }


class SelfTraining(SegmentationMethod):
    class Options(Settings):
        rounds: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.3, 0.5, 0.7)
        """The progress at which the unlabelled scans are labelled afresh."""

    def stages(self) -> list[Stage]:
        first, *later = sorted({*self.options.rounds, 1.0})
        return [Stage(first, "none"), *(Stage(end, "pseudo") for end in later)]

    def losses(self, step: Step) -> dict[str, Tensor]:
        images, targets = self.crops(step)
        return segmentation_losses(step.network(images), targets)


class Supervised(SelfTraining):
    """The same steps, on the labelled scans alone."""

    @classmethod
    def settings(cls, planned: SegmentationPlan, effort: str) -> Decisions:
        return because("The method is supervised.", "sampling", use_unlabelled=False)
