"""The steps before training that are the same for every task."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from fewscan.errors import InputError, Problems
from fewscan.io.outputs import read_json
from fewscan.planning.draft import Draft, SavedPlan, check_overrides, explain
from fewscan.planning.settings import Plan
from fewscan.tasks.dataset import CheckedScans
from fewscan.tasks.model_folder import DESCRIPTION, RunFolder
from fewscan.tasks.request import Choices, Kind, Request, check_choices
from fewscan.training.hardware import choose_hardware

Data = TypeVar("Data", bound=CheckedScans)


def preflight(
    request: Request,
    own_options: Sequence[str],
    methods: Mapping[str, type[Kind]],
    load: Callable[[Request, int], Data],
) -> tuple[Choices[Kind], Data]:
    """Check the options and `load` the data with the seed. All problems are raised together."""
    request.check_own(*own_options)
    problems, seed = Problems(), 0
    with problems.gather():
        RunFolder(request.output).check(resume=request.resume, overwrite=request.overwrite)
    with problems.gather():
        hardware = choose_hardware(request.device, request.threads)
    with problems.gather():
        choices = check_choices(request, methods)
        seed = choices.seed
    with problems.gather():
        data = load(request, seed)
    problems.raise_any()
    run = _identity(request, choices, data)
    choices = replace(choices, room=hardware.room, speed=hardware.speed, run=run)
    begun = RunFolder(request.output).unfinished_plan() if request.resume else None
    if begun and begun.run == choices.run:
        kind = choices.method
        choices = replace(choices, begun=check_overrides(begun.settings, kind.Plan, kind.Options))
    return choices, data


def _identity(request: Request, choices: Choices[Kind], data: CheckedScans) -> str:
    """Of what was asked for, and not of what was planned, which a later release may change."""
    asked = (
        choices.name,
        choices.effort,
        choices.seed,
        sorted((key, decision.value) for key, decision in choices.fixed.items()),
        sorted(request.own.items()),
        request.minutes,
        request.folds,
        request.from_model and read_json(request.from_model / DESCRIPTION),
        data.digest(),
    )
    return hashlib.sha256(repr(asked).encode()).hexdigest()


def check_unlabelled(
    request: Request, choices: Choices[Kind], data: CheckedScans, *, are_used: bool, instead: str
) -> None:
    has_some = are_used and not all(map(data.is_labelled, data.split.train))
    if choices.method.needs_unlabelled and not has_some:
        raise InputError(
            f"{request.scans}: {choices.name} learns from training scans that have no label, and "
            f"has none to use. Add some, or choose --method {instead}."
        )


def saved_plan(request: Request, choices: Choices[Kind], plan: Plan, draft: Draft) -> SavedPlan:
    method = plan.model_copy(update={"method": dict(choices.method.Options(**plan.method))})
    return SavedPlan(
        task=request.task,
        method=choices.name,
        seed=choices.seed,
        run=choices.run,
        settings=explain(method, draft.decisions),
    )


def pretrained_weights(encoder: str | None, request: Request) -> Path | None:
    if encoder is None or request.from_model:
        return None
    from fewscan.networks.pretrained import find_weights  # importing timm takes seconds

    return find_weights(encoder, Path(request.weights) if request.weights else None)
