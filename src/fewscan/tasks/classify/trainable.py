"""A model of classes or grades in PyTorch."""

import numpy as np
import torch
from torch import Tensor

from fewscan.networks.blend import Blend, Weights
from fewscan.networks.build import build_classifier, build_probe
from fewscan.networks.classifier import Classifier
from fewscan.networks.probe import Probe
from fewscan.tasks.classify.model import ClassificationModel, Description, Framed
from fewscan.tasks.classify.saliency import smooth_gradients
from fewscan.tasks.stored import Shape, StoredModel
from fewscan.training.hardware import Hardware


class TrainableClassifier(StoredModel, ClassificationModel):
    network: Blend

    def __init__(
        self,
        description: Description,
        classifier: Classifier,
        probe: Probe | None,
        hardware: Hardware,
    ) -> None:
        hardware.place(classifier, 3 if description.preprocessing.layout == "3d" else 2)
        probe = probe and hardware.place(probe, 2)
        blend = Blend(classifier, probe, description.inference, description.blend)
        super().__init__(description, blend, blend, hardware)

    def input_shapes(self) -> dict[str, Shape]:
        """A frame that keeps physical size grows to hold a larger scan."""
        framing = self.description.preprocessing
        rows, columns = framing.size
        grows = bool(framing.gap) and framing.layout != "stack"
        slices = ("slices", framing.slices + 6) if grows else framing.slices
        sides = (("rows", rows + 3), ("columns", columns + 9)) if framing.pixel else framing.size
        series = framing.series_count
        return {"exams": (1, series, framing.channels, slices, *sides), "sizes": (1, series, 3)}

    def features(self, framed: Framed) -> np.ndarray:
        with self.hardware.in_use(), torch.inference_mode(), self.hardware.autocast():
            exams = self.network.cropped(self._tensors(framed)[0])
            return self.network.classifier.features(exams).flatten().cpu().numpy()

    def salient(self, framed: Framed, target: int) -> np.ndarray:
        (exams, sizes), network = self._tensors(framed), self.network

        def logs(varied: Tensor) -> Tensor:
            with self.hardware.autocast():
                raw = network.tuned(varied, mirror=False)
                return network.blended(raw, varied, sizes)[target][0]

        with self.hardware.in_use():
            return smooth_gradients(logs, exams, graded=self.description.targets[target].graded)

    def weigh(self, blend: Weights) -> None:
        self.description = self.description.model_copy(update={"blend": blend})
        self.network.weights = blend

    def drop_probe(self) -> None:
        network = self.description.network.model_copy(update={"probe": None})
        self.description = self.description.model_copy(update={"network": network})
        self.network.probe = None

    def _tensors(self, framed: Framed) -> list[Tensor]:
        return [torch.from_numpy(a).to(self.hardware.device) for a in framed.inputs.values()]


def build(description: Description, hardware: Hardware) -> TrainableClassifier:
    network, framing, targets = description.network, description.preprocessing, description.targets
    crop = description.inference.crop or framing.size
    classifier = build_classifier(network, framing, crop, targets)
    probe = build_probe(network, framing, targets)
    return TrainableClassifier(description, classifier, probe, hardware)
