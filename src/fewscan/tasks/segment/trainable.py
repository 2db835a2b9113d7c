"""A segmentation model in PyTorch."""

from pathlib import Path

from torch import Tensor, nn

from fewscan.networks.base import Segmenter
from fewscan.networks.build import build_segmenter
from fewscan.tasks.crops import image_shape
from fewscan.tasks.segment import int8
from fewscan.tasks.segment.model import Description, SegmentationModel
from fewscan.tasks.stored import Shape, StoredModel
from fewscan.training.hardware import Hardware


class _Graph(nn.Module):
    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor, uncertainty: bool = False) -> dict[str, Tensor]:
        return {"probabilities": self.network.predict(images, uncertainty=uncertainty)}


class TrainableSegmenter(StoredModel, SegmentationModel):
    network: Segmenter

    def __init__(self, description: Description, network: Segmenter, hardware: Hardware) -> None:
        hardware.place(network, description.preprocessing.dimensions)
        super().__init__(description, network, _Graph(network), hardware, network.stride)

    def input_shapes(self) -> dict[str, Shape]:
        return {"images": image_shape(self.description.preprocessing, self.stride)}

    def in_int8(self, export: bytes, scans: Path, spacing: tuple[float, ...] | None) -> bytes:
        return int8.quantised(export, self, scans, spacing)


def build(description: Description, hardware: Hardware) -> TrainableSegmenter:
    classes = len(description.classes)
    network = build_segmenter(description.network, description.preprocessing, classes)
    return TrainableSegmenter(description, network, hardware)
