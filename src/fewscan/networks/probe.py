"""A frozen encoder whose pooled features feed one linear layer."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.compiler import is_exporting

from fewscan.networks.classifier import as_views, by_series
from fewscan.networks.spots import FEATURES_A_CHANNEL, spot_features
from fewscan.planning.classification import SMALLEST_PROBED
from fewscan.planning.classification_settings import Framing

_GRID = 3
_PIXELS_AT_ONCE = 8 * 224**2


class Probe(nn.Module):
    """Its features come in blocks: what is there, where it is, the scan's size, and its spots."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self, encoder: Any, framing: Framing, classes: Sequence[int], *, spots: bool
    ) -> None:
        super().__init__()
        self.encoder, self.classes = encoder.requires_grad_(False), list(classes)
        self.layout, self.spots = "2.5d" if framing.layout == "2.5d" else "2d", spots
        width, of_spots = sum(encoder.widths), [FEATURES_A_CHANNEL * framing.channels] * spots
        self.blocks = [
            framing.series_count * n for n in (3 * width, _GRID**2 * width, 3, *of_spots)
        ]
        self.register_buffer("weight", torch.zeros(sum(classes), sum(self.blocks)))
        self.register_buffer("bias", torch.zeros(sum(classes)))

    def features(self, exams: Tensor, sizes: Tensor) -> Tensor:
        """`sizes`, (batch, series, 3), are the scans' lengths."""
        views = as_views(exams, self.layout)
        if is_exporting():  # one graph serves every size
            parts = [_enlarged(views)]
        else:
            views = _enlarged(views) if max(views.shape[2:]) < SMALLEST_PROBED else views
            parts = list(views.split(max(1, _PIXELS_AT_ONCE // views[0, 0].numel())))
        what, where = [], []
        for layer in zip(*map(self.encoder, parts), strict=True):
            maps = by_series(torch.cat(layer), exams)
            maps = F.layer_norm(maps.movedim(3, -1), maps.shape[3:4]).movedim(-1, 3)
            over = (2, 4, 5)
            what += [maps.mean(over), maps.amax(over), maps.std(over, correction=0)]
            where.append(_pooled(maps.mean(dim=2).flatten(1, 2)))
        with _in_float32(exams):
            spots = [spot_features(exams)] if self.spots else []
        return torch.cat([each.flatten(1) for each in (*what, *where, sizes.log(), *spots)], dim=1)

    def read(self, features: Tensor) -> list[Tensor]:
        """Each target's log-probabilities."""
        with _in_float32(features):  # the weights are delicate
            logits = F.linear(features, self.weight, self.bias)
        return [each.log_softmax(dim=1) for each in logits.split(self.classes, dim=1)]


def _in_float32(like: Tensor) -> AbstractContextManager[object]:
    kind = like.device.type
    return torch.autocast(kind, enabled=False) if torch.is_autocast_enabled(kind) else nullcontext()


# These two are products with matrices, which ONNX can express for images of any size.


def _enlarged(views: Tensor) -> Tensor:
    """Bilinearly, until the longer side has SMALLEST_PROBED pixels."""
    side: Any = torch.sym_max(*views.shape[2:])
    wanted: Any = torch.sym_max(side, SMALLEST_PROBED)

    def weights(old: int) -> Tensor:
        new = torch.arange(old * wanted // side, device=views.device)
        centres = (
            ((new + 0.5) * side / wanted - 0.5).clamp(min=0).minimum(new.new_full((), old - 1))
        )
        return (1 - (centres[:, None] - torch.arange(old, device=views.device)).abs()).relu()

    with _in_float32(views):
        enlarged = weights(views.shape[2]) @ views @ weights(views.shape[3]).T
    return enlarged.contiguous(memory_format=torch.channels_last)


def _pooled(maps: Tensor) -> Tensor:
    """Adaptive average pooling to a grid."""
    cells = torch.arange(_GRID, device=maps.device)[:, None]

    def weights(old: int) -> Tensor:
        pixels = torch.arange(old, device=maps.device)
        overlaps = ((pixels + 1) * _GRID > cells * old) & (pixels * _GRID < (cells + 1) * old)
        return overlaps.float() / overlaps.float().sum(dim=1, keepdim=True)

    with _in_float32(maps):
        return weights(maps.shape[2]) @ maps @ weights(maps.shape[3]).T
