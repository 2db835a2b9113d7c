"""All that is settled before training starts, and so all that can be refused then."""

from dataclasses import dataclass, replace
from functools import partial

import torch

from fewscan.errors import InputError, Problems
from fewscan.methods import SEGMENTATION
from fewscan.methods.segmentation import SegmentationMethod
from fewscan.networks.base import Segmenter
from fewscan.networks.build import build_segmenter
from fewscan.planning.conflicts import check_segmentation
from fewscan.planning.draft import SavedPlan
from fewscan.planning.segmentation import plan_segmentation
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.preprocessing.pipeline import frame_for
from fewscan.tasks.preflight import preflight, pretrained_weights, saved_plan
from fewscan.tasks.request import Request
from fewscan.tasks.segment.dataset import Dataset, load_dataset
from fewscan.training.hardware import Hardware, choose_hardware


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    plan: SegmentationPlan
    saved: SavedPlan
    method: SegmentationMethod
    network: Segmenter
    hardware: Hardware


def set_up(request: Request) -> Setup:
    choices, dataset = preflight(request, (), SEGMENTATION, load_dataset)
    draft = choices.draft(partial(plan_segmentation, *dataset.for_planning()))
    plan = draft.finish(SegmentationPlan)
    check_segmentation(plan, dataset.labels)
    problems = Problems()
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

    saved = saved_plan(request, choices, plan, draft, dataset.digest())
    method = choices.method(plan, dataset.labels)
    network = _network(plan, len(dataset.labels), request.weights, saved.seed)
    hardware = choose_hardware(request.device, request.threads, plan.schedule.precision)
    depth = plan.sampling.crop[0] // network.stride
    if hardware.device.type == "cpu" and plan.preprocessing.dimensions == 3 and depth == 2:
        # In bfloat16, PyTorch 2.14's CPU conv3d gives wrong gradients for features two slices deep.
        hardware = replace(hardware, bfloat16=False)
    return Setup(dataset, plan, saved, method, network, hardware)


def _network(plan: SegmentationPlan, classes: int, weights: str | None, seed: int) -> Segmenter:
    encoder = plan.network.encoder if plan.network.pretrained else None
    pretrained = pretrained_weights(encoder, weights)
    torch.default_generator.manual_seed(seed)
    network = build_segmenter(plan.network, plan.preprocessing, classes, pretrained)
    if any(side % network.stride or side == network.stride for side in plan.sampling.crop):
        raise InputError(
            f"The crop {list(plan.sampling.crop)} does not suit this network. "
            f"Give multiples of {network.stride}, from {2 * network.stride} up."
        )
    return network
