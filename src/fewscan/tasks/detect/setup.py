"""All that is settled before training starts, and so all that can be refused then."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from fewscan.cohort.familiar import Familiar
from fewscan.errors import InputError
from fewscan.methods import DETECTION
from fewscan.methods.detection import DetectionMethod
from fewscan.networks.build import build_finder, build_judge
from fewscan.planning.conflicts import check_detection
from fewscan.planning.detection_settings import DetectionPlan
from fewscan.planning.draft import SavedPlan
from fewscan.tasks.crops import check_frames, hardware_for_crops
from fewscan.tasks.detect import checkup
from fewscan.tasks.detect.dataset import Dataset, load_dataset
from fewscan.tasks.detect.model import Description
from fewscan.tasks.detect.scores import check_hit_radius, hit_radius_for, scale_of
from fewscan.tasks.detect.trainable import TrainableDetector
from fewscan.tasks.preflight import preflight, pretrained_weights, saved_plan
from fewscan.tasks.request import Request


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    plan: DetectionPlan
    saved: SavedPlan
    method: DetectionMethod
    model: TrainableDetector


def set_up(request: Request) -> Setup:
    check_hit_radius(request.own.get("hit_radius"))
    choices, dataset = preflight(request, checkup.OPTIONS, DETECTION, load_dataset)
    draft = choices.draft(partial(checkup.draft, request, dataset))
    plan = draft.finish(DetectionPlan)
    check_detection(plan)
    if choices.method.floors:  # validation chooses a setting, so it is never trained on
        dataset = replace(dataset, split=replace(dataset.split, drawn=False))
    check_frames(dataset.surveys, plan.preprocessing)
    if "sensitivity" in request.own and not any(
        dataset.surveys[c].lesions for c in dataset.split.validation
    ):
        raise InputError("--sensitivity needs validation scans with lesions. Label more patients.")
    saved = saved_plan(request, choices, plan, draft)
    return Setup(
        dataset, plan, saved, choices.method(plan), _model(request, plan, dataset, saved.seed)
    )


def _model(request: Request, plan: DetectionPlan, dataset: Dataset, seed: int) -> TrainableDetector:
    network, settings, diameter = plan.network, plan.preprocessing, plan.detection.diameter
    surveys = [dataset.surveys[case] for case in dataset.split.final_train]
    pixel = float(np.median([survey.grid.spacing[0] for survey in surveys]))
    scale = float(np.median([scale_of(survey.grid)[0] for survey in surveys]))
    across = diameter / (settings.spacing[1] or pixel)
    own, judged = (
        pretrained_weights(name if network.pretrained else None, request)
        for name in (network.encoder, network.judge_encoder if network.judge else None)
    )
    torch.default_generator.manual_seed(seed)
    finder = build_finder(network, settings, across, own)
    judge = build_judge(network, settings.channels, judged) if network.judge else None
    description = Description(
        preprocessing=settings,
        network=network,
        inference=plan.inference,
        detection=plan.detection,
        pixels_across=across,
        familiar=Familiar.of([survey.facts for survey in surveys]),
        of_pictures=surveys[0].grid.stored_affine is None,
        hit_radius=request.own.get("hit_radius") or hit_radius_for(diameter / pixel * scale),
    )
    model = TrainableDetector(
        description, finder, judge, hardware_for_crops(request, plan, finder.stride)
    )
    model.taught = dataset.taught()
    return model
