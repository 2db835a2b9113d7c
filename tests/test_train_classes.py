"""Classes and grades, from files to predictions."""

import csv
import json
import re
import shutil
from itertools import product
from pathlib import Path

import nibabel
import numpy as np
import openpyxl
import pytest
from conftest import classify_on, run
from PIL import Image

import fewscan
from fewscan.io.outputs import write_csv
from fewscan.methods import CLASSIFICATION
from fewscan.tasks.classify.phantoms import GRADES, spotted_organ
from fewscan.training.loop import Trainer


def rows_of(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    write_csv(path, list(rows[0]), rows)
    return path


def score(metrics, metric, target=None, name=None):
    metrics = (
        json.loads((metrics / "metrics.json").read_text()) if isinstance(metrics, Path) else metrics
    )
    wanted = (e for e in metrics["scores"] if (e["metric"], e["class"]) == (metric, name))
    return next(entry["value"] for entry in wanted if target in (None, entry["target"]))


def setting(folder, key):
    return json.loads((folder / "plan.json").read_text())["settings"][key]["value"]


def pictures(folder, images, **columns):
    """A folder as `write_phantoms` fills it. The last third of the images are the test split."""
    (folder / "scans").mkdir()
    rows = []
    for number, image in enumerate(images):
        Image.fromarray(image).save(folder / "scans" / f"{number}.png")
        split = "test" if number >= 2 * len(images) / 3 else "train"
        rows.append({"image": number, "split": split} | {k: v[number] for k, v in columns.items()})
    write_rows(folder / "labels.csv", rows)
    return folder


def ball(rng, radius, shape, spacing):
    grid = np.moveaxis(np.indices(shape), 0, -1) - (np.array(shape) - 1) / 2
    inside = np.linalg.norm(grid * spacing, axis=-1) < radius
    voxels = np.where(inside, 30, -800) + rng.normal(0, 20, shape)
    return nibabel.Nifti1Image(voxels.astype(np.int16), np.diag([*spacing, 1]))


@pytest.fixture(scope="module")
def nodules(tmp_path_factory):
    """Small and large balls that span the same voxels: only their spacing tells them apart."""
    folder, rng, rows = tmp_path_factory.mktemp("nodules"), np.random.default_rng(0), []
    (folder / "scans").mkdir()
    for number in range(36):
        step, size = (0.5, "small") if number % 2 else (0.9, "large")
        shape = (32, 32, int(rng.integers(7, 11)))
        nibabel.save(
            ball(rng, 8 * step, shape, np.array([1, 1, 2.5]) * step),
            folder / "scans" / f"{number}.nii",
        )
        split = "test" if number >= 24 else "train"
        rows.append({"image": number, "split": split, "size": "" if 18 < number < 24 else size})
    write_rows(folder / "labels.csv", rows)
    return folder


@pytest.fixture(scope="module")
def graded(spots, tmp_path_factory):
    folder = tmp_path_factory.mktemp("graded")
    order = {"severity": GRADES, "finding": "clear,spots"}
    classify_on(spots, folder, task="grade", target=list(order), order=order, steps=200)
    return folder


def test_joint_grading_learns_and_evaluate_agrees_with_the_report(spots, graded, tmp_path):
    assert score(graded, "qwk", "severity") > 0.85
    assert score(graded, "joint_accuracy") > 0.8
    assert run("predict", graded, spots / "scans", "-o", tmp_path).returncode == 0
    rows = rows_of(tmp_path / "predictions.csv")
    assert list(rows[0])[:7] == [
        "image",
        "severity",
        *(f"severity_{end}" for end in ("p_none", "p_mild", "p_severe", "score", "direction")),
    ]
    for row in rows:
        assert sum(float(row[f"severity_p_{g}"]) for g in GRADES) == pytest.approx(1, abs=1e-5)
        within = float(row["severity_score"]) - GRADES.index(row["severity"])
        assert abs(within) <= 0.5
        assert float(row["severity_direction"]) == pytest.approx(within, abs=1e-5)
    again = fewscan.evaluate(tmp_path, labels=spots / "labels.csv")
    assert again["scores"] == json.loads((graded / "metrics.json").read_text())["scores"]


def test_a_model_holds_no_name_and_takes_arrays(spots, graded, tmp_path):
    for name in ("model.json", "weights.safetensors"):
        assert b"phantom_" not in shutil.copy(graded / name, tmp_path / name).read_bytes()
    model, path = fewscan.load(tmp_path), spots / "scans" / "phantom_001.png"
    assert model.predict(np.asarray(Image.open(path))) == model.predict(path)
    with pytest.raises(fewscan.InputError, match="volume of 5 slices"):
        model.predict(np.zeros((64, 64, 5)))
    with pytest.raises(fewscan.InputError, match="not this PngImageFile"):
        model.predict(Image.open(path))


def test_saliency_peaks_on_the_spot_at_another_size(graded):
    model, rng = fewscan.load(graded), np.random.default_rng(5)
    distances = []
    for _ in range(5):
        image, (place,) = spotted_organ(rng, 1)
        found = model.saliency(np.kron(image, np.ones((3, 3)))[:, 6:-6])
        peak = np.unravel_index(found.argmax(), (192, 180))
        distances.append(np.linalg.norm(peak - (3 * place + (1, -5))) / 3)
    assert np.median(distances) < 4


@pytest.mark.parametrize("method", CLASSIFICATION)
def test_each_method_trains_and_opens_again(method, spots, tmp_path):
    settings = {"checks": 2, "size": (48, 48), "crop": None}
    options = {"task": "grade", "target": "severity", "order": GRADES, "method": method}
    model = classify_on(spots, tmp_path, steps=4, settings=settings, **options)
    row = fewscan.load(tmp_path).predict(spots / "scans" / "phantom_000.png")
    assert row == model.predict(spots / "scans" / "phantom_000.png")
    assert sum(row[f"severity_p_{grade}"] for grade in GRADES) == pytest.approx(1, abs=1e-5)
    page = (tmp_path / "report.html").read_text()
    assert re.search(r"They chose the best model(, the [a-z ]+)? and the [a-z ]+, so their", page)


def test_physical_size_tells_classes_apart(nodules, tmp_path):
    model = classify_on(nodules, tmp_path / "model", target=None, steps=60)
    assert score(tmp_path / "model", "accuracy") == 1
    rng, step = np.random.default_rng(1), np.array([0.7, 0.7, 1])  # a spacing of neither class
    for radius, size in ((4, "small"), (7.2, "large")):
        scan = ball(rng, radius, np.rint(radius * np.array([4, 4, 2.7]) / step).astype(int), step)
        assert model.predict(np.asarray(scan.dataobj), step)["size"] == size
    fewscan.predict(model, nodules / "scans" / "0.nii", output=tmp_path / "out", saliency=True)
    scan, found = (
        nibabel.load(f / "0.nii") for f in (nodules / "scans", tmp_path / "out/saliency/size")
    )
    assert (found.shape, found.affine.tolist()) == (scan.shape, scan.affine.tolist())
    assert 0.5 < found.get_fdata().max() <= 1
    fewscan.predict(model, nodules / "scans" / "1.nii", output=tmp_path / "out", overwrite=True)
    assert not list((tmp_path / "out").rglob("*.nii"))
    with pytest.raises(fewscan.InputError, match="far from"):
        model.predict(np.zeros((200, 200, 50)), 3)


@pytest.mark.parametrize(("method", "layout"), [("mrssl", "stack"), ("or-dgn", "3d")])
def test_published_methods_take_volumes(method, layout, nodules, tmp_path):
    options = {"task": "grade", "target": "size", "order": "small,large", "method": method}
    model = classify_on(nodules, tmp_path, steps=2, settings={"checks": 1, "batch": 4}, **options)
    assert model.description.preprocessing.layout == layout
    assert model.saliency(nodules / "scans" / "0.nii").max() > 0


@pytest.mark.parametrize(
    "pattern", ["{series}/{exam}.npy", "{exam}/{series}.npy", "{exam}_{series}.npy"]
)
def test_series_of_one_exam_are_found_by_name(pattern, tmp_path):
    rng, rows = np.random.default_rng(0), []
    for number in range(24):
        for series in ("axial", "coronal"):
            stack = rng.integers(60, size=(rng.integers(4, 7), 32, 32), dtype=np.uint8)
            stack[1:3, 14:18, 14:18] = 255 * (number % 2) * (series == "coronal")
            path = tmp_path / "scans" / pattern.format(series=series, exam=f"{number:04}")
            path.parent.mkdir(parents=True, exist_ok=True)
            np.save(path, stack)
        rows.append({"case": number, "tear": ("NA", "None")[number % 2]})
    write_rows(tmp_path / "labels.csv", rows)
    model = classify_on(tmp_path, tmp_path / "model", target="Tear", steps=30)
    assert model.classes == {"Tear": ("NA", "None")}
    assert score(tmp_path / "model", "auc") == 1
    exam = {
        s: tmp_path / "scans" / pattern.format(series=s, exam="0001") for s in ("coronal", "axial")
    }
    assert model.predict(exam)["Tear"] == "None"
    path.unlink()
    record = fewscan.predict(model, tmp_path / "scans", output=tmp_path / "out")
    assert (len(record.written), len(record.failed)) == (23, 1)
    assert "0 files of the series coronal" in next(iter(record.failed.values()))


def test_folders_name_the_classes_and_signs_stay_text(spots, tmp_path):
    for row in rows_of(spots / "labels.csv")[:40]:
        folder = tmp_path / "scans" / {"spots": "+", "clear": "-", "": "Unlabelled"}[row["finding"]]
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(spots / "scans" / row["image"], folder)
    model = classify_on(tmp_path, tmp_path / "model", labels=None, target=None)
    assert model.classes == {"class": ("+", "-")}
    fewscan.predict(model, tmp_path / "scans", output=tmp_path / "out")
    assert {row["class"] for row in rows_of(tmp_path / "out" / "predictions.csv")} <= {"'+", "'-"}
    metrics = fewscan.evaluate(tmp_path / "out", labels=tmp_path / "scans")
    assert metrics["confusion"]["class"]["classes"] == ["+", "-"]
    assert "not a measure of performance" in metrics["basis"]


def tree(folder, *patterns):
    rng = np.random.default_rng(0)
    for pattern, number in product(patterns, range(3)):
        path = folder / "scans" / pattern.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(255, size=(32, 32), dtype=np.uint8)).save(path)
    return folder


