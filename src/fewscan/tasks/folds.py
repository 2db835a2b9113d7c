"""Cross-validation by patient, for any task."""

import shutil
import time
from dataclasses import replace
from typing import Any

from fewscan import team
from fewscan.cohort.splits import Fold
from fewscan.errors import InputError
from fewscan.io.outputs import claim
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.model_folder import PLAN, RunFolder
from fewscan.tasks.request import Request
from fewscan.tasks.training_run import set_up, train


def train_with_folds(request: Request, folds: int) -> Any:
    """Train a model for each fold and pool their held-out predictions; then train the final one."""
    if folds < 2:
        raise InputError(f"--folds must be at least 2, not {folds}.")
    if team.current().size > 1:
        raise InputError("--folds runs in one process. Leave out --gpus or torchrun.")
    RunFolder(request.output).check(resume=request.resume, overwrite=request.overwrite)
    scoring = task_module(request.task, "held_out")
    work, minutes = request.output / ".folds", request.minutes and request.minutes / (folds + 1)
    final = replace(request, folds=folds, minutes=minutes)
    if request.resume and (request.output / PLAN).exists() and not work.exists():
        return train(final)  # which says that it has finished, or was another run
    # Whatever would be refused must come up before any training.
    whole, own = (
        set_up(final),
        replace(final, trial_cache=work / "cache", overwrite=True, resume=False),
    )
    requests = [
        replace(own, output=work / str(n), fold=Fold(n, folds, whole.saved.seed))
        for n in range(folds)
    ]
    pooled, setups = [], [set_up(each) for each in requests]
    with claim(request.output):
        if not request.resume:
            shutil.rmtree(work, ignore_errors=True)
        for number, each in enumerate(requests, start=1):
            log.info("\nFold %d of %d.", number, folds)
            setup = setups.pop(0)
            model = train(
                replace(each, resume=True, overwrite=False, started=time.monotonic()), setup
            )
            setup = replace(setup, model=whole.model)  # whose rules, such as its hit radius, count
            pooled += scoring.gather(model, setup, setup.dataset.split.test, work / "predicted")
        scored = scoring.summarise(whole, pooled, leads=True)
    log.info("\nThe final model.")
    model = train(replace(final, crossed=scored, started=time.monotonic()), whole)
    shutil.rmtree(work)
    return model
