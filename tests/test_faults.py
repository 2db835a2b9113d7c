"""Kills, full disks, hostile names and files: nothing is lost, leaked or run."""

import csv
import errno
import os
import pickle
import shutil
import subprocess
import sys

import nibabel
import numpy as np
import pytest
import torch
from conftest import SMALL, classify_on, run, train_on
from dicoms import save_series

import fewscan
from fewscan import FewscanError, InputError
from fewscan.tasks.segment.model import SegmentationModel

KILLED = """
import os, sys, fewscan
replace, left = os.replace, int(sys.argv[1])
def fatal(*paths):
    global left
    if (left := left - 1) < 0:
        os._exit(9)
    replace(*paths)
os.replace = fatal
fewscan.predict(*sys.argv[2:4], output=sys.argv[4])
"""


def contents(folder):
    files = (p for p in folder.rglob("*") if p.is_file() and "/." not in p.as_posix())
    return {p.relative_to(folder).as_posix(): p.read_bytes() for p in files}


@pytest.fixture
def three(rings, tmp_path):
    (tmp_path / "scans").mkdir()
    for path in sorted((rings / "scans").iterdir())[:3]:
        shutil.copy(path, tmp_path / "scans")
    return tmp_path / "scans"


def counting(monkeypatch):
    segmented, segment = [], SegmentationModel.segment

    def counted(self, scan, source, **options):
        segmented.append(source.path.name)
        return segment(self, scan, source, **options)

    monkeypatch.setattr(SegmentationModel, "segment", counted)
    return segmented


def test_a_killed_prediction_carries_on_but_redoes_a_changed_scan(
    ring_model, three, tmp_path, monkeypatch
):
    results, changed = tmp_path / "results", three / "phantom_002.nii.gz"
    killed = subprocess.run(
        [sys.executable, "-c", KILLED, "3", ring_model, three, results], check=False
    )
    assert killed.returncode == 9
    assert contents(results).keys() == {"prediction.json", "phantom_001.nii.gz", changed.name}
    with pytest.raises(InputError, match="repeat"):
        fewscan.evaluate(results, labels=three)

    mask = results / "phantom_001.nii.gz"
    kept = shutil.copytree(results, tmp_path / "corrected")
    (kept / mask.name).write_bytes(b"corrected by hand")
    with pytest.raises(InputError, match="--overwrite"):
        fewscan.predict(ring_model, three, output=kept)
    assert (kept / mask.name).read_bytes() == b"corrected by hand"

    times, image = changed.stat(), nibabel.load(changed)
    nibabel.Nifti1Image(image.get_fdata()[::-1], image.affine).to_filename(changed)
    os.utime(changed, ns=(times.st_atime_ns, times.st_mtime_ns))
    segmented = counting(monkeypatch)
    fewscan.predict(ring_model, three, output=results)
    assert segmented == [changed.name, "phantom_003.nii.gz"]
    fewscan.predict(ring_model, three, output=tmp_path / "unbroken")
    assert contents(results) == contents(tmp_path / "unbroken")


def failing_at(monkeypatch, writes):
    """The disk is full from this many files on."""
    left, fsync = iter(range(writes)), os.fsync

    def full(descriptor):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", full)


@pytest.mark.parametrize("writes", range(7))
def test_a_full_disk_never_mixes_new_results_with_earlier_ones(
    writes, ring_model, three, tmp_path, monkeypatch
):
    results, model = tmp_path / "results", fewscan.load(ring_model)
    fewscan.predict(model, three, output=results)
    before = contents(results)
    for path in three.iterdir():
        image = nibabel.load(path)
        nibabel.Nifti1Image(image.get_fdata()[::-1], image.affine).to_filename(path)
    fewscan.predict(model, three, output=tmp_path / "unbroken")
    after = contents(tmp_path / "unbroken")
    with monkeypatch.context() as patch:
        failing_at(patch, writes)
        with pytest.raises(OSError, match="No space"):
            fewscan.predict(model, three, output=results, overwrite=True)
    found = contents(results)
    assert found == before or found | {"prediction.json": 0} == after | {"prediction.json": 0}
    fewscan.predict(model, three, output=results, overwrite=True)
    assert contents(results) == after


@pytest.mark.parametrize("writes", [0, 1, 4, 11, 14, 16])
def test_a_full_disk_in_training_spares_the_earlier_model(
    writes, rings, ring_model, tmp_path, monkeypatch
):
    folder = shutil.copytree(ring_model, tmp_path / "model", ignore=shutil.ignore_patterns("logs"))
    before, options = contents(folder), {"steps": 4, "settings": SMALL, "cases": None}
    with monkeypatch.context() as patch:
        failing_at(patch, writes)
        with pytest.raises(OSError, match="No space"):
            train_on(rings, folder, overwrite=True, **options)
    assert {name: contents(folder)[name] for name in before} == before
    train_on(rings, folder, **{"resume" if writes else "overwrite": True}, **options)
    assert contents(folder)["model.json"] != before["model.json"]


