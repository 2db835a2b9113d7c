"""Training a segmentation model."""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.errors import some
from fewscan.preprocessing.pipeline import frame_for
from fewscan.progress import log
from fewscan.tasks.crops import CropSampler
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request
from fewscan.tasks.segment.calibration import calibrate
from fewscan.tasks.segment.examples import cache_examples, pseudo_label, within_allowance
from fewscan.tasks.segment.held_out import gather, summarise, write_training_report
from fewscan.tasks.segment.model import SegmentationModel
from fewscan.tasks.segment.setup import Setup, set_up
from fewscan.tasks.stages import RELEASE, Round, plan_rounds, run_rounds, weights_at
from fewscan.tasks.training_run import conduct, save_plan, start_trainer

_PSEUDO_LABEL_SHARE = 0.5  # voxels predicted for a round, over those that it trains on
_DICE_OF_A_TEACHER = 0.5  # below it, pseudo-labels would teach that a class is absent
_SECONDS_TO_FINISH = 1.5  # for the report and for saving
_SHOWN = ("layout", "spacing", "normalisation", "crop", "mirror", "keep_largest")


def train(request: Request) -> SegmentationModel:
    model: SegmentationModel = conduct(
        request, set_up, _SHOWN, lambda setup, folder: _Run(request, setup, folder).complete()
    )
    return model


class _Run:
    """`model` is the run's means of predicting: it takes whichever weights are needed."""

    def __init__(self, request: Request, setup: Setup, folder: RunFolder) -> None:
        self.request, self.setup, self.folder = request, setup, folder
        self.dataset, self.plan, self.model = setup.dataset, setup.plan, setup.model
        labels, hardware = self.dataset.labels, self.model.hardware
        log.info("Label %d is background; learning %s.", labels[0], some(labels[1:], 12))
        cases = [
            case
            for case in self.dataset.split.final_train
            if case.name in self.dataset.masks or self.is_unlabelled(case)
        ]
        self.examples = cache_examples(
            self.dataset,
            cases,
            self.plan.preprocessing,
            folder.work / "cache",
            hardware.threads,
        )
        network = deepcopy(self.model.network)
        self.trainer = start_trainer(request, folder, network, setup.method, hardware, setup.saved)
        self.test = () if request.trial_cache else self.dataset.split.test

    def is_unlabelled(self, case: Case) -> bool:
        return self.plan.sampling.use_unlabelled and case.name not in self.dataset.masks

    def complete(self) -> None:
        split, work, results = self.dataset.split, self.folder.work, self.folder.results
        rounds = plan_rounds(self.setup.method, split, work, self.is_unlabelled)
        run_rounds(self.trainer, rounds, work, self.batches)

        self.adopt(weights_at(work, RELEASE if split.drawn else 1.0), split.train)
        validation = gather(self.model, self.setup, split.validation, work / "validation")
        if split.drawn:
            self.adopt(weights_at(work, 1.0), split.final_train)
        test = gather(self.model, self.setup, self.test, work / "test")

        save_plan(self.setup.saved, self.trainer, results)
        self.model.save(results)
        write_training_report(
            results, self.request, self.setup, self.trainer.history, validation, test
        )
        self.folder.publish()

    def batches(self, this: Round) -> CropSampler:
        sampling, pace = self.plan.sampling, self.trainer.pace
        labelled = [self.examples[case] for case in self.dataset.labelled(this.cases)]
        others = [self.examples[case] for case in this.cases if self.is_unlabelled(case)]
        if this.stage.unlabelled == "pseudo":
            trained = (
                (this.stage.end - this.start)
                * pace.steps
                * sampling.batch
                * math.prod(sampling.crop)
            )
            allowance = _PSEUDO_LABEL_SHARE * trained / len(self.plan.inference.views)
            rng = np.random.default_rng([self.setup.saved.seed, this.number, 1])
            if self.adopt(this.weights, this.cases):
                others = pseudo_label(self.model, within_allowance(others, allowance, rng))
            else:
                log.info("The model cannot yet label scans: this stage uses the labels alone.")
                others = labelled
        if pace.deadline is not None and (this.start == 0 or this.stage.end == 1):
            pace.reserve = _SECONDS_TO_FINISH + self.seconds_to_score(this.weights)
        return CropSampler(self.plan, labelled, others, this.stage.labelled_rows(sampling.batch))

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
        held_out = self.dataset.labelled(split.validation + self.test)
        if not held_out:
            return 0.0
        began = time.monotonic()
        if weights.exists():
            self.adopt(weights, split.train)
        calibrating = (time.monotonic() - began) * (1 + split.drawn)
        trial, began = self.dataset.labelled(split.train)[:1], time.monotonic()
        summarise(
            self.setup,
            gather(self.model, self.setup, trial, self.folder.work / "rehearsal"),
            leads=False,
        )
        done, to_do = (
            sum(
                math.prod(frame_for(surveys[c].grid, self.plan.preprocessing, c.path).shape)
                for c in cases
            )
            for cases in (trial, held_out)
        )
        return calibrating + (time.monotonic() - began) * to_do / done
