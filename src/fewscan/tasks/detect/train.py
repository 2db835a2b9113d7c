"""Training a detector."""

import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np

from fewscan import team
from fewscan.cohort.cases import Case
from fewscan.methods.base import Stage
from fewscan.metrics.classes import threshold_for
from fewscan.metrics.detection import RATES
from fewscan.parallel import map_files
from fewscan.planning.detection_settings import DetectionPlan
from fewscan.planning.draft import Decision
from fewscan.progress import log
from fewscan.tasks.crops import CropSampler, Example
from fewscan.tasks.detect.dataset import Dataset
from fewscan.tasks.detect.examples import (
    cache_examples,
    froc_of,
    look_alikes,
    propose,
    pseudo_labelled,
)
from fewscan.tasks.detect.judging import PatchSampler
from fewscan.tasks.detect.scores import Judged, curve_of
from fewscan.tasks.detect.setup import Setup
from fewscan.tasks.detect.trainable import TrainableDetector
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request
from fewscan.tasks.run import Run
from fewscan.tasks.stages import Round
from fewscan.training.tensors import load_tensors

_MOST_SOUGHT = 100  # scans of each kind that a round seeks candidates in
_MOST_UNLABELLED = 3 * _MOST_SOUGHT
_SECONDS_TO_FINISH = 4.0  # for the report and for saving


