"""MRSL and MRSSL, for knee MRI from several centres, and the rivals in their paper."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat
from torch import Tensor, nn

from fewscan.augmentation.mraugment import LEVELS, mraugment
from fewscan.methods.base import PAPER, Step
from fewscan.methods.classification import ClassificationMethod, cross_entropy, published_protocol
from fewscan.methods.losses import gaussian_ramp, hardened
from fewscan.networks.base import batch_norms
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.planning.draft import Decisions, because
from fewscan.planning.settings import Settings, Share

LevelNumber = Annotated[int, Field(ge=0, lt=len(LEVELS))]
_SLICES = 24


def squared_difference(first: Tensor, second: Tensor) -> Tensor:
    """The mean over scans and classes of (softmax(first) − softmax(second))²."""
    return F.mse_loss(first.softmax(dim=1), second.softmax(dim=1))


def fixmatch_loss(strong: Tensor, weak: Tensor, threshold: float) -> Tensor:
    """mean(1[max q ≥ threshold] · CE(strong, argmax q)), q = softmax(weak) (Sohn et al., 2020)."""
    sure = weak.softmax(dim=1).amax(dim=1) >= threshold
    return (cross_entropy(strong, hardened(weak)) * sure).mean()


def uda_loss(strong: Tensor, weak: Tensor, threshold: float, temperature: float) -> Tensor:
    """mean(1[max softmax(weak) ≥ threshold] · KL(softmax(weak / T) ‖ softmax(strong))).

    Xie et al., 2020.
    """
    sure = weak.softmax(dim=1).amax(dim=1) >= threshold
    sharp = (weak / temperature).log_softmax(dim=1)
    return ((sharp.exp() * (sharp - strong.log_softmax(dim=1))).sum(dim=1) * sure).mean()


@contextmanager
def _statistics_kept(network: nn.Module) -> Iterator[None]:
    """Batch norms still go by each batch, but leave their running statistics alone."""
    norms = batch_norms(network)
    for norm in norms:
        norm.track_running_stats = False
    try:
        yield
    finally:
        for norm in norms:
            norm.track_running_stats = True


class MRSL(ClassificationMethod):
    class Options(Settings):
        level: LevelNumber = 2
        """Of MRAugment, for the labelled scans."""
        noise: NonNegativeFloat = 0.0
        """Above 0, Gaussian noise of this deviation takes MRAugment's place."""
        flip: bool = True

    has_paper_schedule = True
    selects_by = "auc"
    epochs = 100
    search_space: ClassVar[dict[str, list[Any]]] = {"level": [0, 1, 2, 3]}

    @classmethod
    def settings(cls, planned: ClassificationPlan, effort: str) -> Decisions:
        reason, flat = "Our reading of the paper.", planned.preprocessing.slices == 1
        batch = (16 if effort == PAPER else planned.sampling.batch) * (1 + cls.needs_unlabelled)
        decisions = (
            published_protocol(effort, unlabelled=cls.needs_unlabelled)
            | because(reason, "preprocessing", layout="stack", slices=1 if flat else _SLICES)
            | because(reason, "preprocessing", normalisation="nyul", fill=True)
            | because(reason, "sampling", batch=batch, balance=1.0)
            | because(reason, "schedule", optimiser="adamw", rate=3e-4, weight_decay=1e-4)
            | because(reason, "schedule", cosine=True)
            | because("Unless it changes a class.", "method", flip=planned.inference.mirrored)
        )
        if effort == PAPER:
            decisions |= because(reason, "preprocessing", size=(224, 224))
        return decisions

    def perturbed(self, planes: Tensor, level: int) -> Tensor:
        if self.options.noise:
            return planes + self.options.noise * torch.randn_like(planes)
        return mraugment(planes, LEVELS[level], flip=self.options.flip)

    def losses(self, step: Step) -> dict[str, Tensor]:
        planes = self.posed(step)
        if not self.options.noise:
            return self.terms(step, planes)
        # Prediction is of clean scans, which the statistics of noisy ones would throw far off.
        with torch.no_grad():
            self.forward(step, planes)
        with _statistics_kept(step.network):
            return self.terms(step, planes)

    def terms(self, step: Step, planes: Tensor) -> dict[str, Tensor]:
        outputs = self.forward(step, self.perturbed(planes, self.options.level))
        return {"cross-entropy": self.supervised(step, outputs, cross_entropy)}


class MRSSL(MRSL):
    """L = CE + w(t) · consistency between a strong and a weak view of each unlabelled scan."""

    class Options(MRSL.Options):
        level: LevelNumber = 1
        strong: LevelNumber = 3
        weak: LevelNumber = 0
        weight: NonNegativeFloat = 10.0
        ramp: Share = 0.3
        """The progress at which the weight reaches its maximum."""

    needs_unlabelled = True
    trains_weak_view: ClassVar[bool] = False
    search_space: ClassVar[dict[str, list[Any]]] = {
        "weight": [1, 3, 10, 30],
        "level": [0, 1, 2],
        "strong": [2, 3, 4],
    }

    def consistency(self, strong: Tensor, weak: Tensor) -> Tensor:
        return squared_difference(strong, weak)

    def terms(self, step: Step, planes: Tensor) -> dict[str, Tensor]:
        options, rows = self.options, step.stage.labelled_rows(len(planes))
        views = [
            self.perturbed(planes[:rows], options.level),
            self.perturbed(planes[rows:], options.strong),
        ]
        with torch.set_grad_enabled(self.trains_weak_view):
            weak = self.forward(step, self.perturbed(planes[rows:], options.weak))
        outputs = self.forward(step, torch.cat(views))
        weight = options.weight * (
            gaussian_ramp(step.progress / options.ramp) if options.ramp else 1
        )
        return {
            "cross-entropy": self.supervised(step, [raw[:rows] for raw in outputs], cross_entropy),
            "consistency": weight * self._summed([raw[rows:] for raw in outputs], weak),
        }

    def _summed(self, strong: Sequence[Tensor], weak: Sequence[Tensor]) -> Tensor:
        return torch.stack(list(map(self.consistency, strong, weak))).sum()


class PiModel(MRSSL):
    """Two equally perturbed passes agree, with gradients through both (Laine and Aila, 2017)."""

    class Options(MRSSL.Options):
        strong: LevelNumber = 1
        weak: LevelNumber = 1

    trains_weak_view = True


class FixMatch(MRSSL):
    class Options(MRSSL.Options):
        weight: NonNegativeFloat = 1.0
        ramp: Share = 0.0
        confidence: Share = 0.95

    def consistency(self, strong: Tensor, weak: Tensor) -> Tensor:
        return fixmatch_loss(strong, weak, self.options.confidence)


class UDA(MRSSL):
    class Options(FixMatch.Options):
        confidence: Share = 0.8
        temperature: PositiveFloat = 0.4

    def consistency(self, strong: Tensor, weak: Tensor) -> Tensor:
        return uda_loss(strong, weak, self.options.confidence, self.options.temperature)
