"""The papers' worked examples, and independent answers for the rest."""

import math
from copy import deepcopy

import numpy as np
import pytest
import timm
import torch
import torch.nn.functional as F
from scipy.special import expit, softmax
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

from fewscan.augmentation.mraugment import LEVELS, mraugment
from fewscan.methods import CLASSIFICATION
from fewscan.methods.base import Stage, Step
from fewscan.methods.blended import pseudo_labels, ranked_probability_score
from fewscan.methods.mrssl import fixmatch_loss, squared_difference, uda_loss
from fewscan.methods.or_dgn import negative_log_likelihood, smoothed_cross_entropy
from fewscan.methods.probe import choose_blend, fit_linear
from fewscan.methods.vgg_transfer import focal_loss, squared_error
from fewscan.metrics.classes import threshold_for
from fewscan.metrics.grades import score_targets
from fewscan.networks.build import build_classifier
from fewscan.networks.heads import log_probabilities
from fewscan.networks.inflate import inflate
from fewscan.planning.classification_settings import ClassificationPlan, Framing, Network, Target
from fewscan.planning.ridge import fit_ridge
from fewscan.planning.search import sampled, stepwise, stepwise_trials
from fewscan.planning.settings import Schedule
from fewscan.preprocessing.framing import graham
from fewscan.preprocessing.intensity import nyul
from fewscan.tasks.classify.decisions import direction_of, median_grade
from fewscan.training.learner import learning_rate
from fewscan.training.optimisers import make_optimisers

FRAMING = Framing(
    **{"channels": 3, "colour": True, "unit": "px", "slice_axis": 0, "normalisation": "minmax"},
    **{"array_order": (2, 0, 1), "array_flipped": (False,) * 3},
    **{"layout": "2d", "size": (32, 32), "slices": 1},
)


def schedule(**changes):
    return Schedule(**{"steps": 9, "optimiser": "sgd", "rate": 1, "weight_decay": 0} | changes)


def targets(*sizes):
    return [
        Target(name=f"t{n}", classes=tuple(map(str, range(size))), graded=True)
        for n, size in enumerate(sizes)
    ]


def method_and_step(name, network, labels, *, output="softmax", progress=1.0, **options):
    plan = ClassificationPlan(
        preprocessing=FRAMING,
        network=Network(encoder=None, output=output),
        augmentation={},
        sampling={"batch": 2, "use_unlabelled": True},
        inference={},
        schedule=schedule(),
        method=options,
    )
    labels = torch.tensor(labels).float()
    method = CLASSIFICATION[name](plan, targets(labels.shape[1]))
    batch = {"exams": torch.rand(len(labels), 1, 3, 1, 32, 32), "labels": labels}
    batch["lattices"] = torch.zeros(len(labels), 2, 5, 5)
    stage = Stage(1.0, "raw" if method.needs_unlabelled else "none")
    return method, Step(network, None, batch, stage, torch.tensor(progress))


def total_loss(name, passes, labels, **options):
    """Of a method whose network gives the outputs in `passes`, call by call."""
    answers = iter(passes)
    method, step = method_and_step(name, lambda _: [next(answers)], labels, **options)
    return sum(method.losses(step).values())


def logits(*probabilities):
    return torch.tensor(probabilities).log()


def test_mrssl_worked_example():
    assert squared_difference(logits((0.6, 0.4)), logits((0.9, 0.1))) == pytest.approx(0.09)
    passes, labels = [logits((0.9, 0.1)), logits((0.8, 0.2), (0.6, 0.4))], [[1, 0], [0, 0]]
    assert total_loss("mrssl", passes, labels).item() == pytest.approx(1.123144, abs=1e-6)
    halfway = total_loss("mrssl", passes, labels, progress=0.15).item()
    assert halfway == pytest.approx(-math.log(0.8) + 0.9 * 0.286505, abs=1e-6)


@pytest.mark.parametrize(("name", "learns"), [("mrssl", False), ("uda", False), ("pi-model", True)])
def test_only_the_pi_model_learns_through_both_views(name, learns):
    weak, strong = logits((0.9, 0.1)).requires_grad_(), logits((0.8, 0.2), (0.6, 0.4))
    passes = (each * 1 for each in (weak, strong.requires_grad_()))
    total_loss(name, passes, [[1, 0], [0, 0]]).backward()
    assert (weak.grad is not None) == learns
    assert strong.grad[1].any()


