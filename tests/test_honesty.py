"""Scores that can be trusted: at chance on shuffled labels, calibrated, and fairly compared."""

import csv
import json
import shutil

import nibabel
import numpy as np
import pytest
import torch
from conftest import SMALL, classify_on, detect_on, train_on
from scipy import stats
from scipy.special import softmax

import fewscan
from fewscan.metrics import calibration
from fewscan.metrics.resampling import Draws
from fewscan.tasks.classify import phantoms, train
from fewscan.tasks.segment.phantoms import write_phantoms


def metrics_of(folder):
    return json.loads((folder / "metrics.json").read_text())


def shuffle_table(source, target, columns):
    """Whole scans swap their `columns`, in training and in the test alike."""
    with source.open() as file:
        rows = list(csv.DictReader(file))
    known = [row for row in rows if row[columns[0]]]
    donors = [dict(known[n]) for n in np.random.default_rng(0).permutation(len(known))]
    for row, donor in zip(known, donors, strict=True):
        row |= {column: donor[column] for column in columns}
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return target


@pytest.mark.parametrize(
    ("task", "options", "metric", "chance"),
    [
        ("classify", {"target": "finding"}, "auc", 0.5),
        ("grade", {"target": "severity", "order": phantoms.GRADES}, "qwk", 0),
    ],
)
def test_shuffled_classes_score_at_chance(task, options, metric, chance, tmp_path):
    phantoms.write_phantoms(tmp_path, labelled=60, unlabelled=10, test=120)
    labels = shuffle_table(tmp_path / "labels.csv", tmp_path / "x.csv", [options["target"]])
    classify_on(tmp_path, tmp_path / "m", task=task, steps=60, labels=labels, **options)
    for part in (metrics_of(tmp_path / "m"), metrics_of(tmp_path / "m")["validation"]):
        entry = next(e for e in part["scores"] if e["metric"] == metric)
        assert abs(entry["value"] - chance) < 2.5 / np.sqrt(entry["scans"]) / (1 + 2 * chance)


def test_shuffled_masks_score_at_chance(tmp_path):
    write_phantoms(tmp_path, labelled=4, unlabelled=0, test=10)
    masks = sorted((tmp_path / "masks").iterdir())
    for path, content in zip(masks, [p.read_bytes() for p in masks[1:] + masks[:1]], strict=True):
        path.write_bytes(content)
    train_on(tmp_path, tmp_path / "model", steps=200, settings=SMALL)
    assert metrics_of(tmp_path / "model")["scores"][0]["value"] < 0.25  # true masks give over 0.7


def test_shuffled_points_score_at_chance(specks, tmp_path):
    labels = shuffle_table(specks / "points.csv", tmp_path / "points.csv", ["x", "y"])
    detect_on(specks, tmp_path / "model", steps=120, labels=labels)
    scores = {e["metric"]: e["value"] for e in metrics_of(tmp_path / "model")["scores"]}
    assert scores["mean_recall"] < 0.3  # a tenth of the points stay in their own image


def test_the_bootstrap_agrees_with_scipys():
    values = np.random.default_rng(0).lognormal(size=150)
    found = Draws.of(lambda w: w @ values / w.sum(axis=-1), np.arange(150)).estimate()
    peer = stats.bootstrap([values], np.mean, method="BCa", rng=0).confidence_interval
    assert (found.low, found.high) == pytest.approx(peer, rel=0.02)


def test_a_paired_difference_is_students_and_sees_what_each_interval_hides():
    rng = np.random.default_rng(0)
    before = rng.normal(0.8, 0.1, 30)
    after = before + rng.normal(0.01, 0.01, 30)
    first, second = (
        Draws.of(lambda w, v=v: w @ v / w.sum(axis=-1), np.arange(30)) for v in (before, after)
    )
    change = (second - first).estimate_of_difference()
    assert (change.low, change.high) == pytest.approx(
        stats.ttest_rel(after, before).confidence_interval(), abs=6e-4
    )
    assert change.low > 0
    assert second.estimate().low < first.value


def test_a_temperature_undoes_overconfidence_and_ranges_cover():
    rng = np.random.default_rng(0)
    logits = -np.square(np.arange(5) - rng.uniform(0, 4, (6000, 1))) * 0.7
    truth = (softmax(logits, axis=1).cumsum(axis=1) < rng.random((6000, 1))).sum(axis=1)
    bold, known, new = softmax(3 * logits, axis=1), slice(1000), slice(1000, None)
    temperature = calibration.fit_temperature(bold[known], truth[known])
    assert temperature == pytest.approx(3, rel=0.1)
    fair = calibration.tempered(bold, temperature)
    assert calibration.calibration_error(fair[new], truth[new]) < 0.03
    assert calibration.calibration_error(bold[new], truth[new]) > 0.2
    inside = calibration.outlying(fair[new]) <= calibration.fit_reach(fair[known], truth[known])
    assert inside[np.arange(5000), truth[new]].mean() == pytest.approx(0.9, abs=0.02)
    assert calibration.fit_reach(fair[:8], truth[:8]) == 1


def test_calibration_error_of_a_worked_example():
    chances = np.array([[0.95, 0.05], [0.05, 0.95], [0.62, 0.38], [0.68, 0.32]])
    expected = (2 * abs(0.95 - 1) + 2 * abs(0.65 - 0.5)) / 4
    assert calibration.calibration_error(chances, np.array([0, 1, 0, 1])) == pytest.approx(expected)


@pytest.mark.parametrize("is_poisoned", [False, True])
def test_the_earlier_stage_is_kept_only_if_the_later_is_clearly_worse(
    is_poisoned, tmp_path, monkeypatch
):
    phantoms.write_phantoms(tmp_path, labelled=90, unlabelled=30, test=0)
    if is_poisoned:  # the later stages learn wrong labels, and those alone

        def wrong(plan, pools, rows, inputs, sampler=train.Sampler):
            flipped = train.Pool(pools[0].cases, [each[:, ::-1] for each in pools[0].labels])
            return sampler(
                plan, pools if rows == plan.sampling.batch else [flipped] * 2, rows, inputs
            )

        monkeypatch.setattr(train, "Sampler", wrong)
    model = classify_on(tmp_path, tmp_path / "m", steps=160, settings={"rounds": (0.45,)})
    found = metrics_of(tmp_path / "m")["unlabelled_scans"]
    assert found["kept"] == ("labels_only" if is_poisoned else "semi_supervised")
    assert found["difference"]["value"] == pytest.approx(
        found["semi_supervised"] - found["labels_only"]
    )
    clear, spotted = (model.predict(tmp_path / "scans" / f"phantom_{n}.png") for n in (102, 104))
    assert spotted["finding_p_spots"] > clear["finding_p_spots"]
    page = (tmp_path / "m" / "report.html").read_text()
    assert "more steps too" in page
    assert "optimistic" in page


def test_confidence_puts_the_spoilt_scans_first(rings, ring_model, tmp_path):
    scans = shutil.copytree(rings / "scans", tmp_path / "scans")
    spoilt = {"phantom_005.nii.gz", "phantom_011.nii.gz"}
    for name in spoilt:
        image = nibabel.load(scans / name)
        values = image.get_fdata()
        noise = torch.randn(values.shape, generator=torch.Generator().manual_seed(0)).numpy()
        nibabel.Nifti1Image(values + 2 * values.std() * noise, image.affine).to_filename(
            scans / name
        )
    fewscan.predict(ring_model, scans, output=tmp_path / "results")
    with (tmp_path / "results" / "review.csv").open() as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row["confidence"]))
    assert spoilt <= {row["image"] for row in rows[:4]}
