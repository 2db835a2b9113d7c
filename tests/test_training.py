import json
import shutil
import signal
import subprocess
import sys
import time

import families
import nibabel
import numpy as np
import pytest
import timm
import torch
from conftest import NARROW, SMALL, run, train_on
from safetensors.torch import load_file, save_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import fewscan
from fewscan import FewscanError, InputError
from fewscan.api import _request_like_train
from fewscan.io.outputs import claim
from fewscan.preprocessing.cache import CachedArray
from fewscan.preprocessing.pipeline import prepare
from fewscan.tasks.crops import Example
from fewscan.tasks.segment import held_out
from fewscan.tasks.segment import train as training
from fewscan.tasks.segment.calibration import size_offsets
from fewscan.tasks.segment.examples import beyond_the_ends, with_look_alikes
from fewscan.tasks.segment.phantoms import write_phantoms
from fewscan.tasks.training_run import set_up
from fewscan.training import pace
from fewscan.training.loop import Trainer


def read_json(path):
    return json.loads(path.read_text())


def weights(folder):
    return (folder / "weights.safetensors").read_bytes()


def dice_by_class(folder):
    scores = read_json(folder / "metrics.json")["scores"]
    return [entry["value"] for entry in scores if entry["metric"] == "dice" and entry["class"]]


def test_the_default_learns_phantoms_that_no_threshold_finds(rings, ring_model):
    assert min(dice_by_class(ring_model)) > 0.8
    best = []
    for mask in sorted((rings / "masks").iterdir()):
        image, truth = (
            fewscan.read(rings / "scans" / mask.name).voxels,
            fewscan.read(mask).voxels == 2,
        )
        found = [image > level for level in np.percentile(image, range(80, 100))]
        best.append(max(2 * (f & truth).sum() / (f.sum() + truth.sum()) for f in found))
    assert np.mean(best) < 0.65


@pytest.mark.parametrize(
    ("make", "steps", "least"),
    [
        (families.vessels, 200, 0.8),
        (families.twins, 250, 0.85),
        (families.lesions, 300, 0.7),
        (families.organ, 250, 0.85),
    ],
)
def test_the_default_learns_other_kinds_of_anatomy(make, steps, least, tmp_path):
    write_phantoms(tmp_path, labelled=4, unlabelled=4, test=5, make=make, spacing=(1, 1, 1))
    is_flat = make in (families.vessels, families.twins)
    flat, deep = NARROW | {"crop": (64, 64), "batch": 4}, {"crop": (24, 24, 24), "batch": 2}
    train_on(tmp_path, tmp_path / "model", steps=steps, settings=flat if is_flat else deep)
    assert min(dice_by_class(tmp_path / "model")) > least


def test_the_model_folder(rings, ring_model):
    names = {path.name for path in ring_model.iterdir() if path.name != ".fewscan.lock"}
    assert names == {
        "model.json",
        "weights.safetensors",
        "plan.json",
        "metrics.json",
        "report.html",
        "logs",
        "trained-on.json",
    }
    for name in ("model.json", "weights.safetensors"):
        content = (ring_model / name).read_bytes()
        assert b"phantom" not in content
        assert rings.name.encode() not in content
    (logs,) = (ring_model / "logs").iterdir()
    assert EventAccumulator(str(logs)).Reload().Scalars("loss/dice")[-1].step == 500
    assert (ring_model / "report.html").read_text().count('class="viewer"') == 5


def test_test_scans_steer_nothing(rings, tmp_path):
    changed = shutil.copytree(rings, tmp_path / "changed")
    for number in range(10, 15):
        for part in ("scans", "masks"):
            noise = np.random.default_rng(number).integers(7, size=(30, 30, 30), dtype=np.uint8)
            nibabel.Nifti1Image(noise, np.eye(4)).to_filename(
                changed / part / f"phantom_{number:03}.nii.gz"
            )
    train_on(rings, tmp_path / "a", settings=SMALL)
    train_on(changed, tmp_path / "b", settings=SMALL)
    assert (tmp_path / "a" / "model.json").read_text() == (
        tmp_path / "b" / "model.json"
    ).read_text()


