"""The published worked examples, and the contract that every method keeps."""

import json
import math

import families
import pytest
import torch
from conftest import NARROW, SMALL, train_on
from test_planner import plan_for
from torch.utils.flop_counter import FlopCounterMode

import fewscan
from fewscan.methods import SEGMENTATION
from fewscan.methods.bcp import pasted_loss
from fewscan.methods.losses import cross_entropy_and_dice, dice_losses, gaussian_ramp, one_hot
from fewscan.methods.mcnet import MCNetPlus, mutual_consistency, sharpen, supervised_dice
from fewscan.methods.self_training import segmentation_losses
from fewscan.methods.unimatch import confident_dice
from fewscan.networks.mcnet import MCNet
from fewscan.planning.segmentation_settings import Network
from fewscan.tasks.segment import phantoms
from fewscan.training.muon import Muon


def mcnet(axes, classes, **settings):
    return MCNet(
        axes, 1, classes, Network(architecture="mcnet", widths=(16, 32, 64, 128, 256), **settings)
    )


def size(module):
    return sum(weight.numel() for weight in module.parameters())


def two_classes(*foreground):
    values = torch.tensor(foreground, dtype=torch.float32)
    return torch.stack([1 - values, values])[None]


@pytest.mark.parametrize(
    ("axes", "classes", "encoder", "one", "three"),
    [(2, 4, 1_180_464, 1_813_764, 3_210_924), (3, 2, 7_376_896, 9_448_866, 15_246_566)],
)
def test_parameter_counts_equal_the_authors(axes, classes, encoder, one, three):
    plain = mcnet(axes, classes)
    assert (size(plain.encoder), size(plain), size(mcnet(axes, classes, decoders=3))) == (
        encoder,
        one,
        three,
    )
    assert size(mcnet(axes, classes, decoders=3, identical_decoders=True)) == 3 * one - 2 * encoder


def test_costs_equal_the_authors():
    with torch.device("meta"):
        with FlopCounterMode(display=False) as step:
            mcnet(2, 4, decoders=3).all_logits(torch.empty(24, 1, 256, 256))
        with FlopCounterMode(display=False) as window:
            mcnet(3, 2, decoders=3)(torch.empty(1, 1, 112, 112, 80))
    assert round(3 * step.get_total_flops() / 1e9) == 982
    assert round(window.get_total_flops() / 1e9) == 80


@pytest.mark.parametrize("kind", ["softmax", "per-channel"])
def test_sharpening_and_mutual_consistency(kind):
    sharpened = sharpen(two_classes(0.5, 0.6, 0.4).log(), kind, 0.1)[0, 1]
    assert sharpened.tolist() == pytest.approx([0.5, 0.982954, 0.017046], abs=1e-6)
    decoders = [two_classes(p) for p in (0.6, 0.5, 0.4)]
    targets = [sharpen(p.log(), kind, 0.1) for p in decoders]
    assert mutual_consistency(decoders, targets).item() == pytest.approx(1.166160, abs=1e-6)


def test_only_the_authors_sharpening_loses_mass_beyond_two_classes():
    logits = torch.tensor([[0.4, 0.3, 0.2, 0.1]]).log()
    assert sharpen(logits, "per-channel", 0.1).sum().item() == pytest.approx(0.017256, abs=1e-6)
    assert sharpen(logits, "softmax", 0.1).sum().item() == pytest.approx(1)
    assert torch.allclose(sharpen(logits, "none", 0.1), logits.exp())


def test_dice_losses():
    predicted, truth = two_classes(0.9, 0.8, 0.3, 0.1), two_classes(1, 1, 0, 0)
    in_3d = supervised_dice(predicted[..., None, None], truth[..., None, None])
    assert in_3d.item() == pytest.approx(0.170732, abs=1e-6)
    squared = dice_losses(predicted, truth, squared=True, smooth=1e-10)[1].item()
    assert squared == pytest.approx(0.042254, abs=1e-6)
    assert (1 + squared) / 2 == pytest.approx(0.521127, abs=1e-6)  # the authors', without the 2


def test_the_ramp_and_its_stairs():
    ramp = gaussian_ramp(torch.tensor([0, 0.5, 1, 3]))
    assert ramp.tolist() == pytest.approx([0.006738, 0.286505, 1, 1], abs=1e-6)
    planned = plan_for(phantoms.rings, phantoms.RING_SPACING)
    method = MCNetPlus(
        plan_for(phantoms.rings, phantoms.RING_SPACING, fixed=MCNetPlus.settings(planned, "quick")),
        (0, 1),
    )
    weights = method.consistency_weight(torch.tensor([149, 15_000, 15_149]) / 30_000)
    assert weights.tolist() == pytest.approx([0.0006738, 0.0286505, 0.0286505], abs=1e-7)


def test_uncertainty_is_the_variance_of_the_decoders():
    network, images = mcnet(2, 3, decoders=3).eval(), torch.rand(1, 1, 32, 32)
    (logits,) = network.all_logits(images)
    each = torch.stack(logits).softmax(dim=2)
    maps = network.predict(images, uncertainty=True)
    assert torch.allclose(maps[:, :3], each[0])
    assert torch.allclose(maps[:, 3], (each - each.mean(0)).square().mean(0).sum(1), atol=1e-7)