@pytest.mark.parametrize(
    ("trained", "tested"),
    [("{}/train", "{}/test"), ("{}", "test/{}"), ("knee/a. Training Set/{}", "knee/test_set/{}")],
)
def test_a_folder_called_test_is_never_trained_on(trained, tested, tmp_path):
    tree(tmp_path, *(each.format(c) + "/{}.png" for each in (trained, tested) for c in "ab"))
    model = classify_on(tmp_path, tmp_path / "model", labels=None, target=None, steps=1)
    assert (model.classes, len(model.taught)) == ({"class": ("a", "b")}, 6)


def test_ambiguous_folders_masks_and_codes_are_refused(tmp_path):
    tree(tmp_path, *(f"{centre}/{c}/{{}}.png" for centre in "xy" for c in "ab"))
    with pytest.raises(fewscan.InputError, match="either may be the classes"):
        classify_on(tmp_path, tmp_path / "model", labels=None)
    folder = tree(tmp_path / "masked", "p{}/t1.png", "p{}/seg.png")
    write_rows(folder / "labels.csv", [{"id": f"p{n}", "finding": g} for n, g in enumerate("019")])
    found = fewscan.check("classify", folder / "scans", labels=folder / "labels.csv").summary
    assert (found["Scans"], "Series" in found) == ("3, of unknown patients", False)
    sliced = tree(tmp_path / "sliced", "p{}/1.png", "p{}/2.png")
    with pytest.raises(fewscan.InputError, match="may be masks or single slices"):
        classify_on(sliced, tmp_path / "model", labels=folder / "labels.csv")
    with pytest.raises(fewscan.InputError, match="jumps from 1 to 9"):
        classify_on(folder, tmp_path / "model", task="grade", series="t1")
    twice = run("train", "grade", folder, "--cases=a.csv", "--cases=b.csv", "-o", tmp_path / "m")
    assert (twice.returncode, "give it once" in twice.stderr) == (2, True)