def test_drawn_validation_patients_join_only_after_the_model_is_kept_for_scoring(
    tmp_path, monkeypatch
):
    write_phantoms(tmp_path, labelled=6, unlabelled=2, test=0)
    rounds, scored, batches, score = [], [], training.TaskRun.batches, held_out.gather

    def noting_batches(self, this):
        rounds.append(this)
        return batches(self, this)

    def noting_score(model, setup, cases, folder):
        if cases:
            kept = next(this.weights for this in rounds if cases[0] in this.cases)
            scored.append(
                (cases, torch.equal(load_file(kept)["head.bias"], model.network.head.bias))
            )
        return score(model, setup, cases, folder)

    monkeypatch.setattr(training.TaskRun, "batches", noting_batches)
    monkeypatch.setattr(held_out, "gather", noting_score)
    train_on(tmp_path, tmp_path / "model", steps=20, settings=SMALL)
    _, (cases, was_the_earlier_model) = scored
    assert was_the_earlier_model
    assert [cases[0] in this.cases for this in rounds] == [False] * (len(rounds) - 1) + [True]
    metrics = read_json(tmp_path / "model" / "metrics.json")
    assert (metrics["split"], metrics["scores"][0]["patients"]) == ("val", 1)


def test_below_five_patients_there_is_no_score(tmp_path):
    write_phantoms(tmp_path, labelled=4, unlabelled=0, test=0)
    train_on(tmp_path, tmp_path / "model", settings=SMALL, cases=None)
    assert read_json(tmp_path / "model" / "metrics.json")["scores"] == []


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_command_resumes_to_the_same_model(how, rings, tmp_path):
    settings = SMALL | {"steps": 90, "checkpoint_seconds": 0}
    command = [
        "train",
        "segment",
        rings / "scans",
        "--labels",
        rings / "masks",
        "-o",
        tmp_path / "a",
    ]
    command += ["--cases", rings / "cases.csv", "--encoder", "none", "--device", "cpu"]
    command += [f"--set={key}={json.dumps(value)}" for key, value in settings.items()]
    process = subprocess.Popen(
        [sys.executable, "-m", "fewscan", *command],
        stderr=subprocess.PIPE,
        text=True,
        # A background job would ignore Ctrl-C.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while process.poll() is None and len(list((tmp_path / "a").glob(".unfinished/average*"))) < 3:
        time.sleep(0.02)
    time.sleep(0.15)
    process.send_signal(how)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert not (tmp_path / "a" / "model.json").exists()

    with pytest.raises(InputError, match="--resume"):
        train_on(rings, tmp_path / "a", settings=settings)
    with pytest.raises(InputError, match="other scans, labels or settings"):
        train_on(rings, tmp_path / "a", settings=settings, seed=5, resume=True)
    assert "Resuming from step" in run(*command, "--resume").stderr
    train_on(rings, tmp_path / "b", settings=settings)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")
    train_on(rings, tmp_path / "a", settings=settings, resume=True)  # finished: nothing to do
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


@pytest.mark.parametrize("method", ["mean-teacher", "bcp"])
def test_resuming_restores_the_plan_teacher_and_momentum(method, rings, tmp_path, monkeypatch):
    settings = SMALL | {"widths": (4, 8), "checkpoint_seconds": 0}
    options, save = {"steps": 30, "method": method, "settings": settings}, Trainer.save

    def save_and_stop(trainer):
        save(trainer)
        if trainer.history.step == 20:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "save", save_and_stop)
        train_on(rings, tmp_path / "a", **options)
    with monkeypatch.context() as patch:  # as if a later release planned otherwise
        patch.setattr("fewscan.planning.segmentation._working_step", lambda *_: 2.0)
        train_on(rings, tmp_path / "a", resume=True, **options)
    train_on(rings, tmp_path / "b", **options)
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_a_saved_plan_repeats_the_run(rings, tmp_path):
    train_on(rings, tmp_path / "a", settings=SMALL, seed=3, method="supervised")
    again = {"labels": rings / "masks", "cases": rings / "cases.csv", "device": "cpu"}
    fewscan.train(
        "segment",
        rings / "scans",
        output=tmp_path / "b",
        plan=tmp_path / "a" / "plan.json",
        **again,
    )
    assert weights(tmp_path / "a") == weights(tmp_path / "b")


