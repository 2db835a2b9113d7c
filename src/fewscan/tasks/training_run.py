"""From a request to a stored model."""

from typing import Any

import torch

from fewscan.io.outputs import claim
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.checkup import examine, main_choices
from fewscan.tasks.model_folder import RunFolder, read_description
from fewscan.tasks.request import Request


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
        folder.check(resume=request.resume, overwrite=request.overwrite)  # now that it is ours
        if folder.begin(saved.run, resume=request.resume):
            choices = main_choices(saved.settings, task_module(request.task, "checkup").SHOWN)
            log.info("%s", examine(setup.dataset, request.scans))
            log.info("Training %s on %s, with:\n%s", saved.method, hardware, choices)
            task_module(request.task, "train").TaskRun(request, setup, folder).complete()
        content, load = read_description(request.output)[1], task_module(request.task, "model").load
        return load(request.output, content, request.device, request.threads)
