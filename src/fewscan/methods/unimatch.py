"""UniMatch: one weak view teaches three perturbed ones (Yang et al., CVPR 2023)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from fewscan.augmentation.intensity import jitter_and_blur
from fewscan.augmentation.mixing import random_boxes
from fewscan.methods.base import Step
from fewscan.methods.losses import cross_entropy_and_dice, dice_losses, hardened, probabilities
from fewscan.methods.segmentation import PublishedMethod
from fewscan.planning.settings import Settings, Share


def confident_dice(logits: Tensor, weak: Tensor, *, threshold: float) -> Tensor:
    """Squared Dice against the best class of the probabilities `weak`, where they are confident."""
    confident = weak.amax(dim=1, keepdim=True) >= threshold
    predicted, target = probabilities(logits) * confident, hardened(weak) * confident
    return dice_losses(predicted, target, squared=True, smooth=1e-10).mean()


class UniMatch(PublishedMethod):
    """L = (L_labelled + L_strong1 / 4 + L_strong2 / 4 + L_features / 2) / 2."""

    class Options(Settings):
        threshold: Share = 0.95
        jitter: Share = 0.5
        feature_dropout: Share = 0.5

    def losses(self, step: Step) -> dict[str, Tensor]:
        images, truth = self.labelled_crops(step)
        network, labelled, threshold = step.network, len(truth), self.options.threshold
        drop = F.dropout2d if images.ndim == 4 else F.dropout3d
        features = [
            torch.cat([level, drop(level[labelled:], self.options.feature_dropout)])
            for level in network.encode(images)
        ]
        logits, perturbed = network.decode(features).split([len(images), len(images) - labelled])
        weak = probabilities(logits[labelled:].detach())
        views, targets = zip(
            *(self._strong(images[labelled:], weak) for _ in range(2)), strict=True
        )
        strong = [
            confident_dice(view, target, threshold=threshold)
            for view, target in zip(network(torch.cat(views)).chunk(2), targets, strict=True)
        ]
        return {
            "supervised": cross_entropy_and_dice(logits[:labelled], truth) / 2,
            "strong": (strong[0] + strong[1]) / 8,
            "features": confident_dice(perturbed, weak, threshold=threshold) / 4,
        }

    def _strong(self, images: Tensor, weak: Tensor) -> tuple[Tensor, Tensor]:
        """A strong view, with CutMix from the next image, and its target."""
        images = jitter_and_blur(images, self.options.jitter)
        boxes = random_boxes(images, 0.02, 0.4, share=0.5)
        return (
            torch.where(boxes, images.roll(1, dims=0), images),
            torch.where(boxes, weak.roll(1, dims=0), weak),
        )
