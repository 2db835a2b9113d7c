"""Cross-validation by patient, for any task."""

import shutil
import time
from dataclasses import replace
from typing import Any

from fewscan.errors import InputError
from fewscan.io.outputs import claim
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.model_folder import PLAN, RunFolder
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
    final = replace(request, folds=folds, minutes=minutes)
    if request.resume and (request.output / PLAN).exists() and not work.exists():
        return training.train(final)  # which says that it has finished, or was another run
    requests = [
        replace(final, output=work / str(n), fold=(n, folds), trial_cache=work / "cache")
        for n in range(folds)
    ]
    # Whatever would be refused must come up before any training. All folds are scored by the
    # final model's rules, such as its hit radius.
    whole = setups.set_up(final)
    prepared = [
        replace(setups.set_up(replace(each, resume=False, overwrite=True)), model=whole.model)
        for each in requests
    ]
    pooled = []
    with claim(request.output):
        if not request.resume:
            shutil.rmtree(work, ignore_errors=True)
        for number, (each, setup) in enumerate(zip(requests, prepared, strict=True), start=1):
            log.info("\nFold %d of %d.", number, folds)
            model = training.train(
                replace(each, resume=True, overwrite=False, started=time.monotonic())
            )
            pooled += scoring.gather(model, setup, setup.dataset.split.test, work / "predicted")
        scored = scoring.summarise(whole, pooled, leads=True)
    log.info("\nThe final model.")
    model = training.train(replace(final, crossed=scored, started=time.monotonic()))
    shutil.rmtree(work)
    return model
