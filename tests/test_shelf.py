"""Batches cut from tensors, as on a GPU, are those cut from the cache's files."""

import families
import numpy as np
import pytest
import torch
from conftest import classify_on, train_on

from fewscan.io.outputs import write_csv
from fewscan.tasks.segment.phantoms import write_phantoms
from fewscan.training.shelf import Shelf
from fewscan.training.stepper import Stepper


@pytest.fixture(scope="module")
def volumes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("volumes")
    write_phantoms(folder, labelled=4, unlabelled=0, test=0, make=families.organ, spacing=(1, 1, 1))
    names = sorted(path.name for path in (folder / "scans").iterdir())
    rows = [{"image": name, "finding": "ab"[n % 2]} for n, name in enumerate(names)]
    write_csv(folder / "labels.csv", ("image", "finding"), rows)
    return folder


@pytest.mark.parametrize(
    ("train", "settings"),
    [
        (train_on, {"layout": "2.5d", "calibrate": False, "look_alikes": False}),
        (train_on, {"layout": "3d", "calibrate": False, "look_alikes": False}),
        (classify_on, {"mirror": (0, 2), "slices": 6}),
    ],
)
def test_both_shelves_give_the_same_batches(train, settings, volumes, tmp_path, monkeypatch):
    batches = []

    def note(stepper, batch, progress):
        batches.append(batch)
        if len(batches) % 3 == 0:
            raise KeyboardInterrupt
        return {"loss": torch.zeros(())}

    monkeypatch.setattr(Stepper, "__call__", note)
    for device in (None, torch.device("cpu")):
        monkeypatch.setattr(Shelf, "holding", lambda *_, device=device: Shelf(device))
        with pytest.raises(KeyboardInterrupt):
            train(volumes, tmp_path / str(device), steps=50, settings=settings)
    for from_files, from_tensors in zip(batches[:3], batches[3:], strict=True):
        assert isinstance(next(iter(from_tensors.values())), torch.Tensor)
        for name, array in from_files.items():
            assert array.any()
            assert np.array_equal(array, torch.as_tensor(from_tensors[name]).numpy())