def test_every_sheet_counts_and_signs_tell_columns_apart(spots, tmp_path):
    book = openpyxl.Workbook()
    for split in ("train", "test"):
        sheet = book.create_sheet(split)
        sheet.append(["Image Index", "Patient No", "split", "ER+", "ER-"])
        for row in (row for row in rows_of(spots / "labels.csv") if row["split"] == split):
            flag = {"spots": True, "clear": False}.get(row["finding"])
            sheet.append([row["image"], row["patient"], split, flag, row["severity"]])
    book.save(tmp_path / "labels.xlsx")
    options = {"task": "grade", "labels": tmp_path / "labels.xlsx", "target": ["ER+", "ER-"]}
    model = classify_on(spots, tmp_path / "model", order=GRADES, **options)
    assert model.classes == {"ER+": ("False", "True"), "ER-": GRADES}
    assert "24 scans of 24 patients" in (tmp_path / "model" / "metrics.json").read_text()


def test_a_class_that_is_a_side_is_never_mirrored(tmp_path):
    rng = np.random.default_rng(0)
    images = rng.integers(80, size=(45, 32, 32), dtype=np.uint8)
    for number, image in enumerate(images):
        row, column = rng.integers(4, 24), rng.integers(2, 9) + 17 * (number % 2)
        image[row : row + 4, column : column + 4] = 250
    classify_on(pictures(tmp_path, images, finding=["left", "right"] * 23), tmp_path / "model")
    assert 2 not in setting(tmp_path / "model", "augmentation.mirror")
    assert setting(tmp_path / "model", "augmentation.any_angle_share") == 0
    assert not setting(tmp_path / "model", "inference.mirrored")


