import json
import os
import re
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import nibabel
import numpy as np
import pytest
from conftest import run, train_on
from typer import BadParameter

import fewscan
from fewscan import InputError, progress
from fewscan.cli.commands import app
from fewscan.tasks.segment.demo import prepare


def test_all_bad_input_is_listed_at_once_before_anything_is_written(rings, tmp_path):
    data = shutil.copytree(rings, tmp_path / "data")
    scans, masks, output = data / "scans", data / "masks", tmp_path / "model"
    (scans / "phantom_004.nii.gz").write_bytes((scans / "phantom_004.nii.gz").read_bytes()[:900])
    nibabel.Nifti1Image(np.full((9, 9, 9), np.nan), np.eye(4)).to_filename(
        scans / "phantom_005.nii.gz"
    )
    nibabel.Nifti1Image(np.ones((9, 9, 9), np.uint8), np.eye(4)).to_filename(
        masks / "phantom_001.nii.gz"
    )
    nibabel.Nifti1Image(np.full((9, 9, 9), 0.5), np.eye(4)).to_filename(
        masks / "phantom_003.nii.gz"
    )
    shutil.copy(masks / "phantom_002.nii.gz", masks / "stranger.nii.gz")
    output.mkdir()
    (output / "mine.txt").write_text("keep")

    done = run("train", "segment", scans, "--labels", masks, "-o", output, "--method", "mcnet")
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    for problem in (
        "phantom_004.nii.gz: cannot be read",
        "phantom_005.nii.gz: 729 of its values are NaN",
        "phantom_001.nii.gz: this mask (9 x 9 x 9",
        "phantom_003.nii.gz: a mask must hold whole numbers",
        "stranger.nii.gz: this mask has no scan",
        "already exists",
        "Did you mean 'mcnet+'?",
    ):
        assert problem in done.stderr
    assert [path.name for path in output.iterdir()] == ["mine.txt"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"labels": None}, "No labels were given"),
        ({"labels": "nowhere"}, "no such file or folder"),
        ({"cases": "nowhere.csv"}, "cannot be read as a table"),
        ({"effort": "paper"}, "quick, standard, thorough"),
        ({"device": "cuda:99"}, "not available"),
        ({"minutes": -1}, "above 0"),
        ({"encoder": "resnet_18", "weights": "none"}, "no timm encoder"),
        ({"encoder": "resnet18", "weights": "nowhere"}, "no model.safetensors"),
        ({"settings": {"crop": (50, 50)}}, "multiples of 8"),
        ({"settings": {"crop": (32, 32, 32)}}, "need 2 numbers"),
        ({"method": "bcp", "settings": {"use_unlabelled": False}}, "none to use"),
    ],
)
def test_bad_options(options, cause, rings, tmp_path):
    with pytest.raises(InputError, match=cause):
        train_on(rings, tmp_path / "model", **options)
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize(
    ("values", "cause"),
    [((), "no labels were found"), ((0, 0), "nothing but 0"), ((1, 255), "same values")],
)
def test_masks_that_teach_nothing_or_disagree(values, cause, rings, tmp_path):
    for number, value in enumerate(values, start=1):
        mask = nibabel.load(rings / "masks" / f"phantom_00{number}.nii.gz")
        changed = (value * (mask.get_fdata() > 0)).astype(np.uint8)
        nibabel.Nifti1Image(changed, mask.affine).to_filename(tmp_path / f"phantom_00{number}.nii")
    with pytest.raises(InputError, match=cause):
        train_on(rings, tmp_path / "model", labels=tmp_path)


def test_help_and_evaluate_leave_heavy_libraries_alone(rings):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-m", "fewscan", *map(str, arguments)]
        lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        return {line.split("|")[-1].strip() for line in lines.splitlines()}

    assert {"typer", "numpy", "torch"} & imported("train", "--help") == {"typer"}
    assert {"scipy", "torch"} & imported(
        "evaluate", rings / "masks", "--labels", rings / "masks"
    ) == {"scipy"}


def test_quiet_json_completion_and_mistyped_options(rings):
    done = run("evaluate", rings / "masks", "--labels", rings / "masks", "--quiet", "--json")
    assert (json.loads(done.stdout)["scores"][0]["value"], done.stderr) == (1, "")
    assert "--labels" in run("evaluate", rings, "--lables", rings).stderr
    assert run("--version").stdout == f"fewscan {fewscan.__version__}\n"
    typed = {"_FEWSCAN_COMPLETE": "complete_bash", "COMP_WORDS": "fewscan ex", "COMP_CWORD": "1"}
    command = [sys.executable, "-m", "fewscan"]
    assert subprocess.check_output(command, env=os.environ | typed).split() == [b"export"]


