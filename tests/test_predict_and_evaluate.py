import csv
import json
import shutil
from unittest import mock

import families
import nibabel
import numpy as np
import pytest
from conftest import SMALL, read_mask, run, train_on
from PIL import Image
from scipy import ndimage

import fewscan
from fewscan import InputError
from fewscan.tasks.segment import phantoms


@pytest.fixture(scope="module")
def model(ring_model):
    return fewscan.load(ring_model, device="cpu")


def rows(path):
    with path.open(encoding="utf-8") as file:
        return list(csv.DictReader(file))


def save(path, array, spacing=phantoms.RING_SPACING):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(array, np.diag([*spacing, 1.0])).to_filename(path)


def score(metrics, metric, label=None):
    return next(e for e in metrics["scores"] if (e["metric"], e["class"]) == (metric, label))


def test_the_commands_from_a_model_to_a_report(rings, ring_model, tmp_path):
    results, scores = tmp_path / "résultats 1", tmp_path / "scores"
    assert (
        run("predict", ring_model, rings / "scans", "-o", results, "--uncertainty").returncode == 0
    )
    done = run(
        "evaluate",
        results,
        "--labels",
        rings / "masks",
        "--cases",
        rings / "cases.csv",
        "-o",
        scores,
    )
    assert "Not in the test split, so not scored: 3 scans" in done.stderr

    mask, scan = (nibabel.load(f / "phantom_012.nii.gz") for f in (results, rings / "scans"))
    assert np.array_equal(mask.affine, scan.affine)
    volume = next(
        r
        for r in rows(results / "volumes.csv")
        if (r["image"], r["class"]) == ("phantom_012.nii.gz", "2")
    )
    assert float(volume["volume_ml"]) == pytest.approx(
        (mask.get_fdata() == 2).sum() * 1.5 * 1.5 * 8 / 1000
    )
    doubt = nibabel.load(results / "uncertainty" / "phantom_012.nii.gz").get_fdata()
    edge = ndimage.morphological_gradient(mask.get_fdata(), size=(3, 3, 1)) > 0
    assert doubt[edge].mean() > 3 * doubt[~edge].mean()

    at_training, now = (json.loads((f / "metrics.json").read_text()) for f in (ring_model, scores))
    assert score(now, "dice")["value"] == pytest.approx(
        score(at_training, "dice")["value"], abs=0.005
    )
    assert "too few patients for an interval" in (scores / "report.html").read_text()
    assert len(rows(scores / "cases.csv")) == 10


@pytest.mark.parametrize(
    ("shape", "zoom"), [((97, 83, 3), 1), ((81, 95, 2), 1.7), ((99, 85, 1), 0.8)]
)
def test_a_prediction_lands_on_its_object_at_odd_sizes_and_spacings(shape, zoom, model):
    offsets = []
    for seed in range(100, 106):
        image, truth = phantoms.rings(np.random.default_rng(seed), shape)
        image, truth = (
            ndimage.zoom(a, (zoom, zoom, 1), order=1, grid_mode=True, mode="nearest")
            for a in (image, 1.0 * (truth == 2))
        )
        mask = model.predict(image, spacing=(1.5 / zoom, 1.5 / zoom, 8))
        offsets.append(
            np.subtract(ndimage.center_of_mass(mask == 2), ndimage.center_of_mass(truth))
        )
    assert np.abs(np.median(offsets, axis=0)[:2]).max() < 0.25 * zoom


def test_a_scan_stored_in_another_order_gets_the_same_mask(rings, model, tmp_path):
    path = rings / "scans" / "phantom_011.nii.gz"
    image, order = nibabel.load(path), [[2, -1], [0, -1], [1, 1]]
    turned = image.as_reoriented(order)
    turned.to_filename(tmp_path / "turned.nii")
    mask = model.predict(path)
    assert mask.any()
    assert np.array_equal(model.predict(image.get_fdata(), spacing=phantoms.RING_SPACING), mask)
    expected = nibabel.orientations.apply_orientation(mask, order)
    assert np.array_equal(model.predict(tmp_path / "turned.nii"), expected)
    assert np.array_equal(model.predict(turned.get_fdata(), affine=turned.affine), expected)
    with pytest.raises(InputError, match="spacing"):
        model.predict(image.get_fdata())


