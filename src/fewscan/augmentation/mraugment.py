"""MRAugment: five levels of flip, brightness, contrast, scale, rotation and shift."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from fewscan.augmentation.intensity import scale_contrast, uniform


class Level(NamedTuple):
    brightness: float
    contrast: float
    scale: float
    rotation: float
    """Degrees."""
    shift: float
    """A share of the side."""


LEVELS = (
    Level(0.0, 0.0, 0.0, 0, 0.10),
    Level(0.1, 0.1, 0.3, 15, 0.05),
    Level(0.2, 0.2, 0.3, 25, 0.10),
    Level(0.3, 0.3, 0.3, 35, 0.15),
    Level(0.4, 0.4, 0.3, 45, 0.20),
)


def mraugment(images: Tensor, level: Level, *, flip: bool = True) -> Tensor:
    """(batch, slices, rows, columns). One draw serves all of a scan's slices."""
    images = images * uniform(images, 1 - level.brightness, 1 + level.brightness)
    images = scale_contrast(images, uniform(images, 1 - level.contrast, 1 + level.contrast))
    grid = F.affine_grid(_draw_inverse(images, level, flip), list(images.shape), False)
    return F.grid_sample(images, grid, align_corners=False)


def _draw_inverse(images: Tensor, level: Level, flip: bool) -> Tensor:
    """(batch, 2, 3): from a result's (x, y), each from −1 to 1, to where it takes its value."""

    def either_way(most: float) -> Tensor:
        return uniform(images, -most, most).flatten()

    angle, scale = either_way(math.radians(level.rotation)), 1 + either_way(level.scale)
    side = torch.where(either_way(1) < (0 if flip else -2), -1.0, 1.0)
    cos, sin, aspect = angle.cos() / scale, angle.sin() / scale, images.shape[2] / images.shape[3]
    rows = [side * cos, side * sin * aspect, -sin / aspect, cos]
    linear = torch.stack(rows, dim=1).view(-1, 2, 2)
    shift = torch.stack([either_way(2 * level.shift), either_way(2 * level.shift)], dim=1)
    return torch.cat([linear, -linear @ shift[..., None]], dim=2)
