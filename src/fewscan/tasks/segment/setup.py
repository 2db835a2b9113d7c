"""All that is settled before training starts, and so all that can be refused then."""

from dataclasses import dataclass
from functools import partial

import torch

from fewscan.cohort.familiar import Familiar
from fewscan.errors import Problems
from fewscan.methods import SEGMENTATION
from fewscan.methods.segmentation import SegmentationMethod
from fewscan.networks.build import build_segmenter
from fewscan.planning.conflicts import check_segmentation
from fewscan.planning.draft import SavedPlan
from fewscan.planning.segmentation_settings import SegmentationPlan
from fewscan.tasks.crops import check_frames, hardware_for_crops
from fewscan.tasks.preflight import check_unlabelled, preflight, pretrained_weights, saved_plan
from fewscan.tasks.request import Request
from fewscan.tasks.segment import checkup
from fewscan.tasks.segment.dataset import Dataset, load_dataset
from fewscan.tasks.segment.model import Description
from fewscan.tasks.segment.trainable import TrainableSegmenter


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    plan: SegmentationPlan
    saved: SavedPlan
    method: SegmentationMethod
    model: TrainableSegmenter


def set_up(request: Request) -> Setup:
    choices, dataset = preflight(request, checkup.OPTIONS, SEGMENTATION, load_dataset)
    draft = choices.draft(partial(checkup.draft, request, dataset))
    plan = draft.finish(SegmentationPlan)
    check_segmentation(plan, dataset.labels)
    problems = Problems()
    with problems.gather():
        check_frames(dataset.surveys, plan.preprocessing)
    with problems.gather():
        are_used = plan.sampling.use_unlabelled
        check_unlabelled(request, choices, dataset, are_used=are_used, instead="supervised")
    problems.raise_any()

    saved = saved_plan(request, choices, plan, draft)
    method = choices.method(plan, dataset.labels)
    encoder = plan.network.encoder if plan.network.pretrained else None
    pretrained = pretrained_weights(encoder, request)
    torch.default_generator.manual_seed(saved.seed)
    network = build_segmenter(plan.network, plan.preprocessing, len(dataset.labels), pretrained)
    description = Description(
        classes=dataset.labels,
        preprocessing=plan.preprocessing,
        network=plan.network,
        inference=plan.inference,
        legend=dataset.legend,
        familiar=Familiar.of(dataset.for_planning()[0]),
    )
    model = TrainableSegmenter(
        description, network, hardware_for_crops(request, plan, network.stride)
    )
    model.taught = dataset.taught()
    return Setup(dataset, plan, saved, method, model)
