"""All that is settled before training starts, and so all that can be refused then."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import torch

from fewscan.errors import InputError, Problems
from fewscan.methods import SEGMENTATION
from fewscan.methods.segmentation import SegmentationMethod
from fewscan.networks.base import Segmenter
from fewscan.networks.build import build_segmenter
from fewscan.planning.conflicts import check_consistent
from fewscan.planning.draft import SavedPlan, explain
from fewscan.planning.segmentation import plan_segmentation
from fewscan.planning.settings import Plan
from fewscan.preprocessing.pipeline import frame_for
from fewscan.tasks.model_folder import RunFolder
from fewscan.tasks.request import Request, check_choices
from fewscan.tasks.segment.dataset import Dataset, load_dataset
from fewscan.training.hardware import Hardware, choose_hardware


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    plan: Plan
    saved: SavedPlan
    method: SegmentationMethod
    network: Segmenter
    hardware: Hardware


def set_up(request: Request) -> Setup:
    problems, seed = Problems(), 0
    with problems.gather():
        RunFolder(request.output).check(resume=request.resume, overwrite=request.overwrite)
    with problems.gather():
        choose_hardware(request.device, request.threads)
    with problems.gather():
        choices = check_choices(request, SEGMENTATION)
        seed = choices.seed
    with problems.gather():
        dataset = load_dataset(request, seed)
    problems.raise_any()

    draft = choices.draft(partial(plan_segmentation, *dataset.for_planning()))
    plan = draft.finish()
    check_consistent(plan, dataset.labels)
    for case, survey in dataset.surveys.items():
        with problems.gather():
            frame_for(survey.grid, plan.preprocessing, case.path)
    unlabelled = plan.sampling.use_unlabelled and any(
        c.name not in dataset.masks for c in dataset.split.train
    )
    if choices.method.needs_unlabelled and not unlabelled:
        problems.add(
            f"{request.scans}: {choices.name} learns from training scans that have no mask, and "
            "has none to use. Add some, or choose --method supervised."
        )
    problems.raise_any()

    identity = (plan.model_dump_json(), choices.name, seed, request.minutes, dataset.digest())
    saved = SavedPlan(
        task=request.task,
        method=choices.name,
        seed=seed,
        run=hashlib.sha256(repr(identity).encode()).hexdigest(),
        settings=explain(plan, draft.decisions),
    )
    method = choices.method(plan, dataset.labels)
    network = _network(plan, len(dataset.labels), request.weights, seed)
    hardware = choose_hardware(request.device, request.threads, plan.schedule.precision)
    depth = plan.sampling.crop[0] // network.stride
    if hardware.device.type == "cpu" and plan.preprocessing.dimensions == 3 and depth == 2:
        # In bfloat16, PyTorch 2.14's CPU conv3d gives wrong gradients for features two slices deep.
        hardware = replace(hardware, bfloat16=False)
    return Setup(dataset, plan, saved, method, network, hardware)


def _network(plan: Plan, classes: int, weights: str | None, seed: int) -> Segmenter:
    pretrained = None
    if plan.network.encoder and plan.network.pretrained:
        from fewscan.networks.pretrained import find_weights

        pretrained = find_weights(plan.network.encoder, Path(weights) if weights else None)
    torch.default_generator.manual_seed(seed)
    network = build_segmenter(plan.network, plan.preprocessing, classes, pretrained)
    if any(side % network.stride or side == network.stride for side in plan.sampling.crop):
        raise InputError(
            f"The crop {list(plan.sampling.crop)} does not suit this network. "
            f"Give multiples of {network.stride}, from {2 * network.stride} up."
        )
    return network
