"""Transfer from a frozen VGG-16, as published for staging COVID-19 on CT."""

from typing import Any, ClassVar, Literal

from torch import Tensor

from fewscan.methods.base import PAPER, Step
from fewscan.methods.classification import (
    ClassificationMethod,
    Loss,
    cross_entropy,
    published_protocol,
)
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.planning.draft import Decisions, because
from fewscan.planning.settings import Settings

_LUNG_WINDOW = (-1350.0, 150.0)  # level −600, width 1500


def squared_error(logits: Tensor, labels: Tensor) -> Tensor:
    return (logits.softmax(dim=1) - labels).square().mean(dim=1)


def focal_loss(logits: Tensor, labels: Tensor) -> Tensor:
    """−(1 − p_y)² log p_y (Lin et al., 2017)."""
    entropy = cross_entropy(logits, labels)
    return (1 - (-entropy).exp()) ** 2 * entropy


_LOSSES: dict[str, Loss] = {
    "cross-entropy": cross_entropy,
    "squared": squared_error,
    "focal": focal_loss,
}


class VGGTransfer(ClassificationMethod):
    class Options(Settings):
        loss: Literal["cross-entropy", "squared", "focal"] = "cross-entropy"

    has_paper_schedule = True
    takes_features = True
    selects_by = "accuracy"
    epochs = 100
    search_space: ClassVar[dict[str, list[Any]]] = {
        "hidden": [[2048], [512], [1024], [2048, 128], [2048, 512], [1024, 128]],
        "activation": ["relu", "leaky-relu", "elu", "tanh", "sigmoid"],
        "loss": list(_LOSSES),
        "optimiser": ["adagrad", "sgd", "rmsprop", "adam", "adadelta"],
        "rate": [1e-4, 1e-5, 1e-3, 1e-2],
        "batch": [15, 5, 10, 20, 30],
    }

    @classmethod
    def settings(cls, planned: ClassificationPlan, effort: str) -> Decisions:
        reason, is_ct = "As published.", planned.preprocessing.normalisation == "ct"
        decisions = (
            published_protocol(effort)
            | because(reason, "preprocessing", fill=True, normalisation="minmax")
            | because(reason, "network", encoder="vgg16.tv_in1k", frozen=True)
            | because(reason, "network", pooling="flatten", hidden=(2048,))
            | because(reason, "sampling", batch=15)
            | because(reason, "schedule", optimiser="adagrad", rate=1e-4, weight_decay=0.0)
            | because(reason, "schedule", decay_power=0.0)
        )
        if is_ct:
            window = {"normalisation": "window", "window": _LUNG_WINDOW}
            decisions |= because("A lung window.", "preprocessing", **window)
        if effort == PAPER or planned.preprocessing.slices == 1:
            decisions |= because(reason, "preprocessing", size=(224, 224))
        return decisions

    def losses(self, step: Step) -> dict[str, Tensor]:
        if self.plan.network.frozen:
            outputs = step.network(step.batch["features"].float())
        else:
            outputs = self.forward(step, self.posed(step))
        return {self.options.loss: self.supervised(step, outputs, _LOSSES[self.options.loss])}