@pytest.mark.parametrize("name", ["mrsl", "pi-model"])
def test_noise_reaches_the_loss_but_not_the_statistics_that_prediction_uses(name):
    torch.manual_seed(0)
    network = build_classifier(Network(encoder=None), FRAMING, (32, 32), targets(2)).train()
    clean = deepcopy(network)
    method, step = method_and_step(name, network, [[1, 0], [0, 1]] * 2, noise=0.15)
    losses = [sum(method.losses(step).values()) for _ in range(2)]
    losses[0].backward()
    for _ in losses:
        clean(method.posed(step).view_as(step.batch["exams"]))
    assert losses[0] != losses[1]
    torch.testing.assert_close(network.state_dict(), clean.state_dict())


def test_fixmatch_and_uda_count_only_confident_scans():
    weak, strong = logits((0.96, 0.04), (0.7, 0.3)), logits((0.6, 0.4), (0.1, 0.9))
    assert fixmatch_loss(strong, weak, 0.95).item() == pytest.approx(-math.log(0.6) / 2)
    sharp = np.array([0.96, 0.04]) ** 2.5 / (0.96**2.5 + 0.04**2.5)
    divergence = np.sum(sharp * np.log(sharp / [0.6, 0.4]))
    assert uda_loss(strong, weak, 0.8, 0.4).item() == pytest.approx(divergence / 2)


@pytest.mark.parametrize("level", range(5))
def test_mraugment_stays_within_its_level_and_treats_slices_alike(level):
    torch.manual_seed(level)
    images = torch.zeros(400, 2, 60, 100)
    images[..., 29:31, 42:58] = 1
    most, posed = LEVELS[level], mraugment(images, LEVELS[level])
    assert torch.equal(posed[:, 0], posed[:, 1])
    mass = (posed[:, 0] - 0.05).clamp_min(0)
    mass = mass / mass.sum(dim=(1, 2), keepdim=True)
    y, x = torch.meshgrid(torch.arange(60) - 29.5, torch.arange(100) - 49.5, indexing="ij")
    dy, dx = ((mass * each).sum(dim=(1, 2), keepdim=True) for each in (y, x))
    assert dy.abs().max() == pytest.approx(60 * most.shift, rel=0.1)
    assert dx.abs().max() == pytest.approx(100 * most.shift, rel=0.1)
    moment = (mass * torch.complex(x - dx, y - dy) ** 2).sum(dim=(1, 2))
    assert (moment.angle() / 2).rad2deg().abs().max() == pytest.approx(most.rotation, abs=1.5)
    lengths = (12 * moment.abs()).sqrt() / 16
    assert (lengths.min(), lengths.max()) == pytest.approx(
        (1 - most.scale, 1 + most.scale), abs=0.06
    )


def test_nyul_undoes_a_monotone_change_of_scale():
    values, standard = np.random.default_rng(0).gamma(3, size=(1, 100, 100)), np.linspace(0, 1, 11)
    plain, bent = (nyul(each, standard)(each) for each in (values, 40 + 300 * values**0.6))
    assert np.percentile(bent, [1, 10, 50, 90, 99]) == pytest.approx(
        [0, 0.1, 0.5, 0.9, 1], abs=2e-3
    )
    assert np.abs(plain - bent).mean() < 0.003


@pytest.mark.parametrize(
    ("network", "classes", "in_encoder", "in_all"),
    [
        ({"hidden": (2048,)}, [3], 14_714_688, 14_714_688 + 51_388_419),
        ({"hidden": (2048, 128)}, [3], 14_714_688, 14_714_688 + 51_644_931),
        ({"hidden": (2048, 128), "pooling": "mean"}, [3], 14_714_688, 14_714_688 + 1_313_283),
        ({}, [5], 23_508_032, 24_559_691),
        ({}, [5, 3], 23_508_032, 25_610_322),
        ({"separate": True}, [5, 3], 2 * 23_508_032, 25_610_322 + 23_508_032),
    ],
)
def test_networks_have_the_published_sizes(network, classes, in_encoder, in_all):
    vgg = {"encoder": "vgg16", "pooling": "flatten"}
    or_dgn = {"encoder": "resnet50", "hidden": (512,), "output": "ordinal"}
    settings = Network(**(vgg if "hidden" in network else or_dgn) | network)
    with torch.device("meta"):
        built = build_classifier(settings, FRAMING, (224, 224), targets(*classes))
    assert sum(weight.numel() for weight in built.trunks.parameters()) == in_encoder
    assert sum(weight.numel() for weight in built.parameters()) == in_all


@pytest.mark.parametrize("encoder", ["test_vit", "test_convnext", "swin_tiny_patch4_window7_224"])
def test_any_kind_of_timm_model_is_a_backbone(encoder):
    with torch.device("meta"):
        built = build_classifier(
            Network(encoder=encoder, output="ordinal"), FRAMING, (90, 70), targets(5)
        )
        assert built(torch.zeros(2, 1, 3, 1, 90, 70))[0].shape == (2, 6)
        assert (
            built.features(torch.zeros(2, 1, 3, 1, 90, 70)).shape[2]
            == timm.create_model(encoder).num_features
        )


