"""The U-Net of the anomaly separation network, which reconstructs its input or segments it."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewscan.networks.base import Segmenter, normed


def _stage(before: int, after: int) -> nn.Sequential:
    widths = pairwise((before, after, after, after))
    return nn.Sequential(*(normed(nn.Conv2d(a, b, 3, padding=1), 2, b) for a, b in widths))


class ASN(Segmenter):
    """Three convolutions a stage, max pooling, transposed convolutions, concatenated skips."""

    def __init__(self, channels: int, widths: tuple[int, ...], *, reconstructs: bool) -> None:
        super().__init__(2)
        self.stride, self.reconstructs = 2 ** (len(widths) - 1), reconstructs
        self.downs = nn.ModuleList(_stage(*pair) for pair in pairwise((channels, *widths)))
        self.ups = nn.ModuleList(nn.ConvTranspose2d(b, a, 2, stride=2) for a, b in pairwise(widths))
        self.merges = nn.ModuleList(_stage(2 * width, width) for width in widths[:-1])
        self.head = nn.Conv2d(widths[0], channels if reconstructs else 2, 1)

    def encode(self, images: Tensor) -> list[Tensor]:
        features = [self.downs[0](images)]
        for stage in self.downs[1:]:
            features.append(stage(F.max_pool2d(features[-1], 2)))
        return features

    def decode(self, features: list[Tensor]) -> Tensor:
        merged = features[-1]
        for level in reversed(range(len(self.ups))):
            merged = self.merges[level](torch.cat([self.ups[level](merged), features[level]], 1))
        outputs: Tensor = self.head(merged)
        return outputs

    def residual(self, images: Tensor) -> Tensor:
        """|I − f(I)|, as the mean over channels."""
        return (images - self(images).float().sigmoid()).abs().mean(dim=1, keepdim=True)

    def predict(self, images: Tensor, *, uncertainty: bool = False) -> Tensor:
        if not self.reconstructs:
            return super().predict(images)
        rows, columns = images.shape[2:]
        padded = F.pad(images, self.padding(images), "replicate")
        return self.residual(padded)[..., :rows, :columns]
