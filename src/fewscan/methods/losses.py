"""Losses that several methods share. Inputs are (batch, classes, *spatial); results are float32."""

import torch
from torch import Tensor

from fewscan import team


def probabilities(logits: Tensor) -> Tensor:
    return logits.float().contiguous().softmax(dim=1)


def known(target: Tensor) -> Tensor:
    """(batch, 1, *spatial): 1 where a one-hot target has a label, and 0 where it is ignored."""
    return target.sum(dim=1, keepdim=True)


def dice_losses(predicted: Tensor, target: Tensor, *, squared: bool, smooth: float) -> Tensor:
    """For each class, 1 − (2Σpy + s) / (Σp + Σy + s), with sums over the whole batch.

    `squared` puts Σp² + Σy² below the line, as V-Net does (Milletari et al., 2016).
    """
    axes = (0, *range(2, predicted.ndim))
    sizes = predicted.square() + target.square() if squared else predicted + target
    sums = torch.stack([(predicted * target).sum(axes), sizes.sum(axes)])
    shared, total = _over_the_team(sums)
    return 1 - (2 * shared + smooth) / (total + smooth)


def _over_the_team(sums: Tensor) -> Tensor:
    """The batch is that of all processes. Their gradients are averaged, so each one's is scaled."""
    if (size := team.current().size) == 1:
        return sums
    total = sums.detach().clone()
    torch.distributed.all_reduce(total)
    return total + size * (sums - sums.detach())


def cross_entropy_and_dice(logits: Tensor, target: Tensor, where: Tensor | None = None) -> Tensor:
    """(CE + squared Dice over all classes) / 2, as the semi-supervised papers use it.

    `where`, (batch, 1, *spatial), picks the voxels that count.
    """
    logs = logits.float().contiguous().log_softmax(dim=1)
    where = known(target) if where is None else known(target) * where
    entropy = -(logs * target * where).sum() / where.sum().clamp_min(1)
    dice = dice_losses(logs.exp() * where, target * where, squared=True, smooth=1e-5).mean()
    return (entropy + dice) / 2


def one_hot(indices: Tensor, classes: int) -> Tensor:
    """From (batch, 1, *spatial) class indices to float32 (batch, classes, *spatial)."""
    every = torch.arange(classes, device=indices.device, dtype=indices.dtype)
    return (indices == every.view(classes, *[1] * (indices.ndim - 2))).float()


def hardened(scores: Tensor) -> Tensor:
    """The best class of each voxel, one-hot."""
    return one_hot(scores.max(dim=1, keepdim=True).indices, scores.shape[1])


def gaussian_ramp(x: Tensor) -> Tensor:
    """exp(−5 (1 − min(x, 1))²) (Laine and Aila, 2017)."""
    return torch.exp(-5 * (1 - x.clamp(max=1)) ** 2)
