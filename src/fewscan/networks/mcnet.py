"""MC-Net+ (Wu et al., 2022): a U-Net in 2D and a V-Net in 3D, with one to three decoders."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewscan.networks.base import CONV, LINEAR, Segmenter, normed
from fewscan.planning.segmentation_settings import Network

_UPSAMPLING = {2: ("linear", "transposed", "nearest"), 3: ("transposed", "linear", "nearest")}
_UNET_DROPOUT = (0.05, 0.1, 0.2, 0.3, 0.5, 0.5)


def _unet_block(before: int, after: int, dropout: float = 0.0) -> nn.Module:
    return nn.Sequential(
        normed(nn.Conv2d(before, after, 3, padding=1), 2, after, slope=0.01),
        nn.Dropout(dropout),
        normed(nn.Conv2d(after, after, 3, padding=1), 2, after, slope=0.01),
    )


def _vnet_stage(before: int, after: int, level: int) -> nn.Module:
    widths = [before] + [after] * min(level + 1, 3)
    return nn.Sequential(
        *(normed(nn.Conv3d(a, b, 3, padding=1), 3, b) for a, b in pairwise(widths))
    )


def _encoder_level(axes: int, before: int, after: int, level: int) -> nn.Module:
    if axes == 2:
        block = _unet_block(before, after, _UNET_DROPOUT[level])
        return nn.Sequential(nn.MaxPool2d(2), block) if level else block
    if level == 0:
        return _vnet_stage(before, after, level)
    down = normed(nn.Conv3d(before, after, 2, stride=2), 3, after)
    return nn.Sequential(down, _vnet_stage(after, after, level))


def _upsampler(axes: int, before: int, after: int, kind: str) -> nn.Module:
    if kind == "transposed":
        if axes == 2:
            return nn.ConvTranspose2d(before, after, 2, stride=2)
        return normed(nn.ConvTranspose3d(before, after, 2, stride=2), 3, after)
    enlarge = (
        nn.Upsample(scale_factor=2, mode=LINEAR[axes], align_corners=True)
        if kind == "linear"
        else nn.Upsample(scale_factor=2)
    )
    if axes == 2:
        return nn.Sequential(nn.Conv2d(before, after, 1), enlarge)
    return nn.Sequential(enlarge, normed(nn.Conv3d(before, after, 3, padding=1), 3, after))


class _Decoder(nn.Module):
    def __init__(self, axes: int, classes: int, settings: Network, upsampling: str) -> None:
        super().__init__()
        widths = settings.widths
        self.axes = axes
        self.ups = nn.ModuleList(_upsampler(axes, b, a, upsampling) for a, b in pairwise(widths))
        self.blocks = nn.ModuleList(
            _unet_block(2 * width, width) if axes == 2 else _vnet_stage(width, width, level)
            for level, width in enumerate(widths[:-1])
        )
        self.head = (
            nn.Conv2d(widths[0], classes, 3, padding=1)
            if axes == 2
            else nn.Sequential(nn.Dropout3d(0.5), nn.Conv3d(widths[0], classes, 1))
        )
        coarse = widths[1:-1] if settings.multi_scale else ()
        self.coarse_heads = nn.ModuleList(CONV[axes](width, classes, 1) for width in coarse)

    def forward(self, features: list[Tensor], *, all_scales: bool = False) -> list[Tensor]:
        """Full-size logits from the finest level and, if asked, from the coarser ones."""
        levels = [features[-1]]
        for level in reversed(range(len(self.ups))):
            skip, up = features[level], self.ups[level](levels[0])
            merged = torch.cat([skip, up.to(skip.dtype)], dim=1) if self.axes == 2 else skip + up
            levels.insert(0, self.blocks[level](merged))
        logits = [self.head(levels[0])]
        if all_scales:
            logits += [
                F.interpolate(head(level), size=logits[0].shape[2:], mode=LINEAR[self.axes])
                for head, level in zip(self.coarse_heads, levels[1:], strict=False)
            ]
        return logits


class MCNet(Segmenter):
    """Predicts with its first decoder. With only that one, it is the plain U-Net or V-Net."""

    def __init__(self, axes: int, channels: int, classes: int, settings: Network) -> None:
        super().__init__(classes)
        self.stride = 2 ** (len(settings.widths) - 1)
        self.encoder = nn.ModuleList(
            _encoder_level(axes, before, after, level)
            for level, (before, after) in enumerate(pairwise((channels, *settings.widths)))
        )
        self.bottleneck_dropout = nn.Dropout3d(0.5) if axes == 3 else nn.Identity()
        self.decoders = nn.ModuleList(
            _Decoder(
                axes, classes, settings, _UPSAMPLING[axes][0 if settings.identical_decoders else n]
            )
            for n in range(settings.decoders)
        )

    def encode(self, images: Tensor) -> list[Tensor]:
        features = [images]
        for level in self.encoder:
            features.append(level(features[-1]))
        return [*features[1:-1], self.bottleneck_dropout(features[-1])]

    def decode(self, features: list[Tensor]) -> Tensor:
        logits: Tensor = self.decoders[0](features)[0]
        return logits

    def all_logits(self, images: Tensor) -> list[tuple[Tensor, ...]]:
        """For each scale, every decoder's logits."""
        features = self.encode(images)
        outputs = (decoder(features, all_scales=True) for decoder in self.decoders)
        return list(zip(*outputs, strict=True))

    def uncertainty(self, features: list[Tensor], probabilities: Tensor) -> Tensor:
        """The variance of the decoders' probabilities, summed over classes."""
        if len(self.decoders) == 1:
            return super().uncertainty(features, probabilities)
        others = [decoder(features)[0].float().softmax(dim=1) for decoder in self.decoders[1:]]
        spread = torch.stack([probabilities, *others]).var(dim=0, correction=0)
        return spread.sum(dim=1, keepdim=True)
