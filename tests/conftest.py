import os
import subprocess
import sys
from pathlib import Path

import pytest
from filelock import FileLock

import fewscan
from fewscan.cohort.files import locate
from fewscan.io import masks
from fewscan.tasks.classify import phantoms
from fewscan.tasks.detect import phantoms as mammograms
from fewscan.tasks.segment.phantoms import write_phantoms

SHARED = Path(__file__).parents[2] / "shared" / "data"
SMALL = {"crop": (48, 48), "batch": 4}
NARROW = {"widths": (8, 16, 32, 48)}
IS_WORKER = "PYTEST_XDIST_WORKER" in os.environ
if IS_WORKER:  # threads that wait for a shared core are very slow
    os.environ |= {"LOKY_MAX_CPU_COUNT": "1", "OMP_NUM_THREADS": "1"}


def train_on(folder, output, *, steps=12, settings=None, **options):
    """Train without a download, on a folder that `write_phantoms` filled."""
    defaults = {"labels": folder / "masks", "cases": folder / "cases.csv", "device": "cpu"}
    if options.get("method", "auto") in ("auto", "supervised"):
        defaults |= {"encoder": "none"}
    settings = {"steps": steps} | (settings or {})
    return fewscan.train(
        "segment", folder / "scans", output=output, settings=settings, **defaults | options
    )


def classify_on(folder, output, *, task="classify", steps=6, settings=None, **options):
    """The same, on a folder with scans/ and labels.csv."""
    defaults = {"labels": folder / "labels.csv", "target": "finding"}
    defaults |= {"encoder": "none", "device": "cpu"}
    settings = {"steps": steps} | (settings or {})
    return fewscan.train(
        task, folder / "scans", output=output, settings=settings, **defaults | options
    )


def detect_on(folder, output, *, steps=4, settings=None, **options):
    defaults = {"labels": folder / "points.csv", "cases": folder / "cases.csv"}
    defaults |= {"encoder": "none", "device": "cpu"}
    settings = {"steps": steps, "crop": (32, 32), "batch": 16} | (settings or {})
    return fewscan.train(
        "detect", folder / "scans", output=output, settings=settings, **defaults | options
    )


def read_mask(path):
    return masks.read_mask(locate(path))


def run(*arguments):
    command = [sys.executable, "-m", "fewscan", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


@pytest.fixture(scope="session", autouse=True)
def _no_export_in_passing():
    """It takes seconds. The tests of the export, and those that run the command, still make it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fewscan.tasks.run.export_beside", lambda folder: None)
        yield


@pytest.fixture(scope="session")
def rings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rings")
    write_phantoms(folder, labelled=3, unlabelled=6, test=5)
    return folder


@pytest.fixture(scope="session")
def ring_model(rings, tmp_path_factory):
    """Trained once, by whichever worker first needs it."""
    own = tmp_path_factory.getbasetemp()
    folder = (own.parent if IS_WORKER else own) / "ring-model"
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            train_on(rings, folder, steps=500, settings=SMALL | {"batch": 8})
    return folder


@pytest.fixture(scope="session")
def spots(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spots")
    phantoms.write_phantoms(folder, labelled=30, unlabelled=15, test=24)
    return folder


@pytest.fixture(scope="session")
def specks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("specks")
    mammograms.write_phantoms(folder, labelled=6, unlabelled=2, test=5, shape=(200, 160))
    return folder
