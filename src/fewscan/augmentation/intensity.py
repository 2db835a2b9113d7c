"""Changes of brightness and texture, drawn for each sample. Images are (batch, channels, ...)."""

import torch
from torch import Tensor

from fewscan.augmentation.spatial import enlarge


def vary_appearance(images: Tensor, strength: float) -> Tensor:
    """Gamma, shading, blur or sharpening, contrast and noise, for values mostly from 0 to 1."""
    if strength == 0:
        return images
    gamma = uniform(images, -0.5 * strength, 0.5 * strength).exp()
    images = images.sign() * images.abs().clamp_min(1e-6) ** gamma
    shading = images.new_empty(len(images), 1, *[3] * (images.ndim - 2)).normal_(0, 0.2 * strength)
    images = images * enlarge(shading, images.shape[2:]).exp()
    images = torch.lerp(images, blur(images), uniform(images, -0.7 * strength, 1.0 * strength))
    images = scale_contrast(images, uniform(images, -0.3 * strength, 0.3 * strength).exp())
    images = images + uniform(images, -0.1 * strength, 0.1 * strength)
    if images.shape[1] > 1:
        gains = images.new_empty(*images.shape[:2], *[1] * (images.ndim - 2))
        images = images * gains.normal_(1, 0.05 * strength)
    return images + torch.randn_like(images) * (0.06 * strength * uniform(images, 0, 1) ** 2)


def jitter_and_blur(images: Tensor, jitter: float) -> Tensor:
    """UniMatch's strong view: brightness and contrast 80% of the time, blur 50%."""
    changed = images * uniform(images, 1 - jitter, 1 + jitter)
    changed = scale_contrast(changed, uniform(images, 1 - jitter, 1 + jitter))
    images = torch.where(uniform(images, 0, 1) < 0.8, changed, images)
    amount = uniform(images, 0, 1) * (uniform(images, 0, 1) < 0.5)
    return torch.lerp(images, blur(blur(blur(images))), amount)


def scale_contrast(images: Tensor, factor: Tensor) -> Tensor:
    mean = images.mean(dim=tuple(range(1, images.ndim)), keepdim=True)
    return mean + (images - mean) * factor


def blur(images: Tensor) -> Tensor:
    """The filter (1, 2, 1) / 4 along each spatial axis."""
    for axis in range(2, images.ndim):
        size = images.shape[axis]
        edges = images.narrow(axis, 0, 1), images.narrow(axis, size - 1, 1)
        padded = torch.cat([edges[0], images, edges[1]], dim=axis)
        sides = padded.narrow(axis, 0, size) + padded.narrow(axis, 2, size)
        images = sides.add_(images, alpha=2).mul_(0.25)
    return images


def uniform(like: Tensor, low: float, high: float) -> Tensor:
    """One random number for each sample, shaped to broadcast over it."""
    return like.new_empty(len(like), *[1] * (like.ndim - 1)).uniform_(low, high)