def test_colour_pictures_with_black_and_white_masks(tmp_path):
    for folder in ("scans/clinic", "masks/clinic"):
        (tmp_path / folder).mkdir(parents=True)
    for number in range(4):
        image, mask = (a[:, :70, 0] for a in families.vessels(np.random.default_rng(number)))
        colours = (image[..., None] * [1, 0.6, 0.3]).astype(np.uint8)
        Image.fromarray(colours).save(tmp_path / f"scans/clinic/{number}.jpg", quality=95)
        Image.fromarray(255 * mask).save(tmp_path / f"masks/clinic/{number}.png")
    trained = train_on(tmp_path, tmp_path / "model", steps=150, settings=SMALL, cases=None)
    fewscan.predict(trained, tmp_path / "scans", output=tmp_path / "results")
    written = np.asarray(Image.open(tmp_path / "results/clinic/3.png"))
    assert np.unique(written).tolist() == [0, 255]
    assert np.array_equal(
        written, trained.predict(np.asarray(Image.open(tmp_path / "scans/clinic/3.jpg")))
    )
    assert rows(tmp_path / "results/volumes.csv")[3] == {
        "image": "clinic/3.jpg",
        "class": "255",
        "pixels": str((written > 0).sum()),
        "confidence": mock.ANY,
    }
    metrics = fewscan.evaluate(
        tmp_path / "results", labels=tmp_path / "masks", output=tmp_path / "scores"
    )
    assert score(metrics, "dice")["value"] > 0.7
    assert score(metrics, "hd95")["unit"] == "px"


def test_several_channels_and_a_background_that_is_not_zero(tmp_path):
    def make(rng):
        image, mask = families.organ(rng)
        return np.stack([rng.random(image.shape, np.float32), image], axis=-1), mask + 1

    phantoms.write_phantoms(
        tmp_path, labelled=3, unlabelled=0, test=1, make=make, spacing=(1, 1, 1)
    )
    settings = {"layout": "2.5d", "crop": (32, 32), "batch": 4}
    trained = train_on(tmp_path, tmp_path / "model", steps=200, settings=settings)
    metrics = json.loads((tmp_path / "model/metrics.json").read_text())
    assert trained.classes == (1, 11, 21)
    assert {entry["class"] for entry in metrics["scores"]} == {None, "11", "21"}
    assert score(metrics, "dice")["value"] > 0.7
    with pytest.raises(InputError, match="1 channel"):
        trained.predict(tmp_path / "masks/phantom_001.nii.gz")


def test_one_bad_scan_does_not_stop_the_others_and_is_scored_as_a_miss(rings, ring_model, tmp_path):
    for number in (10, 11):
        shutil.copy(rings / f"scans/phantom_0{number}.nii.gz", tmp_path)
    (tmp_path / "phantom_011.nii.gz").write_bytes(b"cut short")
    results = tmp_path.with_name("partial")
    done = run("predict", ring_model, tmp_path, "-o", results)
    assert done.returncode == 1
    assert "phantom_011.nii.gz: cannot be read" in done.stderr
    metrics = fewscan.evaluate(results, labels=rings / "masks")
    assert "scored as empty: 1 scan (phantom_011" in metrics["basis"]
    assert (metrics["missed"], score(metrics, "dice")["scans"]) == (2, 2)
    assert 0.3 < score(metrics, "dice")["value"] < 0.5


def test_results_never_replace_scans_or_earlier_results(rings, model, tmp_path):
    scan = shutil.copy(rings / "scans/phantom_010.nii.gz", tmp_path / "a.nii.gz")
    for scans in (scan, tmp_path):
        with pytest.raises(InputError, match="input"):
            fewscan.predict(model, scans, output=tmp_path, overwrite=True)
    fewscan.predict(model, scan, output=tmp_path / "out")
    with pytest.raises(InputError, match="--overwrite"):
        fewscan.predict(model, scan, output=tmp_path / "out")
    assert scan.read_bytes() == (rings / "scans/phantom_010.nii.gz").read_bytes()


def test_another_tools_masks_in_millimetres_with_spacing_in_pixdim(tmp_path):
    truth, found = np.zeros((2, 12, 12, 6), np.uint8)
    truth[2:6, 2:6, 1:3], found[2:6, 2:6, 1:4] = 255, 1
    for folder, array in (("truth", truth), ("found", found)):
        (tmp_path / folder).mkdir()
        image = nibabel.Nifti1Image(array, np.diag([-1.0, -1, 1, 1]))
        image.header.set_zooms((2, 2, 10))
        image.to_filename(tmp_path / folder / "=1+1<script>.nii")
    metrics = fewscan.evaluate(
        tmp_path / "found", labels=tmp_path / "truth", output=tmp_path / "out"
    )
    values = [score(metrics, m, "255")["value"] for m in ("dice", "hd95", "volume_error")]
    assert values == pytest.approx([0.8, 10, 16 * 40 / 1000])
    assert rows(tmp_path / "out/cases.csv")[0]["image"].startswith("'=")
    assert "<script>" not in (tmp_path / "out/report.html").read_text()


