"""BCP: bidirectional copy-paste (Bai et al., CVPR 2023)."""

import numpy as np
import torch
from torch import Tensor

from fewscan.augmentation.mixing import random_boxes
from fewscan.inference.cleanup import keep_largest
from fewscan.methods.base import PAPER, Stage, Step
from fewscan.methods.losses import cross_entropy_and_dice, one_hot
from fewscan.methods.segmentation import PublishedMethod
from fewscan.planning.draft import Decisions, because
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.planning.settings import Settings, Share


def pasted_loss(
    logits: Tensor, target: Tensor, labelled: Tensor, *, pseudo_weight: float
) -> Tensor:
    """(CE + Dice) / 2 where `labelled` is true, plus `pseudo_weight` times that elsewhere."""
    pseudo = cross_entropy_and_dice(logits, target, ~labelled)
    return cross_entropy_and_dice(logits, target, labelled) + pseudo_weight * pseudo


class BCP(PublishedMethod):
    stays_on_device = False  # connected parts are found on the host

    class Options(Settings):
        box_side: Share = 2 / 3
        pseudo_weight: Share = 0.5
        teacher_keeps_largest: tuple[int, ...] = ()

    @classmethod
    def settings(cls, planned: SegmentationPlan, effort: str) -> Decisions:
        decisions = super().settings(planned, effort)
        decisions |= because("As published.", "schedule", decay_power=0.0)
        if effort == PAPER:
            decisions |= because("The paper's protocol.", "schedule", steps=40_000)
        reason = "As published, for the labels that are in one piece in the labelled scans."
        return decisions | because(
            reason, "method", teacher_keeps_largest=planned.inference.keep_largest
        )

    def stages(self) -> list[Stage]:
        return [Stage(0.25, "none"), Stage(1.0, "raw")]

    def losses(self, step: Step) -> dict[str, Tensor]:
        images, truth = self.labelled_crops(step)
        half = len(images) // 2
        first, second = images[:half], images[half : 2 * half]
        area = self.options.box_side ** (images.ndim - 2)
        from_first = random_boxes(first, area, area)
        from_first[1::2] = ~from_first[1::2]  # every other pair is pasted the other way round
        logits = step.network(torch.where(from_first, first, second))
        if step.stage.unlabelled == "none":
            target = torch.where(from_first, truth[:half], truth[half : 2 * half])
            return {"pasted": pasted_loss(logits, target, from_first, pseudo_weight=1.0)}
        target = torch.where(from_first, truth, self._pseudo_labels(step.teacher(second)))
        weight = self.options.pseudo_weight
        # The paper adds up the two directions, which are pooled here.
        return {"pasted": 2 * pasted_loss(logits, target, from_first, pseudo_weight=weight)}

    def _pseudo_labels(self, logits: Tensor) -> Tensor:
        best = logits.max(dim=1, keepdim=True).indices
        single = [i for i, v in enumerate(self.labels) if v in self.options.teacher_keeps_largest]
        volumes = best.cpu().numpy().reshape(len(best), -1, *best.shape[-2:])
        cleaned = torch.from_numpy(np.stack([keep_largest(volume, single) for volume in volumes]))
        return one_hot(cleaned.view(best.shape).to(best.device), len(self.labels))
