"""`fewscan compare`: methods and settings over seeds and label budgets, on the same patients."""

import hashlib
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from fewscan.cohort.splits import Fold
from fewscan.errors import DivergedError, InputError
from fewscan.io.outputs import claim, read_json
from fewscan.planning.draft import as_text
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.comparison import Comparison, Outcome, write_comparison
from fewscan.tasks.model_folder import PLAN
from fewscan.tasks.request import Request
from fewscan.tasks.scored import whom
from fewscan.tasks.training_run import set_up, train

_FOLDS = 5
_RULES_OF_SCORING = ("hit_radius",)
_COSTLY = ("network.", "preprocessing.", "sampling.batch", "sampling.crop", "schedule.steps")


@dataclass(frozen=True)
class _Arm:
    name: str
    request: Request
    is_timed: bool
    """Whether its steps cost more or less than the first arm's, so that it gets that one's time."""


def compare(
    request: Request,
    methods: Sequence[str],
    vary: Mapping[str, Sequence[Any]],
    budgets: Sequence[float | None],
    repeats: int,
) -> list[dict[str, Any]]:
    """Returns the rows of summary.csv."""
    folder, work = request.output, request.output / ".unfinished"
    resumes = Comparison.check_folder(request)
    if (folder / PLAN).exists():
        raise InputError(f"{folder}: it holds a search. Give the comparison a folder of its own.")
    if repeats < 1:
        raise InputError(f"--repeats must be at least 1, not {repeats}.")
    base = replace(request, output=work / "run", trial_cache=work / "cache")
    arms, fresh = _arms(replace(base, resume=False, overwrite=True), methods, vary, budgets)
    state = fresh.resumed(folder) if resumes else fresh
    with claim(folder):
        if not request.resume:
            shutil.rmtree(work, ignore_errors=True)
        state.save(folder)
        due = list(product(range(state.seed, state.seed + repeats), budgets, arms))
        for number, (seed, budget, arm) in enumerate(due, start=1):
            if not state.find(arm.name, budget, seed):
                log.info("\nRun %d of %d: %s, seed %d.", number, len(due), arm.name, seed)
                first = state.find(arms[0].name, budget, seed) if arm.is_timed else None
                own = replace(arm.request, seed=seed, budget=budget)
                own = replace(own, minutes=first.seconds / 60) if first and first.steps else own
                state.outcomes.append(_run(arm.name, own, len(state.outcomes)))
                state.save(folder)
        wanted = [state.find(arm.name, budget, seed) for seed, budget, arm in due]
        state = state.model_copy(update={"outcomes": wanted})
        rows = write_comparison(folder, state, request.reporting)
        shutil.rmtree(work, ignore_errors=True)
    return rows


def _arms(
    base: Request,
    methods: Sequence[str],
    vary: Mapping[str, Sequence[Any]],
    budgets: Sequence[float | None],
) -> tuple[list[_Arm], Comparison]:
    """Whatever would be refused comes up here, before any training."""
    requests = {}
    for method, *values in product(methods, *vary.values()):
        varied = dict(zip(vary, values, strict=True))
        words = [method] * (len(methods) > 1 or not vary)
        name = ", ".join([*words, *(f"{key}={as_text(value)}" for key, value in varied.items())])
        requests[name] = replace(base, method=method, settings={**base.settings, **varied})
    if len(requests) * len(budgets) < 2:
        raise InputError("There is nothing to compare. Repeat --method or --budget, or add --vary.")
    first = set_up(next(iter(requests.values())))
    has_test = bool(first.dataset.labelled(first.dataset.split.test))
    if not has_test and len(first.dataset.labelled(first.dataset.split.final_train)) < _FOLDS:
        raise InputError(
            f"A comparison needs a test split in --cases, or {_FOLDS} labelled patients."
        )
    # Each run would otherwise be scored by a rule of its own, such as its hit radius.
    rules = {k: v for k, v in first.model.description if k in _RULES_OF_SCORING}
    requests = {name: replace(each, own={**each.own, **rules}) for name, each in requests.items()}
    fold, seed = None if has_test else Fold(0, _FOLDS, first.saved.seed), first.saved.seed
    arms, runs, costs = [], [], []
    for name, request in requests.items():
        for budget in budgets:
            setup = set_up(replace(request, fold=fold, budget=budget))
            runs.append(setup.saved.digest)
        costs.append(_cost(setup, vary))
        is_timed = costs[-1] != costs[0] and not base.minutes and base.effort != "paper"
        arms.append(_Arm(name, replace(request, fold=fold), is_timed))
    scored = whom(setup.dataset.labelled(setup.dataset.split.test))
    where = "the test split" if has_test else "a fifth of the labelled patients, drawn by seed"
    equal = "the same time" if base.minutes or any(a.is_timed for a in arms) else "the same steps"
    equal = "the steps that were asked for" if costs[0] is None and not base.minutes else equal
    basis = f"Every run was scored on {where}: {scored}. " + (
        "Each had its paper's schedule." if base.effort == "paper" else f"All had {equal}."
    )
    run = hashlib.sha256(repr((runs, list(requests), budgets)).encode()).hexdigest()
    return arms, Comparison(run=run, seed=seed, basis=basis, methods=list(methods))


def _cost(setup: Any, vary: Mapping[str, Any]) -> object:
    """What sets the time of a run. Steps that are varied on purpose stay as they are given."""
    if any(key.split(".")[-1] == "steps" for key in vary):
        return None
    settings = {k: d.value for k, d in setup.saved.settings.items() if k.startswith(_COSTLY)}
    return type(setup.method).losses, settings


def _run(name: str, request: Request, number: int) -> Outcome:
    request = replace(request, output=request.output / str(number), started=time.monotonic())
    try:
        setup, scoring = set_up(request), task_module(request.task, "held_out")
    except InputError as error:  # the first seed's passed, so it lies with this one's patients
        log.warning("This run has no score. %s", error)
        return Outcome(arm=name, budget=request.budget, seed=request.seed or 0, labelled=0)
    split, budget = setup.dataset.split, request.budget
    patients = len({split.units[case.name] for case in setup.dataset.labelled(split.final_train)})
    outcome = Outcome(arm=name, budget=budget, seed=setup.saved.seed, labelled=patients)
    try:
        model = train(replace(request, resume=True, overwrite=False), setup)
    except DivergedError:
        log.warning("This run diverged.")
        outcome.seconds = time.monotonic() - request.started
    else:
        cost = read_json(request.output / "metrics.json")["training"]
        outcome.steps, outcome.seconds = cost["steps"], cost["seconds"]
        predicted = scoring.gather(model, setup, split.test, request.output / "scored")
        outcome.keep(scoring.summarise(setup, predicted, leads=False))
    shutil.rmtree(request.output)
    return outcome
