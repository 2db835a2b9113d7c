"""The course of a training run, which is the same for every task."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from torch import nn

from fewscan import team
from fewscan.cohort.cases import Case
from fewscan.methods.base import Method
from fewscan.planning.draft import Decision
from fewscan.tasks import task_module
from fewscan.tasks.benefit import Benefit
from fewscan.tasks.export import export_beside
from fewscan.tasks.model_folder import PLAN, RunFolder
from fewscan.tasks.request import Request
from fewscan.tasks.stages import RELEASE, Round, plan_rounds, run_rounds, weights_at
from fewscan.tasks.training_report import Account, write_results
from fewscan.training.loop import Draw, Trainer


class Run:
    """`model` is the run's means of predicting: it takes whichever weights are needed."""

    trainer: Trainer
    exports = False
    """Whether the model's folder gets an export too."""
    unlabelled: set[Case]
    """The scans that are used without their labels."""

    def __init__(self, request: Request, setup: Any, folder: RunFolder) -> None:
        self.request, self.setup, self.folder = request, setup, folder
        self.dataset, self.plan, self.model = setup.dataset, setup.plan, setup.model
        self.held_out, split = task_module(request.task, "held_out"), setup.dataset.split
        self.validation: list[Case] = setup.dataset.labelled(split.validation)
        self.test: list[Case] = [] if request.trial_cache else setup.dataset.labelled(split.test)
        self.stops: list[float] = []
        """Points of progress, of which validation chooses one."""
        self.account = Account()

    def batches(self, this: Round) -> Draw:
        raise NotImplementedError

    def validate(self, weights: Path) -> Sequence[Any]:
        """Give the model these weights, settle what validation settles, and predict its scans."""
        raise NotImplementedError

    def finalise(self, weights: Path) -> None:
        """Give the model its last weights. Drawn validation patients may now be learnt from."""
        raise NotImplementedError

    def merit(self, weights: Path) -> tuple[float, ...]:
        """On validation; only needed with `stops`."""
        raise NotImplementedError

    @property
    def validations(self) -> int:
        """How often the validation scans will be predicted from their files."""
        return 2 if self._labels_only_until(self._rounds()) else 1

    def complete(self) -> None:
        rounds = self._rounds()
        run_rounds(self.trainer, rounds, self.folder.work, self.batches)
        team.by_leader(lambda: self._finish(rounds))

    def _finish(self, rounds: Sequence[Round]) -> None:
        split, work = self.dataset.split, self.folder.work
        last = max(self.stops, key=lambda stop: self.merit(weights_at(work, stop)), default=1.0)
        control = self._labels_only_until(rounds)
        earlier = self._scored(control, leads=False) if control else None
        validation = self._scored(RELEASE if split.drawn else last, leads=not self.test)
        if earlier and validation and not math.isnan((validation.draws - earlier.draws).value):
            self.account.benefit = Benefit.of(earlier, validation, control)
            if self.account.benefit.is_harm:
                validation, last = self._scored(control, leads=not self.test), control
        self.finalise(weights_at(work, last))
        test = self.held_out.summarise(self.setup, self.gather(self.test, "test"), leads=True)

        if self.trainer.pace.deadline is not None:
            steps = Decision(self.trainer.history.step, "What fitted into --minutes.")
            self.setup.saved.settings["schedule.steps"] = steps
        self.setup.saved.save(self.folder.results / PLAN)
        self.model.save(self.folder.results)
        if self.exports:
            export_beside(self.folder.results)
        self.account.unlabelled, self.account.history = len(self.unlabelled), self.trainer.history
        self.account.seconds = self.trainer.seconds
        write_results(self.folder.results, self.request, self.setup, self.account, validation, test)
        self.folder.publish()

    def gather(self, cases: Sequence[Case], name: str = "rehearsal") -> list[Any]:
        return list(self.held_out.gather(self.model, self.setup, cases, self.folder.work / name))

    def start_trainer(self, network: nn.Module, method: Method[Any], part: str = "") -> Trainer:
        """`part` names a further network of the same run."""
        saved, checkpoint = self.setup.saved, self.folder.checkpoint
        return Trainer(
            network,
            method,
            self.model.hardware,
            seed=saved.seed,
            checkpoint=checkpoint.with_stem(checkpoint.stem + part),
            logs=self.folder.folder / "logs" / saved.run[:8] / part,
            started=self.request.started,
            minutes=self.request.minutes,
        )

    def _rounds(self) -> list[Round]:
        method, split, work = self.setup.method, self.dataset.split, self.folder.work
        return plan_rounds(method, split, work, self.unlabelled.__contains__, self.stops)

    def _labels_only_until(self, rounds: Sequence[Round]) -> float:
        """Where pseudo-labels first came in, if validation can judge them; or else 0."""
        start = next((each.start for each in rounds if each.stage.unlabelled == "pseudo"), 0.0)
        is_judged = start < (RELEASE if self.dataset.split.drawn else 1.0)
        return start if is_judged and self.validation and not self.stops else 0.0

    def _scored(self, progress: float, *, leads: bool) -> Any:
        predicted = self.validate(weights_at(self.folder.work, progress))
        is_shown = leads and not self.request.trial_cache
        return self.held_out.summarise(self.setup, predicted, leads=is_shown)
