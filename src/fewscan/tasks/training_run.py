"""The parts of a training run that are the same for every task."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from torch import nn

from fewscan.cohort.cases import Case
from fewscan.cohort.splits import Split
from fewscan.methods.base import Method
from fewscan.planning.draft import Decision, SavedPlan
from fewscan.progress import log
from fewscan.tasks.model_folder import PLAN, RunFolder
from fewscan.tasks.request import Request
from fewscan.training.hardware import Hardware
from fewscan.training.loop import Trainer


def start_trainer(
    request: Request,
    folder: RunFolder,
    network: nn.Module,
    method: Method[Any],
    hardware: Hardware,
    saved: SavedPlan,
) -> Trainer:
    return Trainer(
        network,
        method,
        hardware,
        seed=saved.seed,
        checkpoint=folder.checkpoint,
        logs=folder.folder / "logs" / saved.run[:8],
        started=request.started,
        minutes=request.minutes,
    )


def save_plan(saved: SavedPlan, trainer: Trainer, folder: Path) -> None:
    if trainer.pace.deadline is not None:
        steps = Decision(trainer.history.step, "What fitted into --minutes.")
        saved.settings["schedule.steps"] = steps
    saved.save(folder / PLAN)


def announce(
    split: Split,
    is_labelled: Callable[[Case], bool],
    saved: SavedPlan,
    shown: Sequence[str],
    hardware: Hardware,
) -> None:
    """Say what was found, and the `shown` settings."""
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
