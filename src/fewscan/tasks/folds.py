"""Cross-validation by patient, for any task."""

import shutil
import time
from dataclasses import replace
from typing import Any

from fewscan.errors import InputError
from fewscan.io.outputs import claim
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request


def train_with_folds(request: Request, folds: int) -> Any:
    """Train a model for each fold and pool their held-out predictions; then train the final one."""
    if folds < 2:
        raise InputError(f"--folds must be at least 2, not {folds}.")
    RunFolder(request.output).check(resume=request.resume, overwrite=request.overwrite)
    setups, training, scoring = (
        task_module(request.task, p) for p in ("setup", "train", "held_out")
    )
    work, minutes = request.output / ".folds", request.minutes and request.minutes / (folds + 1)
    requests = [
        replace(
            request, output=work / str(number), fold=(number, folds), trial_cache=work / "cache"
        )
        for number in range(folds)
    ]
    # Whatever a later fold would refuse must come up before the first is trained.
    prepared = [
        replace(setups.set_up(replace(each, resume=False, overwrite=True)), model=None)
        for each in requests
    ]
    pooled = []
    with claim(request.output):
        if not request.resume:
            shutil.rmtree(work, ignore_errors=True)
        for number, (each, setup) in enumerate(zip(requests, prepared, strict=True), start=1):
            log.info("\nFold %d of %d.", number, folds)
            timed = replace(each, minutes=minutes, started=time.monotonic())
            model = training.train(replace(timed, resume=True, overwrite=False))
            pooled += scoring.gather(model, setup, setup.dataset.split.test, work / "predicted")
        scored = scoring.summarise(replace(setup, model=model), pooled, leads=True)
    log.info("\nThe final model.")
    model = training.train(
        replace(request, crossed=(folds, scored), minutes=minutes, started=time.monotonic())
    )
    shutil.rmtree(work)
    return model
