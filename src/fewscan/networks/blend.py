"""A fine-tuned classifier, and a frozen probe whose opinion is weighed in."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from fewscan.networks.classifier import Classifier
from fewscan.networks.heads import log_probabilities
from fewscan.networks.probe import Probe
from fewscan.planning.classification_settings import Inference

Weights = Sequence[Sequence[float]]
"""For each target, those of the classifier's and the probe's log-probabilities."""


class Blend(nn.Module):
    def __init__(
        self, classifier: Classifier, probe: Probe | None, settings: Inference, weights: Weights
    ) -> None:
        super().__init__()
        self.classifier, self.probe = classifier, probe
        self.settings, self.weights = settings, weights

    def forward(self, exams: Tensor, sizes: Tensor) -> dict[str, Tensor]:
        """For each target its probabilities, and the classifier's own score if it gives one."""
        raw, outputs = self.tuned(exams), {}
        for number, logs in enumerate(self.blended(raw, exams, sizes)):
            outputs[f"probabilities_{number}"] = logs.exp()
            if self.classifier.heads[number].output in ("ordinal", "regression"):
                outputs[f"score_{number}"] = raw[number][:, -1]
        return outputs

    def tuned(self, exams: Tensor, *, mirror: bool = True) -> list[Tensor]:
        """The classifier's raw outputs for each target."""
        exams = self.cropped(exams)
        if not (mirror and self.settings.mirrored):
            return list(self.classifier(exams))
        outputs = self.classifier(torch.cat([exams, exams.flip(-1)]))
        return [raw.unflatten(0, (2, -1)).mean(dim=0) for raw in outputs]

    def cropped(self, exams: Tensor) -> Tensor:
        if self.settings.crop is None:
            return exams
        rows, columns = self.settings.crop
        top, left = (exams.shape[-2] - rows) // 2, (exams.shape[-1] - columns) // 2
        return exams[..., top : top + rows, left : left + columns]

    def read(self, raw: Sequence[Tensor]) -> list[Tensor]:
        """Log-probabilities from the classifier's raw outputs."""
        heads: Any = self.classifier.heads
        return [log_probabilities(r, h.output, h.classes) for r, h in zip(raw, heads, strict=True)]

    def blended(self, raw: Sequence[Tensor], exams: Tensor, sizes: Tensor) -> list[Tensor]:
        logs = probed = self.read(raw)
        if self.probe is not None:
            probed = self.probe.read(self.probe.features(exams, sizes))
        return [
            (first * own + second * other).log_softmax(dim=1)
            for own, other, (first, second) in zip(logs, probed, self.weights, strict=True)
        ]