def test_a_diverging_run_says_so_and_leaves_the_earlier_model_whole(rings, ring_model, tmp_path):
    folder = shutil.copytree(ring_model, tmp_path / "model")
    with pytest.raises(FewscanError, match="diverged"):
        train_on(rings, folder, settings=SMALL | {"optimiser": "sgd", "rate": 1e30}, overwrite=True)
    assert weights(folder) == weights(ring_model)
    assert fewscan.load(folder).classes == (0, 1, 2)


def test_two_runs_cannot_write_one_folder(rings, tmp_path):
    with claim(tmp_path), pytest.raises(InputError, match="another fewscan run"):
        train_on(rings, tmp_path, settings=SMALL)


def test_a_deadline_is_met_even_if_the_machine_slows_down(monkeypatch):
    now, progress, steps = 0.0, 0.0, 0
    monkeypatch.setattr(pace.time, "monotonic", lambda: now)
    timed = pace.Pace(steps=10, deadline=100, reserve=10)
    while progress < 1:
        seconds = 2 if steps == 0 else 0.05 if now < 40 else 0.2
        now, steps = now + seconds, steps + 1
        progress = timed.advance(steps, progress, seconds)
    assert now == pytest.approx(90, abs=0.5)
    assert timed.steps == steps


def test_the_rate_falls_evenly_when_steps_are_waited_for_together(monkeypatch):
    now, progress, steps = 0.0, 0.0, 0
    monkeypatch.setattr(pace.time, "monotonic", lambda: now)
    timed = pace.Pace(steps=10, deadline=100)
    while now < 50:
        seconds = 0.091 if steps % pace.STEPS_A_RECORD == 0 else 0.001
        now, steps = now + seconds, steps + 1
        progress = timed.advance(steps, progress, seconds)
    assert progress == pytest.approx(0.5, abs=0.02)


def test_the_steps_that_fitted_into_minutes_go_into_the_plan(rings, tmp_path):
    train_on(rings, tmp_path, steps=10**6, settings=SMALL, minutes=0.05)
    steps = read_json(tmp_path / "plan.json")["settings"]["schedule.steps"]
    assert steps["value"] < 10**6
    assert "--minutes" in steps["reason"]


def test_encoder_weights_come_from_a_local_folder(rings, tmp_path):
    state = timm.create_model("resnet18").state_dict()
    save_file(state, tmp_path / "model.safetensors")
    options = {
        "steps": 1,
        "settings": SMALL | {"rate": 1e-9},
        "encoder": "resnet18",
        "weights": tmp_path,
    }
    train_on(rings, tmp_path / "model", **options)
    loaded = fewscan.load(tmp_path / "model", device="cpu").network.encoder.model
    assert torch.allclose(loaded.layer2[0].conv1.weight, state["layer2.0.conv1.weight"], atol=1e-6)