def test_an_inflated_resnet_sees_still_slices_as_the_flat_one_does():
    flat = timm.create_model("resnet18", features_only=True, out_indices=(2,)).eval()
    image = torch.rand(1, 3, 32, 32)
    with torch.no_grad():
        expected = flat(image)[0]
        found = inflate(flat).eval()(image.unsqueeze(2).expand(-1, -1, 32, -1, -1))[0]
    assert found.shape[2] == 16
    assert torch.allclose(found[:, :, 8], expected, atol=1e-4)


@pytest.mark.parametrize(
    ("score", "smoothing", "expected"), [(1.6, 0, 1.282666), (1.6, 0.1, 1.340999), (3, 0, 1.447666)]
)
def test_or_dgn_worked_examples(score, smoothing, expected):
    raw = torch.tensor([[2, 1, 0, -1, score]]).float()
    loss = total_loss("or-dgn", [raw], [[0, 1, 0, 0]], output="ordinal", smoothing=smoothing)
    assert loss.item() == pytest.approx(expected, abs=1e-6)
    entropy = smoothed_cross_entropy(raw, torch.eye(4)[1:2], smoothing).item()
    assert entropy == pytest.approx(1.506856 if smoothing else 1.440190, abs=1e-6)


@pytest.mark.parametrize(("distance", "error"), [("mse", 4), ("mae", 2), ("smooth-l1", 1.5)])
def test_an_unlabelled_target_adds_nothing_to_the_regression(distance, error):
    raw, labels = torch.tensor([[3.0], [9.0]]), [[0, 1, 0, 0], [0, 0, 0, 0]]
    assert total_loss("regression", [raw], labels, output="regression", distance=distance) == error


def test_scores_targets_and_directions():
    assert score_targets([0.5, 1.5, 3, 4.5]) == pytest.approx([-1 / 6, 1, 2.25, 3.75, 31 / 6])
    directions = [direction_of(score, [0.5, 1.5, 2.5]) for score in (1.3, 2.2, 1.7, 1.2, 1.5)]
    assert directions == pytest.approx([0.3, 0.2, -0.3, 0.2, -0.5])
    assert median_grade(np.array([0.4, 0.0, 0.4, 0.2])) == (2, pytest.approx(1.75))


def test_ordinal_heads_follow_their_definitions():
    raw = torch.tensor([[-1.0, 0.5, 2.0]])
    cumulative = np.diff([0, *expit([-1, 0.5, 2]), 1])
    assert log_probabilities(raw, "cumulative", 4).exp()[0].numpy() == pytest.approx(
        cumulative, abs=1e-6
    )
    for grade in range(4):
        reached = torch.tensor([float(grade > k) for k in range(min(grade + 1, 3))])
        corn = F.binary_cross_entropy_with_logits(raw[0, : len(reached)], reached, reduction="sum")
        assert negative_log_likelihood(raw, torch.eye(4)[[grade]], "corn").item() == pytest.approx(
            corn.item()
        )
    regressed = log_probabilities(torch.tensor([[-40.0], [1.4], [1.6]]), "regression", 4)
    assert regressed.argmax(dim=1).tolist() == [0, 1, 2]
    assert regressed.isfinite().all()


def test_other_losses():
    raw, labels = logits((0.2, 0.7, 0.1)), torch.eye(3)[1:2]
    assert focal_loss(raw, labels).item() == pytest.approx(-0.09 * math.log(0.7), rel=1e-5)
    assert squared_error(raw, labels).item() == pytest.approx(0.14 / 3)
    assert ranked_probability_score(raw, labels).item() == pytest.approx(0.05)


def test_the_papers_schedules():
    halved = schedule(decay_power=0, halvings=2)
    assert [learning_rate(halved, e / 180) for e in (59, 61, 119, 121)] == [1, 0.5, 0.5, 0.25]
    assert learning_rate(schedule(cosine=True), 1 / 3) == pytest.approx(0.75)
    layer = torch.nn.Linear(1, 1, bias=False)
    start, layer.weight.grad = layer.weight.item(), torch.tensor([[0.3]])
    make_optimisers(layer, schedule(optimiser="adagrad"), False)[0].step()
    assert start - layer.weight.item() == pytest.approx(0.3 / math.sqrt(0.1 + 0.09))