@pytest.mark.parametrize("axes", [2, 3])
def test_the_multi_scale_variant_predicts_at_four_levels(axes):
    images = torch.rand(2, 1, *[32] * axes)
    scales = mcnet(axes, 2, decoders=3, multi_scale=True).all_logits(images)
    assert [[logits.shape[2:] for logits in scale] for scale in scales] == [
        [images.shape[2:]] * 3
    ] * 4


def test_unimatch_ignores_doubtful_pixels():
    weak, strong = two_classes(0.99, 0.01, 0.9), two_classes(0.8, 0.2, 0.01)
    expected = 1 - 2 * 0.8 / (0.8**2 + 0.2**2 + 1)
    assert confident_dice(strong.log(), weak, threshold=0.95).item() == pytest.approx(
        expected, abs=1e-6
    )


def test_bcp_halves_the_weight_of_pseudo_labels():
    logits, target = two_classes(0.8, 0.6).log(), two_classes(1, 1)
    first = (-math.log(0.8) + (1 + 1 - 1.6 / 1.64) / 2) / 2
    second = (-math.log(0.6) + (1 + 1 - 1.2 / 1.36) / 2) / 2
    loss = pasted_loss(logits, target, torch.tensor([[[True, False]]]), pseudo_weight=0.5)
    assert loss.item() == pytest.approx(first + second / 2, abs=1e-3)


def test_cross_entropy_agrees_with_pytorchs():
    logits, classes = torch.randn(2, 3, 5, 5), torch.randint(3, (2, 1, 5, 5))
    target = one_hot(classes, 3)
    dice = dice_losses(logits.softmax(1), target, squared=True, smooth=1e-5).mean()
    expected = torch.nn.functional.cross_entropy(logits, classes[:, 0])
    assert torch.allclose(2 * cross_entropy_and_dice(logits, target) - dice, expected)


def test_muon_agrees_with_pytorchs():
    torch.manual_seed(0)
    start = torch.randn(24, 40)
    ours, theirs = torch.nn.Parameter(start.clone()), torch.nn.Parameter(start.clone())
    optimisers = {
        ours: Muon([ours], 0.01, 0.1, torch.float32),
        theirs: torch.optim.Muon([theirs], 0.01, 0.1, adjust_lr_fn="match_rms_adamw"),
    }
    for gradient in torch.randn(5, 24, 40):
        for weight, optimiser in optimisers.items():
            weight.grad = gradient.clone()
            optimiser.step()
    assert (ours - theirs).norm() < 0.15 * (theirs - start).norm()  # five steps against three


@pytest.fixture(scope="module")
def organs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("organs")
    phantoms.write_phantoms(
        folder, labelled=2, unlabelled=2, test=1, make=families.organ, spacing=(1, 1, 1)
    )
    return folder


@pytest.mark.parametrize("method", SEGMENTATION)
def test_each_method_learns_and_its_saved_model_predicts(method, rings, tmp_path):
    published = method not in ("auto", "supervised")
    settings = SMALL | (
        {"widths": (8, 16, 32), "rate": 0.1, "crop": (32, 32), "batch": 8} if published else NARROW
    )
    trained = train_on(rings, tmp_path, steps=400, method=method, settings=settings)
    scan = rings / "scans" / "phantom_012.nii.gz"
    assert (fewscan.load(tmp_path, device="cpu").predict(scan) == trained.predict(scan)).all()
    assert json.loads((tmp_path / "metrics.json").read_text())["scores"][0]["value"] > 0.4


@pytest.mark.parametrize("method", SEGMENTATION)
def test_each_method_repeats_in_3d_with_the_same_seed_only(method, organs, tmp_path):
    settings = {"widths": (4, 8, 8), "crop": (16, 16, 16)}
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train_on(organs, tmp_path / name, steps=5, method=method, settings=settings, seed=seed)
    a, b, c = ((tmp_path / name / "weights.safetensors").read_bytes() for name in "abc")
    assert a == b != c


def test_each_mcnet_ablation_changes_what_is_learnt(rings, tmp_path):
    ablations = [
        {},
        {"decoders": 2},
        {"identical_decoders": True},
        {"multi_scale": True},
        {"sharpening": "none"},
        {"sharpening": "per-channel"},
        {"detach_targets": True},
        {"use_unlabelled": False, "decoders": 1},
    ]
    learnt = set()
    for number, ablation in enumerate(ablations):
        settings = SMALL | {"widths": (4, 8, 8)} | ablation
        model = train_on(
            rings, tmp_path / str(number), steps=4, method="mcnet+", settings=settings, cases=None
        )
        learnt.add(next(model.network.parameters()).detach().numpy().tobytes())
    assert len(learnt) == len(ablations)


def test_the_default_loss_learns_nothing_from_ignored_voxels():
    logits = torch.randn(2, 3, 4, 4, requires_grad=True)
    target = torch.eye(3)[torch.arange(32).view(2, 4, 4) % 3].movedim(-1, 1)
    target[..., 2:] = 0
    sum(segmentation_losses(logits, target).values()).backward()
    assert logits.grad[..., :2].all()
    assert not logits.grad[..., 2:].any()
