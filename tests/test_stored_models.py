"""Models saved by earlier releases open, and give the answers that they gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import fewscan


def stored(answer):
    folders = sorted(path.parent for path in Path(__file__).parent.glob(f"stored/*/{answer}"))
    assert folders
    return pytest.mark.parametrize("folder", folders, ids=lambda folder: folder.name)


@stored("mask.nii.gz")
def test_a_stored_model_gives_its_stored_mask(folder):
    expected = fewscan.read(folder / "mask.nii.gz").voxels[0]
    mask = fewscan.load(folder, device="cpu").predict(folder / "phantom.nii.gz")
    # CPUs differ in precision, which moves a few voxels of the outline.
    assert np.count_nonzero(mask != expected) < 0.03 * np.count_nonzero(expected)


@stored("row.json")
def test_a_stored_model_gives_its_stored_grade(folder):
    row = fewscan.load(folder, device="cpu").predict(folder / "phantom.png")
    expected = json.loads((folder / "row.json").read_text())
    assert {column: row[column] for column in expected} == pytest.approx(expected, abs=0.04)


@stored("detections.json")
def test_a_stored_model_gives_its_stored_detections(folder):
    rows = fewscan.load(folder, device="cpu").predict(folder / "phantom.png")
    for expected in json.loads((folder / "detections.json").read_text()):
        found = min(
            rows, key=lambda row: abs(row["x"] - expected["x"]) + abs(row["y"] - expected["y"])
        )
        assert (found["x"], found["y"]) == pytest.approx((expected["x"], expected["y"]), abs=0.3)
        assert found["score"] == pytest.approx(expected["score"], abs=0.04)
