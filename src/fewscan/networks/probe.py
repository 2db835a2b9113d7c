"""A frozen encoder whose pooled features feed one linear layer."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from fewscan.networks.classifier import as_views, by_series
from fewscan.planning.classification import SMALLEST_PROBED
from fewscan.planning.classification_settings import Framing

_GRID = 3
_PIXELS_AT_ONCE = 8 * 224**2


class Probe(nn.Module):
    """Its features come in three blocks: what is there, where it is, and the scan's size."""

    weight: Tensor
    bias: Tensor

    def __init__(
        self, encoder: nn.Module, widths: Sequence[int], framing: Framing, classes: Sequence[int]
    ) -> None:
        super().__init__()
        self.encoder, self.classes = encoder.requires_grad_(False), list(classes)
        self.layout = "2.5d" if framing.layout == "2.5d" else "2d"
        self.blocks = [
            framing.series_count * n for n in (3 * sum(widths), _GRID**2 * sum(widths), 3)
        ]
        self.register_buffer("weight", torch.zeros(sum(classes), sum(self.blocks)))
        self.register_buffer("bias", torch.zeros(sum(classes)))

    def features(self, exams: Tensor, sizes: Tensor) -> Tensor:
        """`sizes`, (batch, series, 3), are the scans' lengths."""
        views = as_views(exams, self.layout)
        if (factor := SMALLEST_PROBED / max(views.shape[2:])) > 1:
            views = F.interpolate(views, scale_factor=factor, mode="bilinear")
        parts = views.split(max(1, _PIXELS_AT_ONCE // views[0, 0].numel()))
        what, where = [], []
        for layer in zip(*map(self.encoder, parts), strict=True):
            maps = by_series(torch.cat(layer), exams)
            maps = F.layer_norm(maps.movedim(3, -1), maps.shape[3:4]).movedim(-1, 3)
            over = (2, 4, 5)
            what += [maps.mean(over), maps.amax(over), maps.std(over, correction=0)]
            where.append(F.adaptive_avg_pool2d(maps.mean(dim=2).flatten(1, 2), _GRID))
        return torch.cat([each.flatten(1) for each in (*what, *where, sizes.log())], dim=1)

    def read(self, features: Tensor) -> list[Tensor]:
        """Each target's log-probabilities. Call it outside autocast: the weights are delicate."""
        logits = F.linear(features, self.weight, self.bias)
        return [each.log_softmax(dim=1) for each in logits.split(self.classes, dim=1)]