def test_graham_removes_shading_and_the_rim():
    image = np.tile(np.linspace(0.2, 0.6, 120), (1, 120, 1))
    image[0, 60, 40] += 0.1
    enhanced = graham(image)[0]
    assert enhanced[60, [20, 60, 100]] == pytest.approx(0.5, abs=1e-3)
    assert enhanced[60, 40] == pytest.approx(0.9, abs=0.02)
    assert enhanced[60, 5] == enhanced[10, 10] == 0


def test_the_stepwise_search_takes_23_trials_and_keeps_ties():
    space = CLASSIFICATION["vgg-transfer"].search_space
    start, tried = {key: values[0] for key, values in space.items()}, set()

    def merit(settings, _):
        tried.add(repr(settings))
        return float(settings["optimiser"] == "adam"), float(settings["batch"] == 5)

    assert stepwise(space, start, merit) == start | {"optimiser": "adam", "batch": 5}
    assert len(tried) == stepwise_trials(space, start) == 23
    assert math.prod(map(len, space.values())) == 9000


@pytest.mark.parametrize("learning", [True, False])
def test_sampled_searches_repeat_and_never_try_twice(learning):
    def search():
        tried = []

        def merit(settings, _):
            tried.append(tuple(settings.values()))
            return (-abs(settings["a"] - 3) - abs(settings["b"] - 1),)

        space = {"a": range(5), "b": range(5)}
        return sampled(space, {"a": 0, "b": 4}, merit, 12, 0, learning=learning), tried

    best, tried = search()
    assert (best, tried) == search()
    assert tried[0] == (0, 4)
    assert len(set(tried)) == len(tried) == 12
    assert tuple(best.values()) == min(tried, key=lambda t: abs(t[0] - 3) + abs(t[1] - 1))


def test_closed_form_cross_validation_equals_refitting():
    rng = np.random.default_rng(0)
    features, patients = rng.normal(size=(40, 25)) / 5, rng.integers(15, size=40)
    goals, kernel = features[:, :2] + rng.normal(0, 0.1, (40, 2)), features @ features.T
    refitted = [
        cross_val_predict(
            KernelRidge(alpha, kernel="precomputed"),
            kernel + 1,
            goals,
            groups=patients,
            cv=LeaveOneGroupOut(),
        )
        for alpha in (0.01, 0.03, 0.1, 0.3, 1, 3, 10)
    ]
    best = min(refitted, key=lambda found: np.square(found - goals).sum())
    assert fit_ridge(kernel, goals, patients.tolist()).held_out == pytest.approx(best)


@pytest.mark.parametrize("signal", [0, 0.75])
def test_the_probe_is_as_sure_as_it_is_right(signal):
    rng, outcomes = np.random.default_rng(1), []
    for _ in range(5):
        truth, features = rng.integers(3, size=1150), 5 + rng.normal(size=(1150, 93))
        features[:, :4] += signal * truth[:, None]
        taught = features[:150], (30, 60, 3), np.eye(3)[truth[:150]], range(150)
        weight, bias = fit_linear(*taught, graded=True, balance=0, keeps_size=True)
        found = softmax(features[150:] @ weight.T + bias, axis=1)
        outcomes.append((np.mean(found.argmax(axis=1) == truth[150:]), found.max(axis=1).mean()))
    right, sure = np.mean(outcomes, axis=0)
    assert right == pytest.approx(sure, abs=0.08)
    assert right > 0.55 if signal else right < 0.4


def test_the_blend_follows_the_evidence_there_is():
    rng = np.random.default_rng(0)
    labels = np.eye(2)[rng.integers(2, size=300)]
    members = np.stack(
        [3 * labels + rng.normal(0, 1.7, labels.shape), rng.normal(0, 3, labels.shape)]
    )
    members[1] -= 0.3 * labels  # noise that misleads a little
    assert choose_blend(members, labels, 0)[1] == 0
    assert choose_blend(members[::-1], labels, 0)[0] == 0
    assert min(choose_blend(members[:, :3], labels[:3], 0)) > 0.2


def test_pseudo_labels_keep_a_rare_class_that_never_comes_first():
    rare = np.r_[np.full(90, 0.03), np.full(10, 0.4)]
    labels = pseudo_labels(np.c_[1 - rare, rare], np.array([0.9, 0.1]), graded=False)
    assert (labels.argmax(axis=1) == (rare > 0.1)).all()


def test_pseudo_grades_keep_the_teachers_doubt():
    found = np.random.default_rng(0).dirichlet(np.ones(4), 50)
    assert pseudo_labels(found, found.mean(axis=0), graded=True) == pytest.approx(found)


def test_a_threshold_reaches_its_sensitivity_on_new_cases():
    rng = np.random.default_rng(0)
    reached = [1 - threshold_for(rng.random(29), 0.9) for _ in range(2000)]
    assert np.mean(reached) == pytest.approx(0.9, abs=0.005)
