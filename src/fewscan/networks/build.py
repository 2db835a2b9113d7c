"""From settings to a network."""

from pathlib import Path

from torch import nn

from fewscan.networks.base import Segmenter
from fewscan.networks.light_unet import LightUNet, PlainEncoder
from fewscan.networks.mcnet import MCNet
from fewscan.planning.settings import Network, Preprocessing


def build_segmenter(
    settings: Network, preprocessing: Preprocessing, classes: int, weights: Path | None = None
) -> Segmenter:
    """`classes` counts the background. `weights` are the encoder's pretrained ones."""
    axes = preprocessing.dimensions
    channels = preprocessing.channels * (2 * preprocessing.neighbours + 1)
    if settings.architecture == "mcnet":
        return MCNet(axes, channels, classes, settings)
    encoder: nn.Module
    if settings.encoder:
        from fewscan.networks.pretrained import TimmEncoder  # importing timm takes seconds

        encoder = TimmEncoder(settings.encoder, channels, 2 ** len(settings.widths), weights)
    else:
        encoder = PlainEncoder(axes, channels, settings.widths)
    return LightUNet(encoder, axes, classes, settings.widths)
