"""The anomaly separation network with false-positive reduction, and the rivals in its paper."""

from typing import ClassVar

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from scipy import ndimage
from torch import Tensor

from fewscan.methods.base import PAPER, Method, Stage, Step
from fewscan.methods.detection import DetectionMethod
from fewscan.methods.losses import cross_entropy_and_dice
from fewscan.planning.detection_settings import DetectionPlan
from fewscan.planning.draft import Decisions, because
from fewscan.planning.settings import Augmentation, Schedule, Settings, Share

_STEPS = {"quick": 200, "standard": 1000, "thorough": 4000, PAPER: 30_000}
_DILATION = 7  # pixels of the original image


def t_test_loss(
    residuals: Tensor, lesion: Tensor, margin: float, lesion_weight: float, other_weight: float
) -> Tensor:
    """max(β − μ_p, 0) + μ_n + λ_p·σ_p² + λ_n·σ_n², over lesion (p) and other (n) pixels.

    Variances divide by n − 1. An empty group adds nothing, and a single pixel no variance.
    """

    def moments(where: Tensor) -> tuple[Tensor, Tensor]:
        count = where.sum()
        mean = (residuals * where).sum() / count.clamp_min(1)
        return mean, ((residuals - mean).square() * where).sum() / (count - 1).clamp_min(1)

    (high, high_spread), (low, low_spread) = moments(lesion), moments(~lesion)
    gap = (margin - high).clamp_min(0) * lesion.any()
    return gap + low + lesion_weight * high_spread + other_weight * low_spread


class Judging(Method[DetectionPlan]):
    """A batch holds "patches", half of them "true"."""

    def stages(self) -> list[Stage]:
        return [Stage(1.0, "none")]

    def losses(self, step: Step) -> dict[str, Tensor]:
        logits = step.network(step.batch["patches"].float())
        return {"false-positive stage": F.cross_entropy(logits, step.batch["true"])}


