"""Training a segmentation model."""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np

from fewscan import team
from fewscan.cohort.cases import Case
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.preprocessing.pipeline import frame_for
from fewscan.progress import log
from fewscan.tasks.crops import CropSampler
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request
from fewscan.tasks.run import Run
from fewscan.tasks.segment.calibration import calibrate
from fewscan.tasks.segment.dataset import Dataset
from fewscan.tasks.segment.examples import (
    cache_examples,
    pseudo_label,
    with_look_alikes,
    within_allowance,
)
from fewscan.tasks.segment.scores import Pair
from fewscan.tasks.segment.setup import Setup
from fewscan.tasks.segment.trainable import TrainableSegmenter
from fewscan.tasks.stages import Round

_PSEUDO_LABEL_SHARE = 0.5  # voxels predicted for a round, over those that it trains on
_DICE_OF_A_TEACHER = 0.5  # below it, pseudo-labels would teach that a class is absent
_SECONDS_TO_FINISH = 2.0  # for the report and for saving
_SECONDS_TO_EXPORT = 8.0
_SHORTEST_EXPORTED = 100  # steps, or seconds of --minutes; a shorter run would mostly be its export


class TaskRun(Run):
    dataset: Dataset
    plan: SegmentationPlan
    model: TrainableSegmenter

    def __init__(self, request: Request, setup: Setup, folder: RunFolder) -> None:
        super().__init__(request, setup, folder)
        dataset, trained = self.dataset, self.dataset.split.final_train
        # A scan that is labelled only in part counts as both.
        unlabelled = [
            c for c in trained if not dataset.is_labelled(c) or dataset.surveys[c].is_partial
        ]
        self.unlabelled = set(unlabelled if self.plan.sampling.use_unlabelled else ())
        cases = [case for case in trained if dataset.is_labelled(case) or case in self.unlabelled]
        cache, threads = folder.work / "cache", self.model.hardware.threads
        self.examples = cache_examples(dataset, cases, self.plan.preprocessing, cache, threads)
        length = 60 * request.minutes if request.minutes else self.plan.schedule.steps
        self.exports = length >= _SHORTEST_EXPORTED and not request.trial_cache
        self.trainer = self.start_trainer(deepcopy(self.model.network), setup.method)

    def validate(self, weights: Path) -> list[Pair]:
        if self.validation:
            self.adopt(weights, self.dataset.split.train)
        return self.gather(self.validation, "validation")

    def finalise(self, weights: Path) -> None:
        if self.dataset.split.drawn or not self.validation:
            self.adopt(weights, self.dataset.split.final_train)

    def batches(self, this: Round) -> CropSampler:
        sampling, pace = self.plan.sampling, self.trainer.pace
        labelled = [self.examples[case] for case in self.dataset.labelled(this.cases)]
        others = [self.examples[case] for case in this.cases if case in self.unlabelled]
        trained = (this.stage.end - this.start) * pace.steps * sampling.batch
        allowance = _PSEUDO_LABEL_SHARE * trained * math.prod(sampling.crop)
        allowance /= len(self.plan.inference.views)
        rng = np.random.default_rng([self.setup.saved.seed, this.number, 1])
        if this.stage.unlabelled == "pseudo":
            if all(team.by_each(lambda: self.adopt(this.weights, this.cases))):
                others = pseudo_label(self.model, within_allowance(others, allowance, rng))
            else:
                log.info("The model cannot yet label scans: this stage uses the labels alone.")
                others = labelled
        if this.number and sampling.look_alikes:
            self.model.use_weights(this.weights)
            sought = within_allowance(labelled, allowance, rng)
            mined = {each.image: each for each in with_look_alikes(self.model, sought)}
            fresh = [mined.get(example.image, example) for example in labelled]
            labelled, others = fresh, fresh if others is labelled else others
        if pace.deadline is not None and (this.start == 0 or this.stage.end == 1):
            pace.reserve = team.by_leader(lambda: self.seconds_to_score(this.weights))
            pace.reserve += _SECONDS_TO_FINISH + _SECONDS_TO_EXPORT * self.exports
        rows = this.stage.labelled_rows(sampling.batch)
        return CropSampler(self.plan, labelled, others, rows, self.model.hardware.device)

    def adopt(self, weights: Path, cases: Sequence[Case]) -> bool:
        """Give the model these weights. False if it fails even on the labelled `cases`."""
        self.model.use_weights(weights)
        if not self.plan.schedule.calibrate:
            return True
        labelled = [self.examples[case] for case in self.dataset.labelled(cases)]
        return calibrate(self.model, labelled) >= _DICE_OF_A_TEACHER

    def seconds_to_score(self, weights: Path) -> float:
        """Rehearse on training scans what the held-out ones will take."""
        split, surveys = self.dataset.split, self.dataset.surveys
        held_out = self.validation * self.validations + self.test
        if not held_out:
            return 0.0
        began = time.monotonic()
        if weights.exists():
            self.adopt(weights, split.train)
        calibrating = (time.monotonic() - began) * (self.validations + split.drawn)
        trial, began = self.dataset.labelled(split.train)[:1], time.monotonic()
        self.held_out.summarise(self.setup, self.gather(trial), leads=False)
        done, to_do = (
            sum(
                math.prod(frame_for(surveys[c].grid, self.plan.preprocessing, c.origin).shape)
                for c in cases
            )
            for cases in (trial, held_out)
        )
        return calibrating + (time.monotonic() - began) * to_do / done
