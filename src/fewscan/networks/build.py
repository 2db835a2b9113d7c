"""From settings to a network."""

from collections.abc import Sequence
from pathlib import Path

from torch import nn

from fewscan.networks.asn import ASN
from fewscan.networks.base import Segmenter
from fewscan.networks.classifier import Classifier
from fewscan.networks.inflate import inflate
from fewscan.networks.judge import Judge
from fewscan.networks.light_unet import LightUNet, PlainEncoder
from fewscan.networks.mcnet import MCNet
from fewscan.networks.probe import Probe
from fewscan.planning import classification_settings as whole
from fewscan.planning.detection_settings import Finder
from fewscan.planning.segmentation_settings import Network, Preprocessing

_PLAIN_WIDTHS = (16, 32, 64, 96)


def build_segmenter(
    settings: Network, preprocessing: Preprocessing, classes: int, weights: Path | None = None
) -> Segmenter:
    """`classes` counts the background. `weights` are the encoder's pretrained ones."""
    axes = preprocessing.dimensions
    channels = preprocessing.channels * (2 * preprocessing.neighbours + 1)
    if settings.architecture == "mcnet":
        return MCNet(axes, channels, classes, settings)
    encoder = _encoder(settings, axes, channels, weights)
    return LightUNet(encoder, axes, classes, settings.widths)


def build_classifier(
    settings: whole.Network,
    framing: whole.Framing,
    crop: Sequence[int],
    targets: Sequence[whole.Target],
    weights: Path | None = None,
) -> Classifier:
    axes = 3 if framing.layout == "3d" else 2

    def encoder() -> nn.Module:
        if settings.encoder is None:
            return PlainEncoder(axes, framing.view_channels, _PLAIN_WIDTHS)
        from fewscan.networks.pretrained import TimmFeatures, levels_down_to

        flat = TimmFeatures(
            settings.encoder,
            framing.view_channels,
            lambda strides: levels_down_to(settings.deepest, strides)[-1:],
            weights,
        )
        return inflate(flat) if axes == 3 else flat

    return Classifier(encoder, settings, framing, crop, targets)


def build_probe(
    settings: whole.Network,
    framing: whole.Framing,
    targets: Sequence[whole.Target],
    weights: Path | None = None,
) -> Probe | None:
    if settings.probe is None:
        return None
    from fewscan.networks.pretrained import TimmFeatures, middle_levels

    channels = framing.view_channels if framing.layout == "2.5d" else framing.channels
    encoder = TimmFeatures(settings.probe, channels, middle_levels, weights)
    classes = [len(target.classes) for target in targets]
    return Probe(encoder, framing, classes, spots=settings.spots)


def build_finder(
    settings: Finder, preprocessing: Preprocessing, diameter: float, weights: Path | None = None
) -> Segmenter:
    """Its last map is high at lesions. `diameter` is a typical one's, in working pixels."""
    if settings.architecture == "light-unet":
        return build_segmenter(settings, preprocessing, 2, weights)
    channels = preprocessing.channels
    if settings.architecture in ("asn", "unet"):
        return ASN(channels, settings.widths, reconstructs=settings.architecture == "asn")
    from fewscan.networks.faster_rcnn import BoxFinder

    return BoxFinder(_encoder(settings, 2, channels, weights), channels, diameter)


def build_judge(settings: Finder, channels: int, weights: Path | None = None) -> Judge:
    if settings.judge_encoder is None:
        return Judge(
            PlainEncoder(2, channels, _PLAIN_WIDTHS), _PLAIN_WIDTHS[-1], settings.judged_size
        )
    from fewscan.networks.pretrained import TimmFeatures

    encoder = TimmFeatures(
        settings.judge_encoder, channels, lambda every: [len(every) - 1], weights
    )
    return Judge(encoder, encoder.widths[-1], settings.judged_size)


def _encoder(settings: Network, axes: int, channels: int, weights: Path | None) -> nn.Module:
    if not settings.encoder:
        return PlainEncoder(axes, channels, settings.widths)
    from fewscan.networks.pretrained import TimmEncoder  # importing timm takes seconds

    return TimmEncoder(settings.encoder, channels, 2 ** len(settings.widths), weights)
