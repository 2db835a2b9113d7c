"""A detector in PyTorch."""

from torch import Tensor, nn

from fewscan.errors import InputError
from fewscan.networks.base import Segmenter
from fewscan.networks.build import build_finder, build_judge
from fewscan.networks.judge import Judge
from fewscan.tasks.crops import image_shape
from fewscan.tasks.detect.model import Description, DetectionModel
from fewscan.tasks.stored import Shape, StoredModel
from fewscan.training.hardware import Hardware


class _Graph(nn.Module):
    def __init__(self, finder: Segmenter, judge: Judge | None) -> None:
        super().__init__()
        self.finder, self.judge = finder, judge

    def forward(
        self, images: Tensor | None = None, patches: Tensor | None = None
    ) -> dict[str, Tensor]:
        outputs = {}
        if images is not None:
            outputs["heat"] = self.finder.predict(images)[:, -1:]
        if patches is not None and self.judge is not None:
            outputs["chances"] = self.judge(patches).softmax(dim=1)[:, 1]
        return outputs


class TrainableDetector(StoredModel, DetectionModel):
    def __init__(
        self, description: Description, finder: Segmenter, judge: Judge | None, hardware: Hardware
    ) -> None:
        self.finder = hardware.place(finder, description.preprocessing.dimensions)
        self.judge = judge and hardware.place(judge, 2)
        graph = _Graph(finder, judge)
        super().__init__(description, graph, graph, hardware, finder.stride)

    def input_shapes(self) -> dict[str, Shape]:
        network, settings = self.description.network, self.description.preprocessing
        if network.architecture == "faster-rcnn":
            raise InputError("A faster-rcnn model cannot be exported. Predict with its folder.")
        patches = (("candidates", 3), settings.channels, network.patch, network.patch)
        shapes = {"images": image_shape(settings, self.stride)}
        return shapes | {"patches": patches} if network.judge else shapes


def build(description: Description, hardware: Hardware) -> TrainableDetector:
    network, settings = description.network, description.preprocessing
    finder = build_finder(network, settings, description.pixels_across)
    judge = build_judge(network, settings.channels) if network.judge else None
    return TrainableDetector(description, finder, judge, hardware)
