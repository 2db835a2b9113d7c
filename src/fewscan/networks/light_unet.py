"""The default network: a U-Net that does little work at full resolution."""

import math
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewscan.networks.base import CONV, CONV_UP, Segmenter, normed


def _unit(axes: int, before: int, after: int, stride: int = 1) -> nn.Module:
    return normed(CONV[axes](before, after, 3, stride, padding=1, bias=False), axes, after)


class PlainEncoder(nn.Module):
    """One convolution at full resolution, then two at each halving."""

    def __init__(self, axes: int, channels: int, widths: tuple[int, ...]) -> None:
        super().__init__()
        self.widths = list(widths)
        self.strides = [2**level for level in range(len(widths))]
        self.levels = nn.ModuleList([_unit(axes, channels, widths[0])])
        self.levels.extend(
            nn.Sequential(_unit(axes, before, after, stride=2), _unit(axes, after, after))
            for before, after in pairwise(widths)
        )

    def forward(self, images: Tensor) -> list[Tensor]:
        features = [images]
        for level in self.levels:
            features.append(level(features[-1]))
        return features[1:]


class LightUNet(Segmenter):
    """Skips are added, and each level of the decoder has one 3-wide convolution.

    Where the encoder's finest features are coarser than the image, each predicts the logits of
    all the pixels beneath it. That keeps one-pixel vessels, at almost no cost.
    """

    def __init__(self, encoder: Any, axes: int, classes: int, widths: tuple[int, ...]) -> None:
        super().__init__(classes)
        self.encoder = encoder
        self.stride, self.finest = encoder.strides[-1], encoder.strides[0]
        # Some encoders have a level at stride 1 too.
        widths = (widths[0] // 2, *widths)[-len(encoder.widths) :]
        self.skips = nn.ModuleList(
            CONV[axes](before, after, 1) if before != after else nn.Identity()
            for before, after in zip(encoder.widths, widths, strict=True)
        )
        self.ups = nn.ModuleList(
            CONV_UP[axes](coarse, fine, 2, stride=2, bias=False)
            for fine, coarse in pairwise(widths)
        )
        self.blocks = nn.ModuleList(_unit(axes, width, width) for width in widths)
        kernel = 3 if self.finest > 1 else 1
        self.head = CONV[axes](widths[0], classes * self.finest**axes, kernel, padding=kernel // 2)
        self._start_as_background(classes)

    @torch.no_grad()
    def _start_as_background(self, classes: int) -> None:
        """Spare the first hundreds of steps from learning that most of a scan is background."""
        assert self.head.bias is not None
        weight, bias = (
            part.unflatten(0, (classes, -1)) for part in (self.head.weight, self.head.bias)
        )
        weight.copy_(weight[:, :1].clone())  # neighbouring pixels start out alike
        bias.zero_()
        bias[0] = math.log(10 * (classes - 1))

    def encode(self, images: Tensor) -> list[Tensor]:
        return list(self.encoder(images))

    def decode(self, features: list[Tensor]) -> Tensor:
        merged = self.blocks[-1](self.skips[-1](features[-1]))
        for level in reversed(range(len(self.ups))):
            merged = self.blocks[level](
                self.ups[level](merged) + self.skips[level](features[level])
            )
        logits: Tensor = self.head(merged)
        return F.pixel_shuffle(logits, self.finest) if self.finest > 1 else logits