def test_a_rare_class_survives_and_a_held_out_centre_is_scored(tmp_path):
    rng = np.random.default_rng(0)
    sick, centres = np.arange(180) % 10 == 0, np.repeat(["A", "B", "C"], 60)
    gammas = {"A": 1, "B": 0.6, "C": 1.5}
    images = [
        (255 * (spotted_organ(rng, 4 * each)[0] / 255) ** gammas[centre]).astype(np.uint8)
        for each, centre in zip(sick, centres, strict=True)
    ]
    finding = np.where(centres == "B", "", np.where(sick, "yes", "no"))
    pictures(tmp_path, images, finding=finding, centre=centres, split=[""] * 180)
    model = tmp_path / "model"
    classify_on(tmp_path, model, steps=150, test_centre="c", sensitivity=0.9)
    assert "test split: 60 scans" in json.loads((model / "metrics.json").read_text())["basis"]
    assert score(model, "auc") > 0.95
    assert score(model, "sensitivity") == score(model, "sensitivity", name="yes") > 0.3


def test_test_scans_and_their_labels_steer_nothing(spots, tmp_path):
    rows = rows_of(spots / "labels.csv")
    shutil.copytree(spots / "scans", tmp_path / "scans")
    for row in (row for row in rows if row["split"] == "test"):
        row["finding"] = {"clear": "spots", "spots": "other"}[row["finding"]]
        path = tmp_path / "scans" / row["image"]
        Image.open(path).resize((90, 70)).point(lambda value: 255 - value).save(path)
    write_rows(tmp_path / "labels.csv", rows)
    for number, folder in enumerate((spots, tmp_path)):
        classify_on(folder, tmp_path / str(number), settings={"normalisation": "nyul"})
    assert len({(tmp_path / n / "model.json").read_text() for n in "01"}) == 1


def test_copies_are_reported_and_a_test_scans_copy_is_not_trained_on(spots, tmp_path):
    shutil.copytree(spots, tmp_path, dirs_exist_ok=True)
    scans = sorted((tmp_path / "scans").iterdir())
    shutil.copy(scans[-1], scans[0])
    shutil.copy(scans[3], scans[4])
    model = classify_on(tmp_path, tmp_path / "model")
    page = (tmp_path / "model" / "report.html").read_text()
    assert "phantom_003.png = phantom_004.png (their labels differ)" in page
    assert f"phantom_000.png = {scans[-1].name}" in page
    assert not fewscan.predict(model, scans[-1], output=tmp_path / "out").taught


def test_the_probe_is_blended_stored_and_resumed_exactly(spots, tmp_path, monkeypatch):
    options = {
        "settings": {"probe": "test_vit", "pretrained": False, "checkpoint_seconds": 0},
        "steps": 20,
    }
    whole = classify_on(spots, tmp_path / "whole", **options)
    assert whole.description.blend[0][1] > 0
    save = Trainer.save

    def save_and_stop(trainer):
        save(trainer)
        if trainer.history.step > 10:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "save", save_and_stop)
        classify_on(spots, tmp_path / "broken", **options)
    classify_on(spots, tmp_path / "broken", resume=True, **options)
    assert len({(tmp_path / n / "model.json").read_text() for n in ("whole", "broken")}) == 1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({}, {"target": "grade"}, "no column 'grade'.*'finding', 'severity'"),
        ({}, {"target": None}, "say which column.*'finding', 'severity'"),
        ({"image": "lost.png"}, {}, "no scan .* matches 'lost.png'"),
        ({"image": "phantom_001"}, {}, "'spots' for finding here, but 'clear' earlier"),
        ({"image": "lost", "finding": "", "split": "test"}, {}, "matches 'lost'"),
        ({"severity_score": "1"}, {"target": ["severity", "severity_score"]}, "Rename it"),
        ({}, {"target": "split"}, "only the class 'train'"),
        ({}, {"target": "patient"}, "too many to learn"),
        ({}, {"task": "grade", "target": "severity"}, "--order none,mild,severe"),
        ({}, {"task": "grade", "target": "severity", "order": "none,mild"}, "--order lacks severe"),
        ({}, {"order": "clear,spots"}, "--order does not apply"),
        ({}, {"method": "or-dgn"}, "train grade"),
        ({}, {"sensitivity": 0.9}, "--positive with one of clear, spots"),
        ({}, {"sensitivity": 90, "positive": "spots"}, "is a share"),
        ({}, {"test_centre": "B"}, "needs a column called centre"),
        ({}, {"series": ["axial"]}, "No file belongs to the series"),
        ({}, {"labels": None}, "no labels were found"),
        ({}, {"settings": {"output": "corn"}}, "output is softmax"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(change, options, message, spots, tmp_path):
    first, *rest = rows_of(spots / "labels.csv")
    labels = write_rows(tmp_path / "labels.csv", [first | change, *rest])
    with pytest.raises(fewscan.InputError, match=message):
        classify_on(spots, tmp_path / "model", **{"labels": labels} | options)
    assert not (tmp_path / "model").exists()
