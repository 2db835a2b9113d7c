"""Training a model of classes or grades."""

import time
from collections.abc import Sequence
from copy import deepcopy
from pathlib import Path

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.errors import some
from fewscan.methods.blended import pseudo_labels
from fewscan.metrics.classes import threshold_for
from fewscan.progress import log
from fewscan.tasks.classify.batches import Pool, Sampler, posed_exams
from fewscan.tasks.classify.decisions import WorkingPoint, finding
from fewscan.tasks.classify.examples import cache_examples
from fewscan.tasks.classify.held_out import gather, ranking, write_training_report
from fewscan.tasks.classify.members import Members
from fewscan.tasks.classify.model import ClassificationModel
from fewscan.tasks.classify.pictures import MOST_PICTURES
from fewscan.tasks.classify.setup import Setup, set_up
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request
from fewscan.tasks.stages import RELEASE, Round, plan_rounds, run_rounds, weights_at
from fewscan.tasks.training_run import conduct, save_plan, start_trainer
from fewscan.training.tensors import load_tensors

_SECONDS_TO_FINISH = 2.5  # for the report and for saving
_SHOWN = ("series", "layout", "size", "slices", "pixel", "normalisation", "mirror", "probe")


def train(request: Request) -> ClassificationModel:
    model: ClassificationModel = conduct(
        request, set_up, _SHOWN, lambda setup, folder: _Run(request, setup, folder).complete()
    )
    return model


