"""Mean Teacher (Tarvainen and Valpola, NeurIPS 2017)."""

import torch
from pydantic import NonNegativeFloat
from torch import Tensor

from fewscan.methods.base import Step
from fewscan.methods.losses import cross_entropy_and_dice, gaussian_ramp, probabilities
from fewscan.methods.segmentation import PublishedMethod
from fewscan.planning.settings import Settings


class MeanTeacher(PublishedMethod):
    """L = (CE + Dice) / 2 + w ramp(progress) mean((p(u) − teacher(u + noise))²)."""

    class Options(Settings):
        consistency_weight: NonNegativeFloat = 0.1
        noise: NonNegativeFloat = 0.1

    def losses(self, step: Step) -> dict[str, Tensor]:
        images, truth = self.labelled_crops(step)
        logits, unlabelled = step.network(images), images[len(truth) :]
        noise = torch.randn_like(unlabelled).clamp(-2, 2) * self.options.noise
        target = probabilities(step.teacher(unlabelled + noise))
        error = (probabilities(logits[len(truth) :]) - target).square().mean()
        return {
            "supervised": cross_entropy_and_dice(logits[: len(truth)], truth),
            "consistency": self.options.consistency_weight * gaussian_ramp(step.progress) * error,
        }
