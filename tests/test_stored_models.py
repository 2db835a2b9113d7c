"""What earlier releases saved opens, and gives the answers that it gave then."""

import json
from pathlib import Path

import numpy as np
import pytest

import fewscan
from fewscan.tasks.comparison import Comparison, summary_rows
from fewscan.tasks.tune import Search

STORED = Path(__file__).parent / "stored"
EXPORTS, STUDIES = STORED / "format-1-exports", STORED / "format-1-studies"


def stored(answer):
    """Each folder that holds such an answer, with its model and with any export of that."""
    folders = sorted(path.parent for path in STORED.glob(f"*/{answer}"))
    assert folders
    pairs = [
        pytest.param(folder, model, id=model.name)
        for folder in folders
        for model in (folder, *EXPORTS.glob(folder.name.replace("format-1-", "") + ".onnx"))
    ]
    return pytest.mark.parametrize(("folder", "model"), pairs)


@stored("mask.nii.gz")
def test_a_stored_model_gives_its_stored_mask(folder, model):
    expected = fewscan.read(folder / "mask.nii.gz").voxels[0]
    mask = fewscan.load(model, device="cpu").predict(folder / "phantom.nii.gz")
    # CPUs differ in precision, which moves a few voxels of the outline.
    assert np.count_nonzero(mask != expected) < 0.03 * np.count_nonzero(expected)


@stored("row.json")
def test_a_stored_model_gives_its_stored_grade(folder, model):
    row = fewscan.load(model, device="cpu").predict(folder / "phantom.png")
    expected = json.loads((folder / "row.json").read_text())
    assert {column: row[column] for column in expected} == pytest.approx(expected, abs=0.04)


@stored("detections.json")
def test_a_stored_model_gives_its_stored_detections(folder, model):
    rows = fewscan.load(model, device="cpu").predict(folder / "phantom.png")
    for expected in json.loads((folder / "detections.json").read_text()):
        found = min(
            rows, key=lambda row: abs(row["x"] - expected["x"]) + abs(row["y"] - expected["y"])
        )
        assert (found["x"], found["y"]) == pytest.approx((expected["x"], expected["y"]), abs=0.3)
        assert found["score"] == pytest.approx(expected["score"], abs=0.04)


def test_a_stored_export_gives_its_stored_grade():
    model = fewscan.load(EXPORTS / "grade.onnx")
    row = model.predict(STORED / "format-1-grade-blend" / "phantom.png")
    expected = json.loads((EXPORTS / "grade.json").read_text())
    assert {column: row[column] for column in expected} == pytest.approx(expected, abs=1e-3)


def test_a_stored_comparison_gives_its_stored_summary():
    expected = json.loads((STUDIES / "summary.json").read_text())
    comparison = Comparison.load(STUDIES)
    assert summary_rows(comparison.outcomes) == [pytest.approx(row) for row in expected]
    assert comparison.find("rate=0.01", None, 0).steps == 12


def test_a_stored_search_keeps_its_trials():
    trials = Search.load(STUDIES).trials
    assert [trial.settings["schedule.rate"] for trial in trials] == [0.002, 0.01]
    assert trials[0].merit == pytest.approx((1 / 3, -0.6922), abs=1e-4)
    assert trials[1].plan.settings["schedule.rate"].value == 0.01


@pytest.mark.parametrize("kind", [Comparison, Search])
@pytest.mark.parametrize(("change", "cause"), [({"format": 2}, "newer"), ({"run": 0}, "Restore")])
def test_a_newer_or_damaged_study_is_refused_by_name(kind, change, cause, tmp_path):
    content = json.loads((STUDIES / kind.FILE).read_text())
    (tmp_path / kind.FILE).write_text(json.dumps(content | change))
    with pytest.raises(fewscan.InputError, match=f"{kind.FILE}.*{cause}"):
        kind.load(tmp_path)