def test_without_a_network_the_error_gives_the_ways_out(rings, tmp_path, monkeypatch):
    def offline(*_):
        raise ConnectionError

    monkeypatch.setattr("fewscan.networks.pretrained.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("fewscan.networks.pretrained.hf_hub_download", offline)
    with pytest.raises(InputError, match="--weights none"):
        train_on(rings, tmp_path / "model", encoder=None)
    assert not (tmp_path / "model").exists()


def test_the_library_prints_nothing_and_leaves_the_callers_state_alone(rings, tmp_path, capfd):
    before = torch.get_rng_state(), torch.get_num_threads()
    train_on(rings, tmp_path, settings=SMALL, threads=1)
    assert torch.equal(before[0], torch.get_rng_state())
    assert before[1] == torch.get_num_threads()
    assert capfd.readouterr() == ("", "")


def test_offsets_undo_a_bias_in_size():
    rng = np.random.default_rng(0)
    truth = rng.integers(3, size=5000)
    logs = rng.normal(size=(3, 5000)) + 2 * (truth == np.arange(3)[:, None]) + [[0], [1], [-0.5]]
    offsets = size_offsets(logs, truth)
    assert offsets == pytest.approx([0, -1, 0.5], abs=0.15)


def test_a_model_that_has_learnt_nothing_yet_labels_no_scans(rings, tmp_path, monkeypatch):
    taught = []
    monkeypatch.setattr(training, "pseudo_label", lambda _, examples: taught.append(1) or examples)
    train_on(rings, tmp_path, settings=SMALL | {"rate": 1e-9})
    assert not taught


@pytest.mark.parametrize("depth", [16, 24])
def test_3d_training_learns_the_same_in_either_precision(depth, tmp_path):
    write_phantoms(
        tmp_path, labelled=2, unlabelled=0, test=0, make=families.organ, spacing=(1, 1, 1)
    )
    settings = {"crop": (depth, 24, 24), "batch": 2, "optimiser": "sgd", "rate": 0.01}
    exact, fast = (
        train_on(tmp_path, tmp_path / p, steps=3, settings=settings | {"precision": p}).network
        for p in ("float32", "auto")
    )
    for first, second in zip(exact.parameters(), fast.parameters(), strict=True):
        assert torch.allclose(first, second, atol=0.01)


def test_test_masks_in_other_values_are_refused_before_training(rings, tmp_path):
    data = shutil.copytree(rings, tmp_path / "data")
    for path in data.glob("masks/phantom_01*"):
        mask = nibabel.load(path)
        nibabel.Nifti1Image(10 * mask.get_fdata(), mask.affine).to_filename(path)
    with pytest.raises(InputError, match="held-out masks hold 10, 20"):
        train_on(data, tmp_path / "model")
    assert not (tmp_path / "model").exists()


def test_a_thorough_run_fills_a_roomy_device_at_the_same_steps(rings, tmp_path, monkeypatch):
    def planned(effort):
        options = {"labels": rings / "masks", "encoder": "none", "effort": effort}
        plan = set_up(
            _request_like_train("train", "segment", rings / "scans", tmp_path, options)
        ).plan
        return plan.sampling.batch, plan.schedule.steps

    standard, (batch, steps) = planned("standard"), planned("thorough")
    monkeypatch.setattr("fewscan.training.hardware.Hardware.room", 4)
    assert (planned("standard"), planned("thorough")) == (standard, (4 * batch, steps))


def test_a_slower_cpu_plans_less_work_for_the_same_minutes(spots, tmp_path, monkeypatch):
    def planned(threads, bfloat16, **budget):
        monkeypatch.setattr("fewscan.training.hardware.has_native_bfloat16", lambda _: bfloat16)
        options = {"labels": spots / "labels.csv", "target": "finding", "encoder": "none"}
        options |= {"device": "cpu", "threads": threads, **budget}
        return set_up(
            _request_like_train("train", "classify", spots / "scans", tmp_path, options)
        ).plan

    assert planned(1, False, minutes=90) == planned(2, True, minutes=15)
    assert planned(1, False, minutes=15) != planned(2, True, minutes=15)
    assert planned(1, False) == planned(2, True)


def test_look_alikes_are_false_finds_away_from_any_structure(ring_model, rings, tmp_path):
    model = fewscan.load(ring_model)
    image = prepare(
        fewscan.read(rings / "scans" / "phantom_001.nii.gz"), model.description.preprocessing, ""
    )[0]
    found, stored = (
        model.classes_of(image, image.shape[1:]).mask,
        CachedArray.store(tmp_path / "i", image),
    )
    right, empty = (
        Example(stored, CachedArray.store(tmp_path / str(n), found * n)) for n in (1, 0)
    )
    right, empty = with_look_alikes(model, [right, empty])
    assert not right.places
    assert found[*empty.places[0].T].all()


def test_pseudo_labels_leave_open_where_a_structure_might_go_on():
    found = np.zeros((12, 30, 30), dtype=bool)
    found[4:6, 10:20, 10:20] = found[6, 14:16, 14:16] = True  # two full slices, and a remnant
    expected = np.zeros_like(found)
    expected[[1, 2, 3, 6, 7, 8, 9], 8:22, 8:22] = True
    np.testing.assert_array_equal(beyond_the_ends(found), expected & ~found)
    for plain in (found[4:5], found[:1], found[:3]):  # single images, and an empty scan
        assert not beyond_the_ends(plain).any()
