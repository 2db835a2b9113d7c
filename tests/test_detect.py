"""Detection, from files to scores; and cross-validation for every task."""

import csv
import json
import shutil

import nibabel
import numpy as np
import pytest
from conftest import SMALL, classify_on, detect_on, run, train_on
from PIL import Image
from scipy.spatial.distance import cdist, pdist

import fewscan
from fewscan.io.outputs import write_csv
from fewscan.methods import DETECTION
from fewscan.tasks.detect.phantoms import mammogram
from fewscan.tasks.segment import phantoms as rings


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def score(metrics, name):
    return next(e["value"] for e in metrics["scores"] if (e["metric"], e["class"]) == (name, None))


def accepted(rows):
    return np.array([[row["x"], row["y"]] for row in rows if row["accepted"]])


@pytest.fixture(scope="module")
def detector(specks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("detector")
    detect_on(specks, folder, steps=300)
    return folder


def test_it_learns_and_evaluate_agrees_with_the_report(specks, detector, tmp_path):
    assert score(metrics_of(detector), "mean_recall") > 0.9
    assert score(metrics_of(detector), "sensitivity") > 0.7
    assert run("predict", detector, specks / "scans", "-o", tmp_path / "out").returncode == 0
    rows = rows_of(tmp_path / "out" / "detections.csv")
    assert list(rows[0]) == ["image", "x", "y", "score", "accepted", "cluster"]
    assert {row["accepted"] for row in rows} == {"0", "1"}
    again = fewscan.evaluate(
        tmp_path / "out", labels=specks / "points.csv", output=tmp_path / "scores"
    )
    assert again["scores"] == metrics_of(detector)["scores"]
    assert "Found, zoomed" in (tmp_path / "scores" / "report.html").read_text()


def test_tiles_leave_no_seam_and_no_double(detector):
    model, (image, lesions) = (
        fewscan.load(detector),
        mammogram(np.random.default_rng(9), (333, 301), 60),
    )
    whole = accepted(model.predict(image))
    small = model.description.inference.model_copy(update={"tile": (96, 96), "stride": (64, 64)})
    model.description = model.description.model_copy(update={"inference": small})
    tiled = accepted(model.predict(image))
    assert abs(len(tiled) - len(whole)) <= 2
    assert pdist(tiled).min() > 5
    errors = tiled[cdist(lesions[:, :2], tiled).argmin(axis=1)] - lesions[:, :2]
    assert np.abs(np.median(errors, axis=0)).max() < 0.25
    assert np.mean(np.linalg.norm(errors, axis=1) < 2) > 0.7


def test_dark_lesions_in_colour_from_masks_at_a_coarser_resolution(tmp_path):
    rng, (y, x) = np.random.default_rng(0), np.ogrid[:300, :380]
    for part in ("scans", "masks"):
        (tmp_path / part).mkdir()
    for number in range(5):
        centres = np.c_[rng.integers(20, 280, 5), 40 + 70 * np.arange(5)]
        mask = np.any([np.hypot(y - a, x - b) < 9 for a, b in centres], axis=0)
        image = rng.normal([170, 110, 40], 8, (300, 380, 3)) - mask[..., None] * [10, 40, 5]
        Image.fromarray(image.clip(0, 255).astype(np.uint8)).save(
            tmp_path / "scans" / f"{number}.jpg"
        )
        if number < 4:
            Image.fromarray(mask).save(tmp_path / "masks" / f"{number}.png")
    model = detect_on(
        tmp_path, tmp_path / "model", steps=120, labels=tmp_path / "masks", cases=None
    )
    assert model.description.preprocessing.spacing[1] > 2
    assert model.description.hit_radius == pytest.approx(18, abs=0.5)
    best = np.array(
        [[row["y"], row["x"]] for row in model.predict(tmp_path / "scans" / "4.jpg")[:5]]
    )
    assert cdist(centres, best).min(axis=1).max() < 3


def test_nodules_in_ct_from_points_in_mm(tmp_path):
    rng, points, shape = np.random.default_rng(0), [], (40, 44, 20)
    affine = np.array([[0, -1.0, 0, 30], [1, 0, 0, -50], [0, 0, -2, 9], [0, 0, 0, 1]])
    (tmp_path / "scans").mkdir()
    for number in range(5):
        centre = rng.integers(6, np.subtract(shape, 6))
        away = np.linalg.norm((np.moveaxis(np.indices(shape), 0, -1) - centre) * [1, 1, 2], axis=-1)
        voxels = rng.normal(-800, 30, shape) + 800 * (away < 3)
        voxels[:3] = 40
        nibabel.save(
            nibabel.Nifti1Image(voxels.astype(np.int16), affine),
            tmp_path / "scans" / f"{number}.nii",
        )
        x, y, z, _ = affine @ [*centre, 1]
        points.append(
            {"seriesuid": number, "coordX": -x, "coordY": -y, "coordZ": z, "diameter_mm": 6}
        )
    write_csv(tmp_path / "points.csv", list(points[0]), points[:4])
    settings = {"crop": (16, 16, 16), "batch": 6, "use_unlabelled": False}
    model = detect_on(tmp_path, tmp_path / "model", steps=100, cases=None, settings=settings)
    best = model.predict(tmp_path / "scans" / "4.nii")[0]
    assert [best[axis] for axis in "xyz"] == pytest.approx(centre, abs=1.2)
    assert model.predict(voxels.astype(np.int16), (1, 1, 2))[0] == best


@pytest.mark.parametrize("method", DETECTION)
def test_each_method_trains_and_opens_again(method, specks, tmp_path):
    has_judge = method.endswith("fpr")
    settings = {"judge_encoder": None, "judge_steps": 2, "judged_size": 32} if has_judge else {}
    model = detect_on(
        specks,
        tmp_path / "model",
        steps=2,
        method=method,
        settings=settings | {"batch": 2, "most": 20},
    )
    rows = model.predict(specks / "scans" / "phantom_000.png")
    assert [row["score"] for row in rows] == sorted((row["score"] for row in rows), reverse=True)
    assert 0 <= score(metrics_of(tmp_path / "model"), "mean_recall") <= 1
    if has_judge:
        assert rows[0]["score"] == pytest.approx(rows[0]["first_score"] * rows[0]["second_score"])


def test_asn_with_its_second_stage_learns(specks, tmp_path):
    settings = {"judge_encoder": None, "judge_steps": 100, "judged_size": 32, "batch": 8}
    detect_on(specks, tmp_path, steps=200, method="asn-fpr", settings=settings)
    assert score(metrics_of(tmp_path), "mean_recall") > 0.5


def test_another_tools_silent_and_lesion_free_images_count(tmp_path):
    (tmp_path / "truth.csv").write_text("image,x,y\na,10,10\na,50,10\nb,5,5\nclean,,\n")
    (tmp_path / "found.csv").write_text(
        "image,x,y,score,first_score\na.png,12,10,0.9,1\na.png,11,10,0.8,2\nnew.png,1,1,0.9,1\n"
    )
    options = {"labels": tmp_path / "truth.csv"}
    with pytest.raises(fewscan.InputError, match="--hit-radius"):
        fewscan.evaluate(tmp_path / "found.csv", **options)
    metrics = fewscan.evaluate(tmp_path / "found.csv", hit_radius=3, **options)
    assert [score(metrics, m) for m in ("recall_at_1", "false_positives")] == pytest.approx(
        [1 / 3] * 2
    )
    assert "No label, so not scored: 1 scan" in metrics["basis"]
    assert fewscan.evaluate(tmp_path / "found.csv", hit_radius=3, score="first_score", **options)[
        "froc"
    ]["recall"][0] == pytest.approx(1 / 3)


def test_detections_are_checked_against_scans_wherever_they_lie(specks, detector, tmp_path):
    fewscan.predict(detector, specks / "scans", output=tmp_path)
    options = {"labels": specks / "points.csv", "scans": specks}
    assert score(fewscan.evaluate(tmp_path, **options), "mean_recall") > 0.9
    (tmp_path / "other.csv").write_text("image,x_px,y_px,Slice,score\nphantom_000,190,20,1,0.5\n")
    with pytest.raises(fewscan.InputError, match=r"other\.csv.*Swapping x and y"):
        fewscan.evaluate(tmp_path / "other.csv", **options)
    with pytest.raises(fewscan.InputError, match="which is no tiny lesion"):
        fewscan.evaluate(tmp_path, labels=shutil.copytree(specks / "scans", tmp_path / "masks"))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("phantom_000,190,20", "Swapping x and y would explain it"),
        ("phantom_000,900,20", r"1 point of phantom_000.png \(160 x 200\) outside it"),
        ("phantom_000,9,9\nlost,5,5", "no scan .* matches 'lost'"),
        ("phantom_000,left,20", "line 2: 'left' under x is no number"),
        ('phantom_000,"1,204",20', "thousands separator"),
        ("phantom_000,5,", "x or y is missing"),
        ("phantom_000,,", "no training scan has a lesion"),
    ],
)
def test_bad_points_are_named_and_nothing_is_written(rows, message, specks, tmp_path):
    (tmp_path / "points.csv").write_text(f"image,x,y\n{rows}\n")
    with pytest.raises(fewscan.InputError, match=message):
        detect_on(specks, tmp_path / "model", labels=tmp_path / "points.csv")
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("task", ["segment", "classify", "detect"])
def test_folds_score_each_training_patient_once_and_never_the_test(
    task, specks, spots, tmp_path, monkeypatch
):
    scoring, seen = fewscan.tasks.task_module(task, "held_out"), []
    gather = scoring.gather

    def watched(model, setup, cases, work):
        if work.parent.name == ".folds":
            trained = setup.dataset.split.final_train
            assert {case.group for case in cases}.isdisjoint(case.group for case in trained)
            seen.append((len(model.taught), [c.split for c in setup.dataset.labelled(cases)]))
        return gather(model, setup, cases, work)

    monkeypatch.setattr(scoring, "gather", watched)
    if task == "segment":
        rings.write_phantoms(tmp_path, labelled=4, unlabelled=0, test=0)
        train_on(tmp_path, tmp_path / "model", steps=2, settings=SMALL, folds=2)
    else:
        train, data = (classify_on, spots) if task == "classify" else (detect_on, specks)
        train(data, tmp_path / "model", steps=2, folds=2)
    labelled, metrics = (
        {"segment": 4, "classify": 30, "detect": 6}[task],
        metrics_of(tmp_path / "model"),
    )
    assert seen == [(labelled // 2, ["train"] * (labelled // 2))] * 2
    pooled = metrics if task == "segment" else metrics["cross_validation"]
    assert f"2 folds: {labelled} scans" in pooled["basis"]
    assert not (tmp_path / "model" / ".folds").exists()
    if task != "segment":
        with pytest.raises(fewscan.InputError, match="other scans, labels or settings"):
            train(data, tmp_path / "model", steps=2, folds=3, resume=True)
