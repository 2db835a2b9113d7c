"""Skipped on a machine without CUDA or Apple MPS."""

import json

import families
import numpy as np
import pytest
import torch
from conftest import SMALL, classify_on, detect_on, train_on

import fewscan
from fewscan.methods import CLASSIFICATION, DETECTION, SEGMENTATION
from fewscan.methods.base import Method
from fewscan.tasks.classify.phantoms import GRADES
from fewscan.tasks.segment.phantoms import write_phantoms
from fewscan.training.loop import Trainer

DEVICE = "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else ""
pytestmark = pytest.mark.skipif(not DEVICE, reason="needs a GPU")


def first_score(folder):
    return json.loads((folder / "metrics.json").read_text())["scores"][0]["value"]


@pytest.mark.parametrize("method", SEGMENTATION)
def test_each_method_learns_in_2d(method, rings, tmp_path):
    train_on(
        rings, tmp_path, steps=600, settings=SMALL | {"batch": 8}, method=method, device=DEVICE
    )
    assert first_score(tmp_path) > 0.6


@pytest.mark.parametrize("method", ["auto", "mcnet+", "unimatch"])
def test_methods_learn_in_3d(method, tmp_path):
    write_phantoms(
        tmp_path, labelled=3, unlabelled=3, test=3, make=families.organ, spacing=(1, 1, 1)
    )
    model = train_on(tmp_path, tmp_path / "model", steps=800, method=method, device=DEVICE)
    assert model.description.preprocessing.layout == "3d"
    assert first_score(tmp_path / "model") > 0.7


@pytest.mark.parametrize("method", CLASSIFICATION)
def test_each_method_learns_grades(method, spots, tmp_path):
    options = {"task": "grade", "target": "severity", "order": GRADES, "device": DEVICE}
    settings = {"optimiser": "adamw", "rate": 2e-3, "pooling": "mean-max", "frozen": False}
    model = classify_on(spots, tmp_path, steps=400, method=method, settings=settings, **options)
    scores = json.loads((tmp_path / "metrics.json").read_text())["scores"]
    assert next(entry["value"] for entry in scores if entry["metric"] == "qwk") > 0.5
    scan = spots / "scans" / "phantom_050.png"
    on_cpu = fewscan.load(tmp_path, device="cpu").predict(scan)
    assert model.predict(scan)["severity_score"] == pytest.approx(on_cpu["severity_score"], abs=0.1)


@pytest.mark.parametrize("method", DETECTION)
def test_each_method_learns_to_detect(method, specks, tmp_path):
    settings = {"judge_encoder": None, "judge_steps": 200} if method.endswith("fpr") else {}
    detect_on(specks, tmp_path, steps=500, method=method, settings=settings, device=DEVICE)
    assert first_score(tmp_path) > 0.5


def test_a_model_predicts_alike_on_the_cpu_and_the_gpu(rings, ring_model):
    scan = rings / "scans" / "phantom_014.nii.gz"
    on_cpu, on_gpu = (fewscan.load(ring_model, device=d).predict(scan) for d in ("cpu", DEVICE))
    assert on_cpu.any()
    assert np.mean(on_cpu == on_gpu) > 0.998


@pytest.mark.skipif(DEVICE != "cuda", reason="needs CUDA")
def test_replayed_steps_match_ordinary_ones(rings, tmp_path, monkeypatch):
    settings = SMALL | {"precision": "float32", "optimiser": "sgd", "rate": 0.01}
    replayed = train_on(rings, tmp_path / "a", steps=40, settings=settings, device=DEVICE)
    monkeypatch.setattr(Method, "stays_on_device", False)
    ordinary = train_on(rings, tmp_path / "b", steps=40, settings=settings, device=DEVICE)
    first, second = replayed.network.head.weight, ordinary.network.head.weight
    assert (first - second).norm() < 0.02 * second.norm()


def test_an_interrupted_run_resumes(rings, tmp_path, monkeypatch):
    options = {"steps": 600, "settings": SMALL | {"batch": 8}, "device": DEVICE}
    save = Trainer.save

    def save_and_stop(trainer):
        save(trainer)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "save", save_and_stop)
        train_on(rings, tmp_path, **options)
    train_on(rings, tmp_path, resume=True, **options)
    assert first_score(tmp_path) > 0.7
