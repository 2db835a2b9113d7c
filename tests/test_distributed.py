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
from torch.distributed.elastic.multiprocessing import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError, ProcessFailure

from fewscan import FewscanError
from fewscan.training.distributed import launch

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--nnodes=1"]
TORCHRUN += ["--rdzv-backend=c10d", "--rdzv-endpoint=localhost:0", "--local-addr=localhost"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


def torchrun(*arguments):
    command = [*TORCHRUN, *map(str, arguments)]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | LOOPBACK)


@pytest.fixture(scope="module")
def done_by_a_team(rings, spots, specks, tmp_path_factory):
    """Each process's gradients, and a model for each task."""
    folder = tmp_path_factory.mktemp("team")

    def job(task, data, labels, settings, **options):
        options |= {"task": task, "scans": data / "scans", "labels": data / labels}
        options |= {"encoder": "none", "device": "cpu", "output": folder / task}
        return options | {"settings": settings | {"batch": 4}}

    timed = {"minutes": 0.02}
    probed = {"target": "finding", "weights": "none"}
    jobs = [
        job("segment", rings, "masks", {"steps": 40, "crop": (48, 48)}, cases=rings / "cases.csv"),
        job("classify", spots, "labels.csv", {"probe": "test_vit"}, **timed, **probed),
        job("detect", specks, "points.csv", {"crop": (32, 32)}, **timed),
    ]
    script = Path(__file__).with_name("team_jobs.py")
    process = torchrun(script, folder, json.dumps(jobs, default=str))
    errors = process.communicate(timeout=300)[1]
    assert process.returncode == 0, errors
    return folder


def test_gradients_are_those_of_one_process_with_the_doubled_batch(done_by_a_team):
    for rank in "01":
        found = load_file(done_by_a_team / rank)
        assert torch.allclose(found["shared"], found["doubled"], atol=1e-6)
        assert not torch.allclose(found["half"], found["doubled"], atol=1e-3)
        assert found["ranks"].tolist() == [0, 1, 0, 1, 0]


def test_a_killed_team_resumes_with_one_writer(rings, done_by_a_team, tmp_path):
    brief = "--encoder=none --device=cpu --set=steps=40 --set=batch=4 --set=crop=[48,48]"
    inputs = rings / "scans", "--labels", rings / "masks", "--cases", rings / "cases.csv"
    broken = tmp_path / "$$ broken"  # the launcher must not take it for a template
    command = "train", "segment", *inputs, *brief.split(), "-o"

    process = torchrun("-m", "fewscan", *command, tmp_path / "first")
    while not (tmp_path / "first" / ".unfinished" / "checkpoint.safetensors").exists():
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
    os.kill(int(children[-1]), signal.SIGKILL)
    process.communicate(timeout=120)
    assert process.returncode
    assert not (tmp_path / "first" / "model.json").exists()

    done = run(*command, (tmp_path / "first").rename(broken), "--resume", "--gpus", 2)
    said = [done.stderr.count(words) for words in ("Resuming", "Report:")]
    assert (done.returncode, said) == (0, [1, 1]), done.stderr
    weights = [each / "weights.safetensors" for each in (done_by_a_team / "segment", broken)]
    assert weights[0].read_bytes() == weights[1].read_bytes()
    assert len(list((broken / "logs").iterdir())) == 1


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
def test_the_other_tasks_train_as_a_team(task, done_by_a_team):
    assert "pseudo" in (done_by_a_team / task / "report.html").read_text().lower()
    assert json.loads((done_by_a_team / task / "metrics.json").read_text())["scores"]


def test_the_launcher_explains_what_its_processes_cannot(monkeypatch):
    def launched(error):
        def fail(*_, **__):
            raise error

        monkeypatch.setattr("torch.distributed.launcher.api.launch_agent", fail)
        return launch(2, "cpu", [])

    def ended(*statuses):
        failures = [ProcessFailure(0, 0, status, "") for status in statuses]
        return ChildFailedError("", dict(enumerate(failures)))

    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")  # so that it is put back
    assert launched(SignalException("", signal.SIGINT)) == 1
    assert [launched(ended(status, -signal.SIGTERM)) for status in (1, 2)] == [1, 2]
    with pytest.raises(FewscanError, match="lack of memory"):
        launched(ended(1, -signal.SIGKILL))
    with pytest.raises(FewscanError, match="its own GPU"):
        launch(2, "cuda:1", [])
