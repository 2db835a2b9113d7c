"""The default for classes and grades: fine-tuning in rounds, taught by a blend with the probe."""

from functools import partial
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from pydantic import Field, NonNegativeFloat
from torch import Tensor

from fewscan.methods.base import Stage, Step
from fewscan.methods.classification import ClassificationMethod, cross_entropy
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.planning.draft import Decisions, because
from fewscan.planning.settings import Settings, Share

_SHARPENING = 2  # the power to which probabilities are raised
_ALIGNING_STEPS = 20


def ranked_probability_score(logits: Tensor, labels: Tensor) -> Tensor:
    """Σ_k (P(y ≤ k) − Y(y ≤ k))² (Epstein, 1969): distant grades cost more than near ones."""
    return (logits.softmax(dim=1) - labels).cumsum(dim=1).square().sum(dim=1)


def pseudo_labels(
    probabilities: np.ndarray, labelled_shares: np.ndarray, *, graded: bool
) -> np.ndarray:
    """Soft (scans, classes). Classes are sharpened, but a scan may truly lie between two grades.

    Each class's share is set halfway between its predicted one and its share of the labels, as
    the unlabelled scans may have another mix. That keeps a rare class from dying out.
    """
    shares = np.sqrt(probabilities.mean(axis=0) * labelled_shares)
    labels = probabilities.astype(np.float64) ** (1 if graded else _SHARPENING) + 1e-12
    for _ in range(_ALIGNING_STEPS):
        labels *= shares / labels.mean(axis=0).clip(1e-30)
        labels /= labels.sum(axis=1, keepdims=True)
    return labels


class Blended(ClassificationMethod):
    class Options(Settings):
        rounds: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.3, 0.5, 0.7)
        """The progress at which the unlabelled scans are labelled afresh."""
        smoothing: Share = 0.1
        order_weight: NonNegativeFloat = 2.0
        """Of the ranked probability score, for grades."""

    search_space: ClassVar[dict[str, list[Any]]] = {
        "rate": [3e-4, 1e-3, 3e-3],
        "intensity": [0.1, 0.3, 0.8],
        "deepest": [16, 32],
    }

    def stages(self) -> list[Stage]:
        first, *later = sorted({*self.options.rounds, 1.0})
        return [Stage(first, "none"), *(Stage(end, "pseudo") for end in later)]

    def losses(self, step: Step) -> dict[str, Tensor]:
        outputs = self.forward(step, self.posed(step))
        smoothed = partial(_smoothed_cross_entropy, self.options.smoothing)
        losses = {"cross-entropy": self.supervised(step, outputs, smoothed)}
        if self.targets[0].graded:
            order = self.supervised(step, outputs, ranked_probability_score)
            losses["order"] = self.options.order_weight * order
        return losses


class LabelsOnly(Blended):
    """The same steps, on the labelled scans alone."""

    @classmethod
    def settings(cls, planned: ClassificationPlan, effort: str) -> Decisions:
        return because("The method is supervised.", "sampling", use_unlabelled=False)


def _smoothed_cross_entropy(smoothing: float, logits: Tensor, labels: Tensor) -> Tensor:
    return cross_entropy(logits, torch.lerp(labels, labels.mean(1, keepdim=True), smoothing))
