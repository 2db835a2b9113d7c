"""From a request to a stored model."""

from typing import Any

import torch

from fewscan.errors import InputError
from fewscan.io.outputs import claim
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.checkup import examine, main_choices
from fewscan.tasks.loading import load_trainable
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request
from fewscan.team import by_leader


def set_up(request: Request) -> Any:
    """All that is settled before training starts, and so all that can be refused then."""
    with torch.random.fork_rng(devices=[]):
        setup = task_module(request.task, "setup").set_up(request)
    if request.from_model:
        setup.model.start_from(request.from_model)
    return setup


def train(request: Request, setup: Any = None) -> Any:
    """Say what was found, and train. Returns the model as it is stored."""
    setup, folder = setup or set_up(request), RunFolder(request.output)
    hardware, saved = setup.model.hardware, setup.saved
    with torch.random.fork_rng(devices=[]), claim(request.output), hardware.in_use():
        # Checked again, now that it is ours.
        by_leader(lambda: folder.check(resume=request.resume, overwrite=request.overwrite))
        if by_leader(lambda: folder.begin(saved, resume=request.resume)):
            choices = main_choices(saved.settings, task_module(request.task, "checkup").SHOWN)
            log.info("%s", examine(setup.dataset, request.scans))
            log.info("Training %s on %s, with:\n%s", saved.method, hardware, choices)
            task_module(request.task, "train").TaskRun(request, setup, folder).complete()
        elif not request.reporting.images and not request.trial_cache:
            raise InputError(
                f"{request.output}: this run has finished, and its report may show patients. For "
                "one that does not, run evaluate with --no-images."
            )
        return load_trainable(request.output, request.device, request.threads)
