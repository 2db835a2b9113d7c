"""MC-Net+: mutual consistency between decoders (Wu et al., Medical Image Analysis, 2022)."""

from collections.abc import Sequence
from itertools import permutations
from typing import Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from fewscan.errors import InputError
from fewscan.methods.base import Step
from fewscan.methods.losses import dice_losses, gaussian_ramp, known, probabilities
from fewscan.methods.segmentation import PAPER_STEPS, PublishedMethod
from fewscan.planning.draft import Decisions, because
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.planning.settings import Settings

Sharpening = Literal["softmax", "per-channel", "none"]
_STEPS_A_STAIR = 150  # the consistency weight rises in stairs


def sharpen(logits: Tensor, kind: Sharpening, temperature: float) -> Tensor:
    """Targets from logits, (batch, classes, *spatial).

    "per-channel" is the authors' p^(1/T) / (p^(1/T) + (1 − p)^(1/T)), which sums to one for two
    classes only. "softmax", of logits / T, equals it there and is a distribution for any number.
    """
    if kind == "per-channel":
        return torch.sigmoid(torch.logit(probabilities(logits), eps=1e-6) / temperature)
    return probabilities(logits.float() / (temperature if kind == "softmax" else 1))


def mutual_consistency(predictions: Sequence[Tensor], targets: Sequence[Tensor]) -> Tensor:
    """Σ over ordered pairs of decoders i ≠ j of mean((p_i − s_j)²)."""
    pairs = permutations(range(len(predictions)), 2)
    errors = ((predictions[i] - targets[j]).square().mean() for i, j in pairs)
    return sum(errors, start=predictions[0].new_zeros(()))


def supervised_dice(predicted: Tensor, target: Tensor) -> Tensor:
    """Squared Dice over all classes in 2D; plain Dice over the foreground in 3D."""
    predicted = predicted * known(target)
    if predicted.ndim == 4:
        return dice_losses(predicted, target, squared=True, smooth=1e-10).mean()
    return dice_losses(predicted, target, squared=False, smooth=1e-8)[1:].mean()


class MCNetPlus(PublishedMethod):
    """L = λ Σ_i Dice_i + β ramp(stair / R) L_mc, averaged over the scales."""

    needs_unlabelled = False

    class Options(Settings):
        supervised_weight: NonNegativeFloat = 0.5
        consistency_weight: NonNegativeFloat = 0.1
        ramp_stairs: PositiveInt = 200
        sharpening: Sharpening = "softmax"
        temperature: PositiveFloat = 0.1
        detach_targets: bool = False

    def __init__(self, plan: SegmentationPlan, labels: tuple[int, ...]) -> None:
        if plan.network.architecture != "mcnet":
            raise InputError("mcnet+ needs its own network. Leave the architecture unset.")
        super().__init__(plan, labels)

    @classmethod
    def settings(cls, planned: SegmentationPlan, effort: str) -> Decisions:
        reason = "As published."
        weight, stairs = (0.1, 200) if planned.preprocessing.dimensions == 2 else (1.0, 40)
        return (
            super().settings(planned, effort)
            | because(reason, "network", decoders=3)
            | because(reason, "schedule", decay_power=0.0, averaging=0.0)
            | because(reason, "method", consistency_weight=weight, ramp_stairs=stairs)
        )

    def consistency_weight(self, progress: Tensor) -> Tensor:
        """A shorter schedule climbs the same stairs faster."""
        paper_step = progress * PAPER_STEPS[self.plan.preprocessing.dimensions]
        stair = torch.floor(paper_step / _STEPS_A_STAIR + 1e-4)
        weight: float = self.options.consistency_weight
        return weight * gaussian_ramp(stair / self.options.ramp_stairs)

    def losses(self, step: Step) -> dict[str, Tensor]:
        options = self.options
        images, truth = self.labelled_crops(step)
        dice, consistency = [], []
        for decoders in step.network.all_logits(images):
            predictions = [probabilities(logits) for logits in decoders]
            targets = [sharpen(z, options.sharpening, options.temperature) for z in decoders]
            if options.detach_targets:
                targets = [target.detach() for target in targets]
            dice.append(
                torch.stack([supervised_dice(p[: len(truth)], truth) for p in predictions]).sum()
            )
            consistency.append(mutual_consistency(predictions, targets))
        return {
            "dice": options.supervised_weight * torch.stack(dice).mean(),
            "consistency": self.consistency_weight(step.progress) * torch.stack(consistency).mean(),
        }
