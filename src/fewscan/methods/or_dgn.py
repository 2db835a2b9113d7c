"""OR-DGN, a classifier with an ordinal module, and the heads that it is compared with."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor

from fewscan.augmentation.intensity import scale_contrast, uniform
from fewscan.augmentation.mixing import cut_out
from fewscan.methods.base import PAPER, Step
from fewscan.methods.classification import ClassificationMethod, cross_entropy, published_protocol
from fewscan.metrics.grades import grade_thresholds, score_targets
from fewscan.networks.heads import log_probabilities
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.planning.draft import Decisions, because
from fewscan.planning.settings import Settings, Share

_DISTANCES: dict[str, Any] = {"smooth-l1": F.smooth_l1_loss, "mse": F.mse_loss, "mae": F.l1_loss}
_CROP_SHARE, _CUT_SHARE, _JITTER = 896 / 1024, 100 / 896, 0.1


def smoothed_cross_entropy(raw: Tensor, labels: Tensor, smoothing: float) -> Tensor:
    """The true grade gets 1 − smoothing, and the others share the rest. PyTorch's differs."""
    classes = labels.shape[1]
    smooth = (1 - smoothing) * labels + smoothing / (classes - 1) * (1 - labels)
    return cross_entropy(raw[:, :classes], smooth)


def score_error(raw: Tensor, labels: Tensor, thresholds: Sequence[float], distance: str) -> Tensor:
    """How far the score, which is the last output, lies from the middle of the true grade."""
    middles = score_targets(grade_thresholds(thresholds, labels.shape[1]))
    wanted = sum(middle * labels[:, grade] for grade, middle in enumerate(middles))
    errors: Tensor = _DISTANCES[distance](raw[:, -1], wanted, reduction="none")
    return errors


def negative_log_likelihood(raw: Tensor, labels: Tensor, output: str) -> Tensor:
    """For CORN (Shi et al., 2023), this is the sum of its conditional binary cross-entropies."""
    return -(log_probabilities(raw, output, labels.shape[1]) * labels).sum(dim=1)


class ORDGN(ClassificationMethod):
    """L = (1 − α) · CE + α · distance(s, t), summed over the targets."""

    class Options(Settings):
        alpha: Annotated[float, Field(ge=0, lt=1)] = 0.125
        distance: Literal["smooth-l1", "mse", "mae"] = "smooth-l1"
        smoothing: Share = 0.1
        photograph: bool = True
        """Jitter the colours, and cut out two squares."""

    outputs: ClassVar[tuple[str, ...]] = ("ordinal",)
    has_paper_schedule = True
    needs_grades = True
    selects_by = "accuracy"
    epochs = 180
    search_space: ClassVar[dict[str, list[Any]]] = {
        "alpha": [0.05, 0.125, 0.25, 0.5],
        "distance": list(_DISTANCES),
    }

    @classmethod
    def settings(cls, planned: ClassificationPlan, effort: str) -> Decisions:
        reason, framing = "As published.", planned.preprocessing
        mirror = tuple(axis for axis in planned.augmentation.mirror if axis)
        turns = len(mirror) == 2 and (framing.trim or planned.augmentation.any_angle_share > 0)
        decisions = (
            published_protocol(effort)
            | because(reason, "network", output=cls.outputs[0], hidden=(512,), dropout=0.5)
            | because(reason, "schedule", optimiser="nesterov", momentum=0.95, weight_decay=1e-4)
            | because(reason, "schedule", rate=5e-4, decay_power=0.0, halvings=2)
            | because("Unless it changes a grade.", "augmentation", mirror=mirror)
            | because("Where any pose occurs.", "augmentation", quarter_turns=turns)
        )
        if effort != PAPER:
            short = "The paper's rate suits 180 epochs; a short run would hardly move at it."
            decisions |= because(short, "schedule", rate=1e-2, warmup=0.05)
        if cls.outputs == ("corn",):
            decisions |= because("As CORN counts its outputs.", "inference", decision="median")
        if framing.slices > 1:
            nodules = because(reason, "schedule", rate=1e-3) if effort == PAPER else {}
            return decisions | _for_volumes(planned) | nodules
        side = 1024 if effort == PAPER else 16 * round(max(framing.size) / _CROP_SHARE / 16)
        crop = round(side * _CROP_SHARE)
        if effort == PAPER:
            decisions |= because(reason, "network", encoder="resnet50.a1_in1k")
            decisions |= because(reason, "sampling", batch=6)
        return (
            decisions
            | because(reason, "preprocessing", size=(side, side), normalisation="minmax")
            | because("For fundus photographs.", "preprocessing", graham=framing.trim)
            | because(reason, "inference", crop=(crop, crop))
        )

    def augmented(self, step: Step) -> Tensor:
        planes = self.posed(step)
        if self.options.photograph:
            brightness, contrast, saturation = (
                uniform(planes, 1 - _JITTER, 1 + _JITTER) for _ in range(3)
            )
            planes = scale_contrast(planes * brightness, contrast)
            planes = torch.lerp(planes.mean(dim=1, keepdim=True), planes, saturation)
            planes = cut_out(cut_out(planes, _CUT_SHARE), _CUT_SHARE)
        return planes

    def losses(self, step: Step) -> dict[str, Tensor]:
        outputs, options = self.forward(step, self.augmented(step)), self.options
        output, thresholds = self.plan.network.output, self.plan.network.thresholds
        entropy = partial(smoothed_cross_entropy, smoothing=options.smoothing)
        error = partial(score_error, thresholds=thresholds, distance=options.distance)
        terms = {
            "ordinal": {
                "cross-entropy": (1 - options.alpha, entropy),
                "score": (options.alpha, error),
            },
            "softmax": {"cross-entropy": (1, entropy)},
            "regression": {"score": (1, error)},
        }.get(output, {"likelihood": (1, partial(negative_log_likelihood, output=output))})
        return {
            name: weight * self.supervised(step, outputs, loss)
            for name, (weight, loss) in terms.items()
        }


class Plain(ORDGN):
    outputs = ("softmax",)
    needs_grades = False
    search_space = ClassificationMethod.search_space


class Regression(ORDGN):
    outputs = ("regression",)
    search_space = ClassificationMethod.search_space


class OrdinalLogistic(Regression):
    outputs = ("cumulative",)


class CORN(Regression):
    outputs = ("corn",)


def _for_volumes(planned: ClassificationPlan) -> Decisions:
    reason, framing = "As published for nodules.", planned.preprocessing
    return (
        because(reason, "preprocessing", layout="3d", pixel=framing.pixel, gap=framing.gap)
        | because(reason, "sampling", batch=planned.sampling.batch, balance=1.0)
        | because(reason, "method", alpha=0.5, smoothing=0.0, photograph=False)
    )