def test_empty_scans_count_only_when_something_is_found_in_them(tmp_path):
    empty, lesion = (
        np.zeros((9, 9, 3), np.uint8),
        np.pad(np.ones((3, 3, 1), np.uint8), ((3, 3), (3, 3), (1, 1))),
    )
    for name, pair in {
        "hit": (lesion, lesion),
        "clear": (empty, empty),
        "false": (lesion, empty),
    }.items():
        for folder, array in zip(("found", "truth"), pair, strict=True):
            save(tmp_path / folder / f"{name}.nii", array)
    metrics = fewscan.evaluate(tmp_path / "found", labels=tmp_path / "truth")
    assert (
        score(metrics, "dice")["value"],
        metrics["invented"],
        metrics["rightly_empty_scans"],
    ) == (0.5, 1, 1)


def test_a_damaged_or_newer_model_is_refused(ring_model, tmp_path):
    folder = shutil.copytree(ring_model, tmp_path / "model")
    (folder / "weights.safetensors").write_bytes(b"other")
    with pytest.raises(InputError, match="damaged"):
        fewscan.load(folder)
    (folder / "model.json").write_text('{"format": 999}')
    with pytest.raises(InputError, match="Upgrade"):
        fewscan.load(folder)


def test_scans_that_the_model_learnt_from_are_never_shown_as_performance(rings, model, tmp_path):
    fewscan.predict(model, rings / "scans", output=tmp_path)
    metrics = fewscan.evaluate(tmp_path, labels=rings / "masks")
    assert score(metrics, "dice")["scans"] == 5
    assert "Patient trained on, so not scored: 3 scans" in metrics["basis"]
    table = tmp_path / ".cases.csv"
    table.write_text("image,patient\nphantom_001,A\nphantom_010,A\n")
    assert (
        score(fewscan.evaluate(tmp_path, labels=rings / "masks", cases=table), "dice")["scans"] == 4
    )
    # The masks of the first run are still there, but are not this run's.
    fewscan.predict(model, rings / "scans/phantom_001.nii.gz", output=tmp_path, overwrite=True)
    metrics = fewscan.evaluate(tmp_path, labels=rings / "masks")
    assert score(metrics, "dice")["scans"] == 1
    assert "not a measure of performance" in metrics["basis"]


def test_leaving_out_a_test_scan_lowers_the_score(rings, tmp_path):
    for number in range(10, 14):
        shutil.copy(rings / f"masks/phantom_0{number}.nii.gz", tmp_path)
    metrics = fewscan.evaluate(tmp_path, labels=rings / "masks", cases=rings / "cases.csv")
    assert score(metrics, "dice")["value"] == pytest.approx(0.8)


def test_overwrite_spares_what_fewscan_did_not_write(rings, model, tmp_path):
    data = shutil.copytree(rings, tmp_path / "data")
    with pytest.raises(InputError, match="did not write"):
        fewscan.predict(model, data / "scans", output=data / "masks", overwrite=True)
    with pytest.raises(InputError, match="did not write"):
        fewscan.evaluate(data / "masks", labels=rings / "masks", output=data, overwrite=True)


def test_predictions_in_other_label_values_are_refused(rings, tmp_path):
    save(tmp_path / "phantom_001.nii", 10 * read_mask(rings / "masks/phantom_001.nii.gz").values)
    with pytest.raises(InputError, match="hold 1, 2, but the predictions hold 10, 20"):
        fewscan.evaluate(tmp_path, labels=rings / "masks")


def test_the_truths_folders_give_the_split_and_a_repeated_name_is_not_guessed(rings, tmp_path):
    mask = read_mask(rings / "masks/phantom_001.nii.gz").values
    for name in ("truth/train/a", "truth/test/b", "truth/test/c", "found/a", "found/b"):
        save(tmp_path / f"{name}.nii", mask)
    assert (
        score(fewscan.evaluate(tmp_path / "found", labels=tmp_path / "truth"), "dice")["value"]
        == 0.5
    )
    save(tmp_path / "truth/train/b.nii", mask)
    with pytest.raises(InputError, match=r"could be test/b\.nii or train/b\.nii"):
        fewscan.evaluate(tmp_path / "found", labels=tmp_path / "truth")


def test_results_survive_a_failed_overwrite_and_may_be_moved_or_added_to(rings, model, tmp_path):
    results = tmp_path / "results"
    fewscan.predict(model, rings / "scans/phantom_010.nii.gz", output=results)
    (tmp_path / "broken.nii").write_bytes(b"?")
    with pytest.raises(InputError, match="cannot be read"):
        fewscan.predict(model, tmp_path / "broken.nii", output=results, overwrite=True)
    (results / "moved").mkdir()
    (results / "phantom_010.nii.gz").rename(results / "moved/phantom_010.nii.gz")
    shutil.copy(rings / "masks/phantom_011.nii.gz", results)
    metrics = fewscan.evaluate(results, labels=rings / "masks")
    assert (score(metrics, "dice")["scans"], metrics["missed"]) == (2, 0)
