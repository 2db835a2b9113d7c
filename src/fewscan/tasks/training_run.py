"""The parts of a training run that are the same for every task."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import nn

from fewscan.cohort.cases import Case
from fewscan.cohort.splits import Split
from fewscan.io.outputs import claim
from fewscan.methods.base import Method
from fewscan.planning.draft import Decision, SavedPlan
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.model_folder import PLAN, RunFolder, read_description
from fewscan.tasks.request import Request
from fewscan.training.hardware import Hardware
from fewscan.training.loop import Trainer


def conduct(
    request: Request,
    set_up: Callable[[Request], Any],
    shown: Sequence[str],
    complete: Callable[[Any, RunFolder], None],
) -> Any:
    """Set a run up, announce its `shown` settings, and complete it. Returns the stored model."""
    with torch.random.fork_rng(devices=[]):
        setup, folder = set_up(request), RunFolder(request.output)
        dataset, hardware = setup.dataset, setup.model.hardware
        with claim(request.output), hardware.in_use():
            folder.check(resume=request.resume, overwrite=request.overwrite)  # now that it is ours
            if folder.begin(setup.saved.run, resume=request.resume):
                _announce(dataset.split, dataset.is_labelled, setup.saved, shown, hardware)
                complete(setup, folder)
        content, load = read_description(request.output)[1], task_module(request.task, "model").load
        return load(request.output, content, request.device, request.threads)


def start_trainer(
    request: Request,
    folder: RunFolder,
    network: nn.Module,
    method: Method[Any],
    hardware: Hardware,
    saved: SavedPlan,
    part: str = "",
) -> Trainer:
    """`part` names a further network of the same run."""
    return Trainer(
        network,
        method,
        hardware,
        seed=saved.seed,
        checkpoint=folder.checkpoint.with_stem(folder.checkpoint.stem + part),
        logs=folder.folder / "logs" / saved.run[:8] / part,
        started=request.started,
        minutes=request.minutes,
    )


def save_plan(saved: SavedPlan, trainer: Trainer, folder: Path) -> None:
    if trainer.pace.deadline is not None:
        steps = Decision(trainer.history.step, "What fitted into --minutes.")
        saved.settings["schedule.steps"] = steps
    saved.save(folder / PLAN)


def _announce(
    split: Split,
    is_labelled: Callable[[Case], bool],
    saved: SavedPlan,
    shown: Sequence[str],
    hardware: Hardware,
) -> None:
    labelled, validation, test = (
        sum(map(is_labelled, part)) for part in (split.final_train, split.validation, split.test)
    )
    log.info(
        "%d labelled and %d unlabelled training scans; %d for validation and %d for the test.",
        *(labelled, len(split.final_train) - labelled, validation, test),
    )
    by_name = {key.split(".")[1]: decision for key, decision in saved.settings.items()}
    for name in shown:
        log.info("  %s = %s. %s", name, json.dumps(by_name[name].value), by_name[name].reason)
    log.info("Training %s on %s.", saved.method, hardware)
