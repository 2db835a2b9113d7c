"""The steps before training that are the same for every task."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from fewscan.errors import Problems
from fewscan.io.outputs import read_json
from fewscan.planning.draft import Draft, SavedPlan, explain
from fewscan.planning.settings import Plan
from fewscan.tasks.model_folder import DESCRIPTION, RunFolder
from fewscan.tasks.request import Choices, Kind, Request, check_choices
from fewscan.training.hardware import choose_hardware

Data = TypeVar("Data")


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
        room = choose_hardware(request.device, request.threads).room
    with problems.gather():
        choices = check_choices(request, methods)
        seed = choices.seed
    with problems.gather():
        data = load(request, seed)
    problems.raise_any()
    return replace(choices, room=room), data


def saved_plan(
    request: Request, choices: Choices[Kind], plan: Plan, draft: Draft, data: object
) -> SavedPlan:
    """`data` identifies all else that a resumed run must share with this one."""
    method = plan.model_copy(update={"method": dict(choices.method.Options(**plan.method))})
    identity = (
        plan.model_dump_json(),
        choices.name,
        choices.seed,
        request.minutes,
        request.folds,
        data,
        request.from_model and read_json(request.from_model / DESCRIPTION),
    )
    return SavedPlan(
        task=request.task,
        method=choices.name,
        seed=choices.seed,
        run=hashlib.sha256(repr(identity).encode()).hexdigest(),
        settings=explain(method, draft.decisions),
    )


def pretrained_weights(encoder: str | None, request: Request) -> Path | None:
    if encoder is None or request.from_model:
        return None
    from fewscan.networks.pretrained import find_weights  # importing timm takes seconds

    return find_weights(encoder, Path(request.weights) if request.weights else None)
