"""A network that gives each target's class or grade for a whole exam."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from fewscan.networks.heads import Head
from fewscan.planning.classification_settings import Framing, Network, Target


def as_views(exams: Tensor, layout: str) -> Tensor:
    """From (batch, series, channels, slice, row, column) to a batch for an encoder."""
    scans = exams.flatten(0, 1)
    if layout == "3d":
        return scans.contiguous(memory_format=torch.channels_last_3d)
    together = {"2d": 1, "2.5d": 3}.get(layout, scans.shape[2])
    views = scans.unflatten(2, (-1, together)).transpose(1, 2).flatten(2, 3).flatten(0, 1)
    return views.contiguous(memory_format=torch.channels_last)


def by_series(maps: Tensor, exams: Tensor) -> Tensor:
    """An encoder's output as float32 (batch, series, view, channels, row, column)."""
    maps = maps.transpose(1, 2).flatten(0, 1) if maps.ndim == 5 else maps
    return maps.float().unflatten(0, (*exams.shape[:2], -1))


class Trunk(nn.Module):
    """From exams to one row of features each, pooled over the views of each series."""

    def __init__(self, encoder: nn.Module, layout: str, pooling: str) -> None:
        super().__init__()
        self.encoder, self.layout, self.pooling = encoder, layout, pooling

    def forward(self, exams: Tensor) -> Tensor:
        maps = by_series(self.encoder(as_views(exams, self.layout))[-1], exams)
        if self.pooling == "flatten":
            return maps.mean(dim=2).flatten(1)
        pooled = [maps.mean(dim=(2, 4, 5))]
        if self.pooling == "mean-max":
            pooled.append(0.3 * maps.amax(dim=(2, 4, 5)))  # about the size of the mean
        return torch.cat(pooled, dim=2).flatten(1)


class Heads(nn.ModuleList):
    def forward(self, features: Tensor) -> list[Tensor]:
        """`features` is (batch, trunks, width), with one trunk in all or one for each head."""
        rows = features.expand(-1, len(self), -1).unbind(dim=1)
        return [head(row) for head, row in zip(self, rows, strict=True)]


class Classifier(nn.Module):
    def __init__(
        self,
        encoder: Callable[[], nn.Module],
        settings: Network,
        framing: Framing,
        crop: Sequence[int],
        targets: Sequence[Target],
    ) -> None:
        super().__init__()
        self.trunks = nn.ModuleList(
            Trunk(encoder(), framing.layout, settings.pooling)
            for _ in (targets if settings.separate else targets[:1])
        )
        # Only flattened features depend on the size, and a small image is quick to try.
        sides = crop if settings.pooling == "flatten" else (64, 64)
        blank = torch.zeros(1, framing.series_count, framing.channels, framing.slices, *sides)
        with torch.no_grad():
            width = self.trunks[0].eval()(blank).shape[1]
        self.heads = Heads(Head(width, len(target.classes), settings) for target in targets)

    def features(self, exams: Tensor) -> Tensor:
        return torch.stack([trunk(exams) for trunk in self.trunks], dim=1)

    def forward(self, exams: Tensor) -> list[Tensor]:
        """Each target's raw outputs, which its `Head` can read."""
        return list(self.heads(self.features(exams)))
