"""Training a model of classes or grades."""

import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np

from fewscan import team
from fewscan.cohort.cases import Case
from fewscan.methods.blended import pseudo_labels
from fewscan.metrics.calibration import fit_reach, fit_temperature, tempered
from fewscan.metrics.classes import threshold_for
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.report.page import Section
from fewscan.tasks.classify.batches import Pool, Sampler, posed_exams
from fewscan.tasks.classify.dataset import Dataset
from fewscan.tasks.classify.decisions import Calibration, WorkingPoint, finding, fit_spread
from fewscan.tasks.classify.examples import cache_examples
from fewscan.tasks.classify.held_out import Rows, ranking
from fewscan.tasks.classify.members import Members
from fewscan.tasks.classify.pictures import MOST_PICTURES
from fewscan.tasks.classify.setup import Setup
from fewscan.tasks.classify.trainable import TrainableClassifier
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request
from fewscan.tasks.run import Run
from fewscan.tasks.stages import RELEASE, Round, weights_at
from fewscan.training.tensors import load_tensors

_SECONDS_TO_FINISH = 2.5  # for the report and for saving


class TaskRun(Run):
    dataset: Dataset
    plan: ClassificationPlan
    model: TrainableClassifier

    def __init__(self, request: Request, setup: Setup, folder: RunFolder) -> None:
        super().__init__(request, setup, folder)
        split, checks = self.dataset.split, self.plan.inference.checks * bool(self.validation)
        self.stops = [(check + 1) / checks for check in range(checks)]
        self.unlabelled = self._sample_unlabelled()
        used = {*self.dataset.labelled(split.train), *self.validation, *self.unlabelled}
        cases = [case for case in split.train + split.validation if case in used]
        self.examples = cache_examples(self.dataset, cases, self.model, folder.work / "cache")
        cache = request.trial_cache or folder.work
        self.members = Members(
            self.model, self.plan, self.dataset, self.examples, cache, setup.saved.seed
        )
        classifier = self.model.network.classifier
        self.learning = classifier.heads if self.plan.network.frozen else classifier
        self.trainer = self.start_trainer(deepcopy(self.learning), setup.method)

    def validate(self, weights: Path) -> Rows:
        self.adopt(weights, self.dataset.split.train)
        self.calibrate()
        return self.gather(self.validation)

    def finalise(self, weights: Path) -> None:
        if self.dataset.split.drawn:
            self.adopt(weights, self.dataset.split.final_train, weigh=False)
        if not any(probe for _, probe in self.model.description.blend):
            self.model.drop_probe()
        chosen = {
            "the blend": self.plan.network.probe,
            "the best model": self.stops,
            "the calibration": True,
            "the threshold": self.model.description.working_points,
        }
        self.account.chosen = [name for name, used in chosen.items() if used]
        self.account.remarks = self.remarks()
        if copies := self.dataset.copies:
            rule = "Where one copy was held out, the other's patient was not trained on."
            listed = Section("Identical scans", [rule], items=copies[:50], is_private=True)
            self.account.sections = [listed]

    def batches(self, this: Round) -> Sampler:
        labelled = self.dataset.labelled(this.cases)
        others = [case for case in this.cases if case in self.unlabelled]
        labels, guesses = self.dataset.one_hot(labelled), self.dataset.one_hot(others)
        if this.stage.unlabelled == "pseudo":
            released = len(this.cases) > len(self.dataset.split.train)
            if released:  # the last chance to weigh by scans that are held out
                self.adopt(weights_at(self.folder.work, RELEASE), self.dataset.split.train)
            self.adopt(this.weights, this.cases, weigh=not released)
            found = self.members.probabilities(others)
            guesses = [
                pseudo_labels(own, known.sum(axis=0) / known.sum(), graded=target.graded)
                for target, own, known in zip(self.dataset.targets, found, labels, strict=True)
            ]
        if self.trainer.pace.deadline is not None and this.number == 0:
            self.trainer.pace.reserve = _SECONDS_TO_FINISH + team.by_leader(self.seconds_to_finish)
        pools = [Pool(labelled, labels), Pool(others, guesses)]
        rows, frozen = this.stage.labelled_rows(self.plan.sampling.batch), self.members.frozen
        if not frozen:
            exams = posed_exams(self.plan, self.examples, self.model.hardware.device)
            return Sampler(self.plan, pools, rows, exams)
        return Sampler(
            self.plan,
            pools,
            rows,
            lambda cases, _: {"features": np.array([frozen[c] for c in cases])},
        )

    def adopt(self, weights: Path, cases: Sequence[Case], *, weigh: bool = True) -> None:
        """Give the model these weights, and a probe that has learnt from `cases`."""
        self.learning.load_state_dict(load_tensors(weights)[0])
        self.members.forget()
        self.members.fit_probe(cases)
        if weigh:
            self.members.weigh(self.validation)

    def merit(self, weights: Path) -> tuple[float, ...]:
        self.adopt(weights, self.dataset.split.train)
        labels = self.dataset.one_hot(self.validation)
        found = self.members.probabilities(self.validation)
        return ranking(found, labels, self.setup.method.selects_by)

    def calibrate(self) -> None:
        """Settle the temperatures, the grades' scales and ranges, and the thresholds."""
        calibrations, points, spreads = {}, {}, self.plan.inference.decision == "spread"
        targets, sensitivity = self.dataset.targets, self.request.own.get("sensitivity")
        every = self.members.probabilities(self.validation), self.dataset.one_hot(self.validation)
        for target, found, labels in zip(targets, *every, strict=True):
            found, truth = found[labels.any(axis=1)], labels[labels.any(axis=1)].argmax(axis=1)
            temperature = fit_temperature(found, truth)
            found = tempered(found, temperature)
            reach = fit_reach(found, truth) if target.graded else None
            offset, stretch = fit_spread(found, truth) if spreads else (0.0, 1.0)
            calibrations[target.name] = Calibration(
                temperature=temperature, reach=reach, offset=offset, stretch=stretch
            )
            if sensitivity is not None and target.name in self.setup.findings:
                classes = finding(target, index := self.setup.findings[target.name])
                positives = found[classes[truth]][:, classes].sum(axis=1)
                threshold = threshold_for(positives, sensitivity, usual=0.5)
                points[target.name] = WorkingPoint(positive=index, threshold=threshold)
        settled = {"calibrations": calibrations, "working_points": points}
        self.model.description = self.model.description.model_copy(update=settled)

    def remarks(self) -> list[str]:
        description, remarks = self.model.description, []
        remarks += ["Probabilities were calibrated by a temperature."] * bool(self.validation)
        for target, (tuned, probed) in zip(description.targets, description.blend, strict=True):
            if self.plan.network.probe:
                remarks.append(
                    f"For {target.name}, the fine-tuned network has the weight {tuned:g}, and the "
                    f"frozen features {probed:g}."
                )
            if point := description.working_points.get(target.name):
                name = target.classes[point.positive] + " or above" * target.graded
                remarks.append(
                    f"{target.name} is called {name} from a probability of {point.threshold:.3g}."
                )
        return remarks

    def seconds_to_finish(self) -> float:
        """Rehearse on training scans what follows the last step."""
        split, began = self.dataset.split, time.monotonic()
        self.members.fit_probe(split.train)
        fitting, trial = time.monotonic() - began, self.dataset.labelled(split.train)[:4]
        self.gather(trial[:1])  # kernels are chosen first
        began = time.monotonic()
        self.gather(trial)
        each = (time.monotonic() - began) / len(trial)
        passes = 1.2 * self.validations + 0.5 * self.plan.inference.checks * (
            not self.plan.network.frozen
        )
        scans = passes * len(self.validation) + len(self.test)
        return 2 * fitting + each * (scans + 8 * MOST_PICTURES)

    def _sample_unlabelled(self) -> set[Case]:
        sampling, cases = self.plan.sampling, self.dataset.split.final_train
        every = [c for c in cases if sampling.use_unlabelled and not self.dataset.is_labelled(c)]
        order = np.random.default_rng(self.setup.saved.seed).permutation(len(every))
        return {every[index] for index in order[: sampling.most_unlabelled]}