class _Run:
    """`model` is the run's means of predicting: it takes whichever weights are needed."""

    def __init__(self, request: Request, setup: Setup, folder: RunFolder) -> None:
        self.request, self.setup, self.folder = request, setup, folder
        self.dataset, self.plan, self.model = setup.dataset, setup.plan, setup.model
        split = self.dataset.split
        for target in self.dataset.targets:
            log.info("Learning %s: %s.", target.name, some(target.classes, 12))
        self.validation = self.dataset.labelled(split.validation)
        self.unlabelled = self._sample_unlabelled()
        used = {*self.dataset.labelled(split.train), *self.validation, *self.unlabelled}
        cases = [case for case in split.train + split.validation if case in used]
        self.examples = cache_examples(self.dataset, cases, self.model, folder.work / "cache")
        cache = request.trial_cache or folder.work
        self.members = Members(self.model, self.plan, self.dataset, self.examples, cache)
        classifier = self.model.classifier
        self.learning = classifier.heads if self.plan.network.frozen else classifier
        self.trainer = start_trainer(
            request, folder, deepcopy(self.learning), setup.method, self.model.hardware, setup.saved
        )

    def complete(self) -> None:
        split, work, results = self.dataset.split, self.folder.work, self.folder.results
        checks = self.plan.inference.checks if self.validation else 0
        ends = [(check + 1) / checks for check in range(checks)]
        rounds = plan_rounds(self.setup.method, split, work, self.unlabelled.__contains__, ends)
        run_rounds(self.trainer, rounds, work, self.batches)

        scored = max(ends, key=self.merit, default=RELEASE if split.drawn else 1.0)
        self.adopt(weights_at(work, scored), split.train)
        self.settle_working_points()
        validation = gather(self.model, self.setup, self.validation, self.folder.work)
        if split.drawn:
            self.adopt(weights_at(work, 1.0), split.final_train, weigh=False)
        if not any(probe for _, probe in self.model.description.blend):
            self.model.drop_probe()
        is_trial = self.request.trial_cache is not None
        test = gather(self.model, self.setup, () if is_trial else split.test, self.folder.work)

        save_plan(self.setup.saved, self.trainer, results)
        self.model.save(results)
        history, pool = self.trainer.history, len(self.unlabelled)
        write_training_report(results, self.request, self.setup, history, pool, validation, test)
        self.folder.publish()

    def batches(self, this: Round) -> Sampler:
        labelled = self.dataset.labelled(this.cases)
        others = [case for case in this.cases if case in self.unlabelled]
        labels, guesses = self.dataset.one_hot(labelled), self.dataset.one_hot(others)
        if this.stage.unlabelled == "pseudo":
            released = len(this.cases) > len(self.dataset.split.train)
            if released:  # the last chance to weigh by scans that are held out
                self.adopt(weights_at(self.folder.work, RELEASE), self.dataset.split.train)
            self.adopt(this.weights, this.cases, weigh=not released)
            guesses = [
                pseudo_labels(found, known.sum(axis=0) / known.sum())
                for found, known in zip(self.members.probabilities(others), labels, strict=True)
            ]
        if self.trainer.pace.deadline is not None and this.number == 0:
            self.trainer.pace.reserve = _SECONDS_TO_FINISH + self.seconds_to_finish()
        pools = [Pool(labelled, labels), Pool(others, guesses)]
        rows, frozen = this.stage.labelled_rows(self.plan.sampling.batch), self.members.frozen
        if not frozen:
            return Sampler(self.plan, pools, rows, posed_exams(self.plan, self.examples))
        return Sampler(
            self.plan,
            pools,
            rows,
            lambda cases, _: {"features": np.array([frozen[c] for c in cases])},
        )

    def adopt(self, weights: Path, cases: Sequence[Case], *, weigh: bool = True) -> None:
        """Give the model these weights, and a probe that has learnt from `cases`."""
        self.learning.load_state_dict(load_tensors(weights)[0])
        self.members.fit_probe(cases)
        if weigh:
            self.members.weigh(self.validation)

    def merit(self, progress: float) -> tuple[float, ...]:
        self.adopt(weights_at(self.folder.work, progress), self.dataset.split.train)
        labels = self.dataset.one_hot(self.validation)
        found = self.members.probabilities(self.validation)
        return ranking(found, labels, self.setup.method.selects_by)

    def settle_working_points(self) -> None:
        if (sensitivity := self.request.own.get("sensitivity")) is None:
            return
        points, cases = {}, self.validation
        outcomes = self.members.probabilities(cases), self.dataset.one_hot(cases)
        for target, found, labels in zip(self.dataset.targets, *outcomes, strict=True):
            if (index := self.setup.findings.get(target.name)) is not None:
                classes = finding(target, index)
                positives = found[labels[:, classes].any(axis=1)][:, classes].sum(axis=1)
                threshold = threshold_for(positives, sensitivity)
                if (1 - sensitivity) * (len(positives) + 1) < 1 - 1e-9:
                    threshold = min(threshold, 0.5)  # too few to justify a stricter one
                points[target.name] = WorkingPoint(positive=index, threshold=threshold)
        self.model.description = self.model.description.model_copy(
            update={"working_points": points}
        )

    def seconds_to_finish(self) -> float:
        """Rehearse on training scans what follows the last step."""
        split, began = self.dataset.split, time.monotonic()
        self.members.fit_probe(split.train)
        fitting, trial = time.monotonic() - began, self.dataset.labelled(split.train)[:4]
        gather(self.model, self.setup, trial[:1], self.folder.work)  # kernels are chosen first
        began = time.monotonic()
        gather(self.model, self.setup, trial, self.folder.work)
        each = (time.monotonic() - began) / len(trial)
        passes = 1.2 + 0.5 * self.plan.inference.checks * (not self.plan.network.frozen)
        scans = passes * len(self.validation) + len(self.dataset.labelled(split.test))
        return 2 * fitting + each * (scans + 8 * MOST_PICTURES)

    def _sample_unlabelled(self) -> set[Case]:
        sampling, cases = self.plan.sampling, self.dataset.split.final_train
        every = [c for c in cases if sampling.use_unlabelled and not self.dataset.is_labelled(c)]
        order = np.random.default_rng(self.setup.saved.seed).permutation(len(every))
        return {every[index] for index in order[: sampling.most_unlabelled]}