def test_running_out_of_memory_costs_one_scan_or_gives_the_fix(
    ring_model, three, tmp_path, monkeypatch
):
    model, segment = fewscan.load(ring_model), SegmentationModel.segment

    def greedy(self, scan, source, **options):
        with self.hardware.in_use():
            torch.empty(2**60 * ("002" in str(source)), dtype=torch.uint8)
        return segment(self, scan, source, **options)

    monkeypatch.setattr(SegmentationModel, "segment", greedy)
    record = fewscan.predict(model, three, output=tmp_path / "results")
    assert len(record.written) == 2
    assert "out of memory" in record.failed["phantom_002.nii.gz"]
    with pytest.raises(FewscanError, match="--set batch"):
        model.predict(three / "phantom_002.nii.gz")


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on memory")
def test_a_vast_header_is_refused_under_a_memory_cap(tmp_path):
    header = nibabel.Nifti2Header()
    header.set_data_shape((100_000,) * 3)
    (tmp_path / "a.nii").write_bytes(header.binaryblock + bytes(4))
    (tmp_path / "a_mask.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 100000 100000 100000\n"
        "endian: little\nencoding: raw\n\n"
    )
    command = 'ulimit -v 4000000; exec "$0" -m fewscan check segment "$1"'
    done = subprocess.run(
        ["sh", "-c", command, sys.executable, tmp_path], capture_output=True, text=True, check=False
    )
    assert (done.returncode, done.stderr.count("the limits are")) == (2, 2)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


def test_no_pickle_is_ever_loaded(ring_model, tmp_path):
    trap = np.array([[Trap(tmp_path / "sprung")] * 2] * 2)
    np.save(tmp_path / "a.npy", trap)
    np.savez(tmp_path / "b.npz", train_images=trap, train_labels=trap)
    model = shutil.copytree(ring_model, tmp_path / "model")
    (model / "weights.safetensors").write_bytes(pickle.dumps(trap))
    for attempt in (
        lambda: fewscan.read(tmp_path / "a.npy"),
        lambda: fewscan.find(tmp_path / "b.npz"),
        lambda: fewscan.load(model),
    ):
        with pytest.raises(InputError):
            attempt()
    assert not (tmp_path / "sprung").exists()


def test_names_stay_text_and_stay_inside_the_output(tmp_path):
    folder, rng = tmp_path / "données 患者" / "my scans", np.random.default_rng(0)
    classes, target, rows = ["=1+1", "<script>alert(1)</script>"], "../../up", []
    for number in range(6):
        patient = f"../../{number}"
        slices = rng.integers(999, size=(3, 32, 32), dtype=np.int16)
        save_series(folder / "scans", slices, patient=patient, series=number, modality="MR")
        rows.append((patient, classes[number % 2]))
    with (folder / "labels.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("PatientID", target), *rows])
    before = contents(folder)
    model = classify_on(folder, tmp_path / "out" / "модель", target=target)
    fewscan.predict(model, folder / "scans", output=tmp_path / "out" / "r", saliency=True)
    fewscan.evaluate(
        tmp_path / "out" / "r", labels=folder / "labels.csv", output=tmp_path / "out" / "s"
    )
    assert contents(folder) == before
    assert {path.name for path in tmp_path.iterdir()} == {"données 患者", "out"}
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"модель", "r", "s"}
    for name, content in contents(tmp_path / "out").items():
        assert not name.endswith(".html") or b"<script>alert" not in content
        assert not name.endswith(".csv") or b",=1+1" not in content
    assert b",'=1+1" in (tmp_path / "out" / "s" / "cases.csv").read_bytes()


def test_check_names_what_is_odd_without_pytorch(rings, tmp_path):
    data = shutil.copytree(rings, tmp_path / "data")
    scans = data / "scans"
    for number in range(20, 30):
        image = nibabel.load(scans / "phantom_004.nii.gz")
        values = image.get_fdata() + number
        nibabel.Nifti1Image(
            values, image.affine * (10 if number == 25 else 1, *[10 if number == 25 else 1] * 2, 1)
        ).to_filename(scans / f"more_{number}.nii")
    shutil.copy(scans / "phantom_012.nii.gz", scans / "zz_leak.nii.gz")
    arguments = [
        "check",
        "segment",
        scans,
        "--labels",
        data / "masks",
        "--cases",
        data / "cases.csv",
    ]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "fewscan", *arguments, "-o", tmp_path / "out"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert " torch\n" not in done.stderr
    for expected in (
        "Training: 3 labelled and 16 unlabelled",
        "Check more_25.nii: unlike most, its spacing is 15 mm",
        "Check zz_leak.nii.gz: it is identical to phantom_012.nii.gz; it is left out",
        "Training time: about",
    ):
        assert expected in done.stderr
    assert (tmp_path / "out" / "check.html").read_text().count('class="viewer"') == 19
    assert run(*arguments, "-o", tmp_path / "out").returncode == 2


def test_a_dicom_result_never_replaces_its_source(ring_model, tmp_path):
    (path,) = save_series(tmp_path / "dicom", np.ones((1, 48, 48), np.int16), spacing=(1.5, 1.5))
    path.rename(tmp_path / "dicom" / "x.dcm")
    with pytest.raises(InputError, match="would replace"):
        fewscan.predict(ring_model, tmp_path / "dicom", output=tmp_path, overwrite=True)