class TaskRun(Run):
    dataset: Dataset
    plan: DetectionPlan
    model: TrainableDetector

    def __init__(self, request: Request, setup: Setup, folder: RunFolder) -> None:
        super().__init__(request, setup, folder)
        self.across, split = self.model.description.pixels_across, self.dataset.split
        others = [c for c in split.final_train if not self.dataset.is_labelled(c)]
        self.unlabelled = set(
            self.sample(others, _MOST_UNLABELLED * self.plan.sampling.use_unlabelled)
        )
        used = {*self.dataset.labelled(split.train + split.validation), *self.unlabelled}
        cases = [case for case in split.train + split.validation if case in used]
        self.scans = cache_examples(
            self.dataset, cases, self.model, setup.method, folder.work / "cache"
        )
        self.trainer = self.start_trainer(deepcopy(self.model.finder), setup.method)

    def validate(self, weights: Path) -> list[Judged]:
        self.adopt(weights)
        self.choose_floor()
        self.train_judge()
        validation = self.gather(self.validation)
        self.account.remarks = [self.choose_threshold(validation)]
        floor = ["the candidates' floor"] * bool(self.setup.method.floors)
        self.account.chosen = ["the working threshold", *floor]
        return [scan.accepting(self.model.description.threshold) for scan in validation]

    def finalise(self, weights: Path) -> None:
        self.adopt(weights)

    def batches(self, this: Round) -> CropSampler:
        cases = self.dataset.labelled(this.cases)
        labelled = {
            c: self.scans[c].aimed_at(self.scans[c].lesions, self.scans[c].tissue) for c in cases
        }
        others: list[Example] = []
        if this.number and self.setup.method.mines:
            self.adopt(this.weights)
            sought = self.sample(cases, _MOST_SOUGHT, this.number)
            scans = [self.scans[case] for case in sought]
            found = propose(self.model, scans)
            for case, scan, own in zip(sought, scans, found, strict=True):
                hard = look_alikes(scan, own, self.across)
                labelled[case] = scan.aimed_at(scan.lesions, scan.tissue, scan.lesions, hard, hard)
            threshold = froc_of(scans, found, self.across).best_f1_threshold()
            if this.stage.unlabelled == "pseudo" and threshold is not None:
                pool = [case for case in this.cases if case in self.unlabelled]
                scans = [self.scans[case] for case in self.sample(pool, _MOST_SOUGHT, this.number)]
                others = map_files(
                    lambda pair: pseudo_labelled(*pair, threshold, self.setup.method, self.across),
                    list(zip(scans, propose(self.model, scans), strict=True)),
                    "Labelling unlabelled scans",
                )
        if self.request.minutes and this.number == 0:
            self.trainer.pace.reserve = team.by_leader(self.seconds_to_finish)
        examples, rows = list(labelled.values()), this.stage.labelled_rows(self.plan.sampling.batch)
        return CropSampler(
            self.plan, examples, others or examples, rows, self.model.hardware.device
        )

    def sample(self, cases: Sequence[Case], most: int, number: int = 0) -> list[Case]:
        order = np.random.default_rng([self.setup.saved.seed, number, 1]).permutation(len(cases))
        return [cases[index] for index in order[:most]]

    def adopt(self, weights: Path) -> None:
        self.model.finder.load_state_dict(load_tensors(weights)[0])

    def choose_floor(self) -> None:
        floors, model = self.setup.method.floors, self.model
        scans = [self.scans[case] for case in self.dataset.labelled(self.dataset.split.validation)]
        if not floors or not any(len(scan.lesions) for scan in scans):
            return
        heats = (model.heat(scan.example.image.open()) for scan in scans)
        by_floor = zip(
            *([model.candidates(heat, floor) for floor in floors] for heat in heats), strict=True
        )
        recalls = [
            froc_of(scans, found, self.across).recall(RATES, np.ones(len(scans))).mean()
            for found in by_floor
        ]
        detection = self.plan.detection.model_copy(update={"floor": floors[np.argmax(recalls)]})
        model.description = model.description.model_copy(update={"detection": detection})

    def train_judge(self) -> None:
        method, judge, saved = self.setup.method.judging(), self.model.judge, self.setup.saved
        if method is None or judge is None:
            return
        cases = self.sample(self.dataset.labelled(self.dataset.split.train), 4 * _MOST_SOUGHT)
        scans = [self.scans[case] for case in cases]
        draw = PatchSampler(scans, propose(self.model, scans), self.across, self.plan.network.patch)
        trainer = self.start_trainer(deepcopy(judge), method, "judge")
        if self.request.minutes:
            trainer.pace.reserve = self.seconds_to_score()
        trainer.run(Stage(1.0, "none"), draw, "False-positive stage")
        trainer.save()
        judge.load_state_dict(trainer.learner.average.state_dict())
        if self.request.minutes:
            steps = Decision(trainer.history.step, "What fitted into --minutes.")
            saved.settings["method.judge_steps"] = steps

    def choose_threshold(self, validation: Sequence[Judged]) -> str:
        """Returns how it was chosen."""
        scans, where = validation, "validation"
        if not any(scan.lesions for scan in scans):
            taught = self.sample([c for c in self.scans if self.dataset.surveys[c].lesions], 8)
            scans, where = self.gather(taught), "training"
        threshold, aim = curve_of(scans).best_f1_threshold(), "the best F1"
        if (sensitivity := self.request.own.get("sensitivity")) is not None:
            scores = np.concatenate([scan.lesion_scores() for scan in scans])
            threshold = threshold_for(scores, sensitivity, usual=threshold or 0.0)
            aim = f"a sensitivity of {sensitivity:g}, or the highest there is,"
        if threshold is None:
            log.warning("The model finds no lesion in the %s scans. Train it for longer.", where)
            return "No lesion was found, so the threshold is a guess."
        self.model.description = self.model.description.model_copy(update={"threshold": threshold})
        return f"The working threshold, {threshold:.3g}, gives {aim} on the {where} scans."

    def seconds_to_score(self) -> float:
        """Rehearse on a training scan what the held-out ones will take."""
        split, began = self.dataset.split, time.monotonic()
        self.gather(self.dataset.labelled(split.train)[:1])
        scans = len(self.validation) * self.validations or min(8, len(self.scans))
        scans += len(self.test) + 1
        return _SECONDS_TO_FINISH + (time.monotonic() - began) * scans

    def seconds_to_finish(self) -> float:
        """A second stage, with its candidates, gets over half of the time that is left."""
        deadline = self.trainer.pace.deadline
        if self.model.judge is not None and deadline is not None:
            return 0.6 * (deadline - time.monotonic())
        return self.seconds_to_score() * (2 if self.setup.method.floors else 1)