def test_progress_reaches_a_log_file_as_whole_lines_at_one_pace(capsys, caplog, monkeypatch):
    monkeypatch.setattr(progress, "_LINES", progress._Lines())
    for label, second in {"First": 0, "Soon": 5, "Later": 20}.items():
        monkeypatch.setattr(progress, "time", SimpleNamespace(monotonic=lambda s=second: s))
        with caplog.at_level("INFO", "fewscan"), progress.progress_bar(label, 3, done=1) as bar:
            bar.display()
    line = r" 1/3, ends [\d:]+ \(in [\d:?]+\)\n"
    assert re.fullmatch(f"First{line}Later{line}", capsys.readouterr().err)


def test_values_are_completed_and_help_is_whole_and_plain(monkeypatch, capsys):
    for name, value in {"_FEWSCAN_COMPLETE": "complete_bash", "COMP_CWORD": "2"}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("COMP_WORDS", "fewscan train gr")
    with pytest.raises(SystemExit):
        app([], prog_name="fewscan")
    assert capsys.readouterr().out.split() == ["grade"]
    monkeypatch.delenv("_FEWSCAN_COMPLETE")
    for words in ([], *([each.callback.__name__] for each in app.registered_commands)):
        app([*words, "--help"], prog_name="fewscan", standalone_mode=False)
    assert not re.search(r"(?m)\w\.\.\.$|\x1b|--\S+ <list", capsys.readouterr().out)


def test_check_points_out_what_a_newcomer_overlooks(rings, tmp_path, caplog):
    with pytest.raises(InputError, match=r"no option 'lables'\. Did you mean 'labels'"):
        fewscan.check("segment", rings / "scans", lables=rings / "masks")
    with pytest.raises(InputError, match="repeated only for tables"):
        fewscan.check("segment", rings / "scans", labels=[rings / "masks", rings / "scans"])
    masks = tmp_path / "masks"
    masks.mkdir()
    shutil.copy(rings / "masks" / "phantom_001.nii.gz", masks)
    found = fewscan.check(
        "segment", rings / "scans", labels=masks, output=tmp_path / "out", images=False
    )
    assert f"{rings / 'cases.csv'} is not used" in caplog.text
    assert "no score" in found.summary["Held out"]
    page = (tmp_path / "out" / "check.html").read_text()
    assert ("phantom_" in page, "<img" in page, "no patient images" in page) == (False, False, True)


def test_slips_get_a_word_on_what_to_do(rings, tmp_path, caplog, monkeypatch):
    with caplog.at_level("INFO", "fewscan"):
        fewscan.suggest(None, rings / "scans", 1)
    assert ("Patients are unknown" in caplog.text, "is not used" in caplog.text) == (True, True)
    (tmp_path / "model.json").touch()
    with pytest.raises(InputError, match="this is a model"):
        fewscan.suggest(None, tmp_path)
    with pytest.raises(InputError, match="Run predict with it"):
        fewscan.evaluate(tmp_path, labels=rings / "masks")
    with pytest.raises(BadParameter, match="name the task first"):
        app(["check", str(rings)], standalone_mode=False)
    monkeypatch.setattr(fewscan, "predict", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(fewscan.FewscanError, match=r"To carry on, repeat the command\.$"):
        app(["predict", "model", "scans", "-o", "results"], standalone_mode=False)


def test_python_expands_the_home_folder_and_says_where_arrays_go(rings, monkeypatch):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(rings))
    assert fewscan.find("~/scans") == fewscan.find(rings / "scans")
    with pytest.raises(InputError, match="not this ndarray"):
        fewscan.predict("model", np.zeros((9, 9)), output="results")


def test_a_run_that_outlasts_its_minutes_says_why(rings, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr("fewscan.tasks.training_run.train", lambda request: None)
    for minutes in (5, 1e-9):
        with caplog.at_level("INFO", "fewscan"):
            train_on(rings, tmp_path, minutes=minutes)
    assert caplog.text.count("cannot be shortened") == 1


def test_the_demo_needs_no_download_and_ends_on_a_good_report(tmp_path, monkeypatch):
    monkeypatch.delattr("fewscan.networks.pretrained.find_weights")

    def shortened(*arguments):
        given = prepare(*arguments)
        given["settings"]["steps"] //= 4
        return given

    monkeypatch.setattr("fewscan.tasks.segment.demo.prepare", shortened)
    report = fewscan.demo(output=tmp_path)
    assert "Worst: phantom_" in report.read_text()
    assert json.loads(report.with_name("metrics.json").read_text())["scores"][0]["value"] > 0.9
