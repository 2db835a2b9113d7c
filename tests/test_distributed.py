"""Two CPU processes work as one run."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from conftest import run
from safetensors.torch import load_file

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--local-addr=localhost"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}
GRADIENTS = """
import contextlib, sys, numpy as np, torch
from safetensors.torch import save_file
from fewscan import team
from fewscan.methods.base import Method, Stage
from fewscan.methods.self_training import segmentation_losses
from fewscan.networks.light_unet import LightUNet, PlainEncoder
from fewscan.planning.settings import Plan, Schedule
from fewscan.training.distributed import joined
from fewscan.training.hardware import choose_hardware
from fewscan.training.learner import Learner
from fewscan.training.stepper import Stepper

class Plain(Method):
    def losses(self, step):
        return segmentation_losses(step.network(step.batch["images"]), step.batch["targets"])

def gradients(rows):
    torch.manual_seed(0)
    network = LightUNet(PlainEncoder(2, 1, (4, 8)), 2, 2, (4, 8))
    schedule = Schedule(steps=1, optimiser="sgd", rate=0.1, weight_decay=0)
    learner = Learner(network, schedule, bfloat16=False)
    learner.freeze_norms()
    images = np.random.default_rng(0).random((4, 1, 16, 16), np.float32)
    inside = images > np.array([0.1, 0.3, 0.8, 0.95]).reshape(4, 1, 1, 1)
    batch = {"images": images[rows], "targets": np.hstack([~inside, inside])[rows].astype("f")}
    hardware = choose_hardware("cpu", 1, "float32")
    Stepper(learner, Plain(Plan(schedule=schedule)), Stage(1, "none"), hardware)(batch, 0.0)
    return torch.cat([weight.grad.flatten() for weight in network.parameters()])

found = {"doubled": gradients(slice(0, 4)), "half": gradients(slice(0, 2))}
with joined():
    rank = team.current().rank
    found["shared"] = gradients(slice(2 * rank, 2 * rank + 2))
    found["ranks"] = torch.tensor(team.in_shares(lambda own: [rank] * len(own), range(5)))
save_file(found, f"{sys.argv[1]}/{rank}")
"""


def torchrun(*arguments):
    command = [*TORCHRUN, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | LOOPBACK)


def finished(process):
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    return errors


def test_gradients_are_those_of_one_process_with_the_doubled_batch(tmp_path):
    (tmp_path / "script.py").write_text(GRADIENTS)
    finished(torchrun(tmp_path / "script.py", tmp_path))
    for rank in "01":
        found = load_file(tmp_path / rank)
        assert torch.allclose(found["shared"], found["doubled"], atol=1e-6)
        assert not torch.allclose(found["half"], found["doubled"], atol=1e-3)
        assert found["ranks"].tolist() == [0, 1, 0, 1, 0]


def test_a_killed_team_resumes_with_one_writer(rings, tmp_path):
    def command(output):
        brief = "--encoder=none --device=cpu --set=steps=40 --set=batch=4 --set=crop=[48,48]"
        inputs = rings / "scans", "--labels", rings / "masks", "--cases", rings / "cases.csv"
        return "train", "segment", *inputs, *brief.split(), "-o", tmp_path / output

    done = run(*command("unbroken"), "--gpus", 2)
    assert (done.returncode, done.stderr.count("Report:")) == (0, 1), done.stderr

    process = torchrun("-m", "fewscan", *command("broken"))
    while not (tmp_path / "broken" / ".unfinished" / "checkpoint.safetensors").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    os.kill(int(children[-1]), signal.SIGKILL)
    process.communicate(timeout=120)
    assert process.returncode
    assert not (tmp_path / "broken" / "model.json").exists()
    assert (
        finished(torchrun("-m", "fewscan", *command("broken"), "--resume")).count("Resuming") == 1
    )
    unbroken, broken = (tmp_path / name / "weights.safetensors" for name in ("unbroken", "broken"))
    assert unbroken.read_bytes() == broken.read_bytes()
    assert len(list((tmp_path / "broken" / "logs").iterdir())) == 1


def test_a_team_predicts_in_shares_and_lists_a_failure_once(tmp_path):
    model, scans = Path(__file__).parent / "stored" / "format-1-plain-3d", tmp_path / "scans"
    scans.mkdir()
    for name in "abc":
        (scans / f"{name}.nii.gz").write_bytes((model / "phantom.nii.gz").read_bytes())
    (scans / "b.nii.gz").write_bytes(b"damaged")
    done = run("predict", model, scans, "-o", tmp_path / "r", "--device=cpu", "--gpus=2")
    assert (done.returncode, done.stderr.count("1 scan(s) failed"), "Traceback" in done.stderr) == (
        1,
        1,
        False,
    )
    record = json.loads((tmp_path / "r" / "prediction.json").read_text())
    assert (list(record["written"]), list(record["failed"])) == (
        ["a.nii.gz", "c.nii.gz"],
        ["b.nii.gz"],
    )


@pytest.mark.parametrize("task", ["classify", "detect"])
def test_the_other_tasks_train_as_a_team(task, spots, specks, tmp_path):
    own = {
        "classify": [spots / "scans", "--labels", spots / "labels.csv", "--target=finding"],
        "detect": [specks / "scans", "--labels", specks / "points.csv", "--set=crop=[32,32]"],
    }[task]
    own += ["--set=probe=test_vit", "--weights=none"] * (task == "classify")
    options = "--encoder=none --device=cpu --minutes=0.1 --set=batch=4 --gpus=2"
    done = run("train", task, *own, *options.split(), "-o", tmp_path)
    assert done.returncode == 0, done.stderr
    assert "pseudo" in (tmp_path / "report.html").read_text().lower()
    assert json.loads((tmp_path / "metrics.json").read_text())["scores"]
