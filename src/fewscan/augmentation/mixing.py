"""Boxes for pasting a part of one sample into another."""

import torch
from torch import Tensor

from fewscan.augmentation.intensity import uniform


def random_boxes(like: Tensor, least: float, most: float, *, share: float = 1.0) -> Tensor:
    """bool, (batch, 1, *spatial): a box in `share` of the samples, anywhere inside the image.

    A box covers from `least` to `most` of the area or volume.
    """
    axes = like.ndim - 2
    side = uniform(like, least, most) ** (1 / axes)
    inside = uniform(like, 0, 1) < share
    for axis, size in enumerate(like.shape[2:]):
        positions = (torch.arange(size, device=like.device) + 0.5) / size
        positions = positions.view(size, *[1] * (axes - 1 - axis))
        start = uniform(like, 0, 1) * (1 - side)
        inside = inside & (positions >= start) & (positions < start + side)
    return inside


def cut_out(images: Tensor, side: float) -> Tensor:
    """Black out a square whose `side` is a share of the image's."""
    return images * ~random_boxes(images, side**2, side**2)