class UNet(DetectionMethod):
    """The same network as a plain segmenter."""

    class Options(Settings):
        dilation: NonNegativeFloat = _DILATION
        """Working pixels added to each lesion's radius."""
        judge_rate: PositiveFloat = 1e-3
        judge_steps: PositiveInt = 1000

    has_paper_schedule = True
    floors: ClassVar[tuple[float, ...]] = (0.1, 0.2, 0.3, 0.5, 0.7)
    architecture: ClassVar[str] = "unet"
    has_judge: ClassVar[bool] = False

    @classmethod
    def settings(cls, planned: DetectionPlan, effort: str) -> Decisions:
        reason, steps = "As published.", _STEPS[effort]
        turns = Augmentation(mirror=(1, 2), quarter_turns=True)
        decisions = (
            because(reason, "preprocessing", layout="2d", normalisation="minmax", flatten=0.0)
            | because(reason, "network", architecture=cls.architecture, encoder=None)
            | because(reason, "network", widths=(16, 32, 64, 128), judge=cls.has_judge)
            | because(
                reason, "network", judge_encoder="resnet50.a1_in1k" if cls.has_judge else None
            )
            | because(reason, "augmentation", **dict(turns))
            | because(
                reason, "sampling", crop=(112, 112), foreground_share=1.0, use_unlabelled=False
            )
            | because(
                reason, "schedule", optimiser="adam", rate=1e-4, weight_decay=1e-4, warmup=0.0
            )
            | because(reason, "schedule", decay_power=0.0, averaging=0.0, freeze_norms=1.0)
            | because(reason, "detection", candidates="regions", floor=0.1)
            | because(f"The {effort} effort.", "schedule", steps=steps)
            | because(f"The {effort} effort.", "method", judge_steps=steps // 3)
            | because(reason, "inference", views=((),))
        )
        if effort == PAPER:
            return (
                decisions
                | because(reason, "preprocessing", spacing=(None, None, None))
                | because(reason, "sampling", batch=32)
                | because(reason, "schedule", precision="float32")
                | because(reason, "inference", tile=(112, 112), stride=(56, 56), taper=False)
            )
        reason = "Scaled to a short run at the planner's resolution; --effort paper runs it all."
        pixels = planned.detection.diameter / (planned.preprocessing.spacing[1] or 1)
        return (
            decisions
            | because(reason, "sampling", crop=(56, 56), batch=32)
            | because(reason, "schedule", rate=1e-3)
            | because(reason, "network", patch=28, judged_size=96)
            | because(reason, "method", dilation=round(_DILATION * pixels / 14, 1), judge_rate=1e-2)
        )

    def target(self, distances: np.ndarray, radius: float) -> np.ndarray:
        return super().target(distances, radius + self.options.dilation)

    def judging(self) -> Judging | None:
        schedule = Schedule(
            steps=self.options.judge_steps,
            optimiser="sgd",
            rate=self.options.judge_rate,
            weight_decay=0,
            decay_power=0,
            checkpoint_seconds=self.plan.schedule.checkpoint_seconds,
        )
        plan = self.plan.model_copy(update={"schedule": schedule, "method": {}})
        return Judging(plan) if self.plan.network.judge else None

    def losses(self, step: Step) -> dict[str, Tensor]:
        images, lesion = self.crops(step)
        targets = torch.cat([lesion <= 0.5, lesion > 0.5], dim=1).float()
        return {"segmentation": cross_entropy_and_dice(step.network(images), targets)}


class UNetFPR(UNet):
    has_judge = True


class AnomalySeparation(UNet):
    class Options(UNet.Options):
        margin: Share = 0.8
        lesion_weight: NonNegativeFloat = 1.0
        other_weight: NonNegativeFloat = 0.1

    floors = (0.05, 0.1, 0.2, 0.3, 0.4)
    architecture = "asn"

    def losses(self, step: Step) -> dict[str, Tensor]:
        (images, lesion), options = self.crops(step), self.options
        weights = options.margin, options.lesion_weight, options.other_weight
        return {"t-test": t_test_loss(step.network.residual(images), lesion > 0.5, *weights)}


class AnomalySeparationFPR(AnomalySeparation):
    has_judge = True


class FasterRCNN(DetectionMethod):
    """Ren et al., 2015, with the feature pyramid of Lin et al., 2017."""

    has_paper_schedule = True
    stays_on_device = False

    @classmethod
    def settings(cls, planned: DetectionPlan, effort: str) -> Decisions:
        reason, shared = "As is usual for it.", UNet.settings(planned, effort)
        kept = ("preprocessing", "augmentation", "sampling")
        decisions = (
            {key: decision for key, decision in shared.items() if key.startswith(kept)}
            | because(reason, "network", architecture="faster-rcnn", widths=(32, 48, 64, 96))
            | because(reason, "sampling", crop=(128, 128), batch=8)
            | because(reason, "schedule", optimiser="adamw", rate=5e-4, precision="float32")
            | because(f"The {effort} effort.", "schedule", steps=_STEPS[effort])
        )
        if effort == PAPER:
            decisions |= because(reason, "network", encoder="resnet50.a1_in1k")
        return decisions

    def target(self, distances: np.ndarray, radius: float) -> np.ndarray:
        return super().target(distances, max(radius, 3))  # smaller boxes match no anchor

    def losses(self, step: Step) -> dict[str, Tensor]:
        images, lesion = self.crops(step)
        targets = []
        for mask in (lesion[:, 0] > 0.5).cpu().numpy():
            parts = ndimage.find_objects(ndimage.label(mask)[0])
            corners = [[x.start, y.start, x.stop, y.stop] for y, x in parts]
            boxes = images.new_tensor(corners).view(-1, 4)
            targets.append({"boxes": boxes, "labels": torch.ones_like(boxes[:, 0]).long()})
        return dict(step.network.detector(list(images), targets))
