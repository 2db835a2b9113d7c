"""All that is settled before training starts, and so all that can be refused then."""

import math
from dataclasses import dataclass, replace
from functools import partial

import torch

from fewscan.cohort.familiar import Familiar
from fewscan.errors import InputError, Problems
from fewscan.methods import CLASSIFICATION
from fewscan.methods.base import PAPER
from fewscan.methods.classification import ClassificationMethod
from fewscan.networks.build import build_classifier, build_probe
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.planning.conflicts import check_classification
from fewscan.planning.draft import Decision, Draft, SavedPlan
from fewscan.preprocessing.framing import resampled_shape
from fewscan.tasks.classify import checkup
from fewscan.tasks.classify.dataset import Dataset, load_dataset
from fewscan.tasks.classify.decisions import finding
from fewscan.tasks.classify.targets import findings
from fewscan.tasks.classify.trainable import Description, TrainableClassifier
from fewscan.tasks.preflight import check_unlabelled, preflight, pretrained_weights, saved_plan
from fewscan.tasks.request import Choices, Request
from fewscan.team import by_leader
from fewscan.training.hardware import choose_hardware


@dataclass(frozen=True)
class Setup:
    dataset: Dataset
    plan: ClassificationPlan
    saved: SavedPlan
    method: ClassificationMethod
    model: TrainableClassifier
    findings: dict[str, int]


def set_up(request: Request) -> Setup:
    own = [name for name in checkup.OPTIONS if name != "order" or request.task == "grade"]
    choices, dataset = preflight(request, own, CLASSIFICATION, load_dataset)
    if choices.method.needs_grades and request.task != "grade":
        raise InputError(f"{choices.name} learns the order of grades. Use it with train grade.")
    speed = by_leader(lambda: choices.speed)  # unlike machines must share one plan
    draft = choices.draft(partial(checkup.draft, request, dataset, speed=speed))
    if choices.method.epochs and "schedule.steps" not in choices.fixed:
        whole = _paper_steps(draft, choices, dataset)
        if choices.effort == PAPER or whole.value < draft.decisions["schedule.steps"].value:
            draft.decisions["schedule.steps"] = whole
    plan = draft.finish(ClassificationPlan)
    check_classification(plan, dataset.targets, choices.method.outputs)
    if plan.network.frozen and not choices.method.takes_features:
        raise InputError(f"{choices.name} cannot train on frozen features. Leave frozen out.")
    if plan.inference.checks:  # validation chooses the model, so it is never trained on
        dataset = replace(dataset, split=replace(dataset.split, drawn=False))
    positives = findings(request, dataset.targets)
    _check_scans(request, choices, dataset, plan, positives)
    saved = saved_plan(request, choices, plan, draft)
    method = choices.method(plan, dataset.targets)
    return Setup(
        dataset, plan, saved, method, _model(request, plan, dataset, saved.seed), positives
    )


def _paper_steps(
    draft: Draft, choices: Choices[ClassificationMethod], dataset: Dataset
) -> Decision:
    method = choices.method
    rows = draft.decisions["sampling.batch"].value // (1 + method.needs_unlabelled)
    steps = method.epochs * math.ceil(len(dataset.labelled(dataset.split.train)) / rows)
    return Decision(steps, f"The paper's {method.epochs} epochs.")


def _check_scans(
    request: Request,
    choices: Choices[ClassificationMethod],
    dataset: Dataset,
    plan: ClassificationPlan,
    positives: dict[str, int],
) -> None:
    problems, split, framing = Problems(), dataset.split, plan.preprocessing
    if framing.series != dataset.series:
        problems.add(f"The plan is for the series {list(framing.series)}. Give them as --series.")
    for case, exam in dataset.exams.items():
        for path, shape, step in zip(
            dataset.files[case.name], exam.shapes, exam.spacings, strict=False
        ):
            with problems.gather():
                resampled_shape(shape, step, framing, path)
    with problems.gather():
        are_used = plan.sampling.use_unlabelled
        check_unlabelled(request, choices, dataset, are_used=are_used, instead="mrsl")
    held_out = dataset.one_hot(split.validation) if "sensitivity" in request.own else []
    for target, labels in zip(dataset.targets, held_out, strict=False):
        if (
            target.name in positives
            and not labels[:, finding(target, positives[target.name])].any()
        ):
            problems.add(
                f"--sensitivity needs validation scans with the finding, and {target.name} has "
                "none. Label more patients who have it."
            )
    problems.raise_any()


def _model(
    request: Request, plan: ClassificationPlan, dataset: Dataset, seed: int
) -> TrainableClassifier:
    network, framing, targets = plan.network, plan.preprocessing, dataset.targets
    own, probed = (
        pretrained_weights(name if network.pretrained else None, request)
        for name in (network.encoder, network.probe)
    )
    torch.default_generator.manual_seed(seed)
    classifier = build_classifier(network, framing, plan.crop, targets, own)
    probe = build_probe(network, framing, targets, probed)
    hardware = choose_hardware(request.device, request.threads, plan.schedule.precision)
    if hardware.device.type == "cpu" and framing.layout == "3d":
        # In bfloat16, PyTorch 2.14's CPU conv3d gives wrong gradients for features two slices deep.
        hardware = replace(hardware, bfloat16=False)
    description = Description(
        targets=targets,
        preprocessing=framing,
        network=network,
        inference=plan.inference,
        familiar=Familiar.of(
            [f for c in dataset.split.final_train for f in dataset.exams[c].facts]
        ),
        blend=((1.0, 0.0) if probe is None else (0.55, 0.55),) * len(targets),
    )
    model = TrainableClassifier(description, classifier, probe, hardware)
    model.taught = dataset.taught()
    return model
