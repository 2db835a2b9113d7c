"""What detection methods share, and the default: a heat map, with hard negatives in rounds."""

from typing import Annotated, ClassVar

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from fewscan.augmentation.intensity import vary_appearance
from fewscan.augmentation.spatial import resample
from fewscan.methods.base import Method, Stage, Step
from fewscan.methods.losses import dice_losses
from fewscan.planning.detection_settings import DetectionPlan
from fewscan.planning.draft import Decisions, because
from fewscan.planning.settings import Settings

_ENTROPY_WEIGHT = 20  # lesions cover about a hundredth of a crop


class DetectionMethod(Method[DetectionPlan]):
    """A batch holds windows of "images", targets from 0 to 255 as "classes", and "lattices"."""

    Plan = DetectionPlan
    mines: ClassVar[bool] = False
    """Whether each round's crops include the model's own false positives."""
    floors: ClassVar[tuple[float, ...]] = ()
    """Of the map, among which validation chooses."""

    def stages(self) -> list[Stage]:
        return [Stage(1.0, "none")]

    def judging(self) -> Method[DetectionPlan] | None:
        """What trains the second network, if there is one."""
        return None

    def target(self, distances: np.ndarray, radius: float) -> np.ndarray:
        """From 0 to 1, at these `distances` from a lesion's centre. Both are in working pixels."""
        return np.asarray(distances <= max(radius, 1), dtype=np.float32)

    def crops(self, step: Step) -> tuple[Tensor, Tensor]:
        stacked = torch.cat([step.batch["images"].float(), step.batch["classes"] / 255], dim=1)
        crops = resample(stacked, step.batch["lattices"], self.plan.sampling.crop)
        return vary_appearance(crops[:, :-1], self.plan.augmentation.intensity), crops[:, -1:]


class HeatMap(DetectionMethod):
    class Options(Settings):
        rounds: tuple[Annotated[float, Field(gt=0, lt=1)], ...] = (0.25, 0.5, 0.7)
        """The progress at which look-alikes are sought, and unlabelled scans labelled."""

    mines = True

    def stages(self) -> list[Stage]:
        first, *later = sorted({*self.options.rounds, 1.0})
        # A model that has not yet met its look-alikes would pass them on as lesions.
        return [
            Stage(first, "none"),
            *(Stage(e, "pseudo" if n else "none") for n, e in enumerate(later)),
        ]

    def target(self, distances: np.ndarray, radius: float) -> np.ndarray:
        return np.asarray(np.exp(-0.5 * (distances / max(1.0, 0.55 * radius)) ** 2))

    def losses(self, step: Step) -> dict[str, Tensor]:
        images, heat = self.crops(step)
        logs = step.network(images).float().contiguous().log_softmax(dim=1)
        return {
            "cross-entropy": -_ENTROPY_WEIGHT * torch.lerp(logs[:, :1], logs[:, 1:], heat).mean(),
            "dice": dice_losses(logs[:, 1:].exp(), heat, squared=True, smooth=1.0)[0],
        }


class LabelledHeatMap(HeatMap):
    """The same steps, on the labelled scans alone."""

    @classmethod
    def settings(cls, planned: DetectionPlan, effort: str) -> Decisions:
        return because("The method is supervised.", "sampling", use_unlabelled=False)
