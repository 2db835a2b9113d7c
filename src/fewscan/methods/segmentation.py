"""What segmentation methods share: their crops, and the protocol of the published ones."""

import torch
from torch import Tensor

from fewscan.augmentation.intensity import vary_appearance
from fewscan.augmentation.spatial import resample
from fewscan.methods.base import PAPER, Method, Step
from fewscan.methods.losses import hardened, known, one_hot
from fewscan.planning.draft import Decisions, because
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.planning.settings import Augmentation

PAPER_STEPS = {2: 30_000, 3: 15_000}
_SHORT_STEPS = {"quick": 400, "standard": 2000, "thorough": 8000}


class SegmentationMethod(Method[SegmentationPlan]):
    """A batch holds windows of "images" and "classes", and the "lattices" that cut their crops."""

    Plan = SegmentationPlan

    def __init__(self, plan: SegmentationPlan, labels: tuple[int, ...]) -> None:
        super().__init__(plan)
        self.labels = labels

    def crops(self, step: Step) -> tuple[Tensor, Tensor]:
        """Augmented images, and soft one-hot targets.

        These are all zero where nobody labelled a scan, and all background for raw unlabelled rows.
        """
        images, classes = step.batch["images"].float(), step.batch["classes"]
        stacked = torch.cat([images, one_hot(classes, len(self.labels) + 1)[:, 1:]], dim=1)
        crops = resample(stacked, step.batch["lattices"], self.plan.sampling.crop)
        images, others = crops.split([images.shape[1], len(self.labels)], dim=1)
        targets = torch.cat([1 - others.sum(dim=1, keepdim=True), others[:, :-1]], dim=1)
        return vary_appearance(images, self.plan.augmentation.intensity), targets


class PublishedMethod(SegmentationMethod):
    """The network, optimiser and augmentation that the papers on ACDC and the left atrium share."""

    needs_unlabelled = True
    has_paper_schedule = True

    def labelled_crops(self, step: Step) -> tuple[Tensor, Tensor]:
        """All images, and hard targets for the labelled ones, which come first."""
        images, targets = self.crops(step)
        targets = targets[: step.stage.labelled_rows(len(images))]
        return images, hardened(targets) * (known(targets) > 0.5)

    @classmethod
    def settings(cls, planned: SegmentationPlan, effort: str) -> Decisions:
        axes, reason = planned.preprocessing.dimensions, "As published."
        decisions = (
            because(reason, "preprocessing", layout="2d" if axes == 2 else "3d")
            | because(reason, "network", architecture="mcnet", encoder=None)
            | because(reason, "network", widths=(16, 32, 64, 128, 256))
            | because(reason, "schedule", optimiser="sgd", rate=0.01, weight_decay=1e-4)
            | because(reason, "schedule", warmup=0.0, decay_power=0.9, averaging=0.99)
            | because(reason, "schedule", calibrate=False, freeze_norms=1.0)
            | because(reason, "inference", views=((),), keep_largest=(), joined=False, taper=False)
            | because(reason, "sampling", look_alikes=False)
            | _augmentation(planned)
        )
        return decisions | (_whole(planned) if effort == PAPER else _shortened(planned, effort))


def _augmentation(planned: SegmentationPlan) -> Decisions:
    mirror = tuple(axis for axis in planned.augmentation.mirror if axis > 0)
    turns = Augmentation(mirror=mirror, quarter_turns=len(mirror) == 2)
    if planned.preprocessing.dimensions == 2:
        turns = turns.model_copy(
            update={"turn_share": 0.5, "rotation": 20.0, "rotation_share": 0.25}
        )
    reason = "As published, but without mirrors and turns that would change a label's meaning."
    return because(reason, "augmentation", **dict(turns))


def _whole(planned: SegmentationPlan) -> Decisions:
    axes, reason = planned.preprocessing.dimensions, "The paper's protocol."
    decisions = because(reason, "schedule", steps=PAPER_STEPS[axes], precision="float32")
    decisions |= because(reason, "sampling", foreground_share=0.0)
    crop: tuple[int, ...]
    stride: tuple[int, ...]
    if axes == 2:
        crop, stride, batch = (256, 256), (256, 256), 24
        decisions |= because(reason, "preprocessing", resize=crop, normalisation="minmax")
    else:
        crop, stride, batch = (80, 112, 112), (4, 18, 18), 4
        window = planned.preprocessing.window
        decisions |= because(reason, "preprocessing", normalisation="zscore", window=window)
        decisions |= because(reason, "preprocessing", spacing=(None, None, None))
    decisions |= because(reason, "sampling", crop=crop, batch=batch)
    return decisions | because(reason, "inference", tile=crop, stride=stride, pad=True)


def _shortened(planned: SegmentationPlan, effort: str) -> Decisions:
    reason = f"The {effort} effort, on the planner's small crops; --effort paper runs it all."
    crop = tuple(max(32, -(-side // 16) * 16) for side in planned.sampling.crop)
    return because(reason, "schedule", steps=_SHORT_STEPS[effort]) | because(
        reason, "sampling", crop=crop, batch=max(4, planned.sampling.batch)
    )
