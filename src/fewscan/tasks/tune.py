"""Searching any task's settings: each trial is a training run that is scored on validation."""

import json
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, Field

from fewscan.errors import DivergedError, InputError, unknown
from fewscan.io.outputs import claim, read_json, write_csv
from fewscan.planning.draft import TUNED, Decision, SavedPlan, as_text, check_overrides
from fewscan.planning.search import Space, sampled, stepwise, stepwise_trials
from fewscan.progress import log
from fewscan.report.figures import candidates
from fewscan.report.page import Cell, Page, Picture, Section, Table
from fewscan.tasks.model_folder import PLAN
from fewscan.tasks.request import Request
from fewscan.tasks.study import Study
from fewscan.tasks.training_run import set_up, train

_SEARCHES = ("stepwise", "optuna", "random")
_CAVEAT = (
    "Every trial was scored on the same validation scans, and the best of many is lucky too, so "
    "this score is optimistic. No test scan was scored. A fair figure needs a test split."
)


class Trial(BaseModel):
    settings: dict[str, Any]
    scores: dict[str, float]
    """Empty if training diverged."""
    seconds: float
    plan: SavedPlan | None

    @property
    def merit(self) -> tuple[float, ...]:
        return tuple(self.scores.values()) or (-1e9,)


class Search(Study):
    FILE = "search.json"
    NOUN = "search"

    trials: list[Trial] = Field(default_factory=list)


def tune(request: Request, search: str, vary: Mapping[str, Any], trials: int | None) -> Path:
    """Returns the path of the best plan."""
    if search not in _SEARCHES:
        raise unknown("search called", search, _SEARCHES)
    if trials is not None and (trials < 1 or search == "stepwise"):
        raise InputError("--trials is for --search optuna or random, and must be at least 1.")
    searcher = _Searcher(request, vary)
    space, start = searcher.space, searcher.start
    with claim(request.output):
        if search == "stepwise":
            best = stepwise(space, start, searcher.merit)
        else:
            count = trials or stepwise_trials(space, start)
            best = sampled(
                space, start, searcher.merit, count, searcher.seed, learning=search == "optuna"
            )
        searcher.conclude(best)
    return request.output / PLAN


class _Searcher:
    def __init__(self, request: Request, vary: Mapping[str, Any]) -> None:
        folder = self.folder = request.output
        resumed = Search.check_folder(request)
        self.work = folder / ".unfinished"
        self.request = replace(request, output=self.work / "trial", trial_cache=self.work / "cache")
        self.request = replace(self.request, resume=False, overwrite=True)
        setup = set_up(self.request)
        if not setup.dataset.labelled(setup.dataset.split.validation):
            raise InputError(
                f"{request.scans}: a search needs labelled validation scans. Label at least five "
                "patients, or mark some as val in --cases."
            )
        self.seed: int = setup.saved.seed
        self.space = _space(vary, request.settings, setup.method)
        self.start = {key: _plain(setup.saved.settings[key].value) for key in self.space}
        self.stages: dict[str, list[Trial]] = {}
        fresh = Search(run=f"{setup.saved.digest} {' '.join(self.space)}")
        self.state = fresh.resumed(folder) if resumed else fresh
        self.is_fresh = not resumed

    def merit(self, settings: dict[str, Any], stage: str) -> tuple[float, ...]:
        if self.is_fresh:
            shutil.rmtree(self.work, ignore_errors=True)
            self.state.save(self.folder)
            self.is_fresh = False
        trial = next((each for each in self.state.trials if each.settings == settings), None)
        if trial is None:
            log.info("\nTrial %d: %s", len(self.state.trials) + 1, _in_words(settings))
            trial = self._train(settings)
            self.state.trials.append(trial)
            self.state.save(self.folder)
        self.stages.setdefault(stage, []).append(trial)
        return trial.merit

    def _train(self, settings: dict[str, Any]) -> Trial:
        folder, began = self.work / f"trial-{len(self.state.trials) + 1}", time.monotonic()
        varied = {key: value for key, value in settings.items() if value != self.start[key]}
        request = replace(self.request, output=folder, settings={**self.request.settings, **varied})
        try:
            train(replace(request, resume=True, overwrite=False, started=began))
            scores, plan = (
                read_json(folder / "metrics.json")["ranking"],
                SavedPlan.load(folder / PLAN),
            )
        except DivergedError:
            log.info("This trial diverged.")
            scores, plan = {}, None
        shutil.rmtree(folder)
        return Trial(settings=settings, scores=scores, seconds=time.monotonic() - began, plan=plan)

    def conclude(self, best: dict[str, Any]) -> None:
        winner = next(trial for trial in self.state.trials if trial.settings == best)
        if winner.plan is None:
            raise DivergedError("Every trial diverged. Try lower rates, with --vary rate=…")
        for key, value in best.items():
            winner.plan.settings[key] = Decision(value, TUNED)
        winner.plan.save(self.folder / PLAN)
        rows = [
            {"trial": number}
            | {key: as_text(value) for key, value in trial.settings.items()}
            | {name: trial.scores.get(name) for name in winner.scores}
            | {"seconds": round(trial.seconds)}
            for number, trial in enumerate(self.state.trials, start=1)
        ]
        write_csv(self.folder / "trials.csv", list(rows[0]), rows)
        metric, value = next(iter(winner.scores.items()))
        verdict = f"Best validation {metric} {value:.3f}, with {_in_words(best)}"
        cells = [
            [Cell(f"{v:.3f}" if isinstance(v, float) else str(v or 0)) for v in r.values()]
            for r in rows
        ]
        sections = [
            Section("Stages", pictures=[_plot(*stage, metric) for stage in self.stages.items()]),
            Section("Trials", table=Table(list(rows[0]), cells)),
        ]
        Page("fewscan: search", verdict, _CAVEAT, sections).write(self.folder / "report.html")
        shutil.rmtree(self.work, ignore_errors=True)
        log.info("\n%s. %s\nPlan: %s", verdict, _CAVEAT, self.folder / PLAN)


def _space(vary: Mapping[str, Any], fixed: Mapping[str, Any], method: Any) -> Space:
    """By full key, checked. The method's own space leaves out whatever the user has set."""

    def checked(name: str, value: Any) -> tuple[str, Any]:
        given = check_overrides({name: Decision(value, "")}, method.Plan, method.Options)
        return next((key, _plain(decision.value)) for key, decision in given.items())

    space: dict[str, list[Any]] = {}
    for name, values in (vary or method.search_space).items():
        if not isinstance(values, list | tuple) or not values:
            raise InputError(f"--vary {name} needs a list of values, as in {name}=0.001,0.01.")
        for key, value in (checked(name, value) for value in values):
            if vary or key not in dict(checked(*item) for item in fixed.items()):
                space.setdefault(key, []).append(value)
    if not space:
        raise InputError("Every setting that the search would try is set. Name others with --vary.")
    return space


def _plot(stage: str, trials: Sequence[Trial], metric: str) -> Picture:
    names = [as_text(t.settings.get(stage, n)) for n, t in enumerate(trials, start=1)]
    scores = [trial.scores.get(metric, float("nan")) for trial in trials]
    best = max(range(len(trials)), key=lambda index: trials[index].merit)
    uri = candidates(names, scores, best, stage.split(".")[-1], f"Validation {metric}")
    return Picture(uri, f"{stage}: {names[best]} is kept.")


def _plain(value: Any) -> Any:
    """As it comes back from JSON."""
    return json.loads(json.dumps(value))


def _in_words(settings: Mapping[str, Any]) -> str:
    return ", ".join(f"{key.split('.')[1]} {as_text(value)}" for key, value in settings.items())
