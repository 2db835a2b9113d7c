import csv
import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
from conftest import SMALL, classify_on, detect_on, run, train_on

import fewscan
from fewscan import InputError
from fewscan.cohort.cases import Case
from fewscan.cohort.splits import Fold, Narrowing, split_cases
from fewscan.planning.selection import choose_to_label
from fewscan.tasks import compare
from fewscan.tasks.segment.phantoms import write_phantoms


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_comparison_resumes_and_pairs_its_runs(spots, tmp_path, monkeypatch):
    options = {"labels": spots / "labels.csv", "target": "finding", "output": tmp_path}
    options |= {"encoder": "none", "device": "cpu", "settings": {"steps": 8}}
    options |= {"budgets": [6, "50%"], "repeats": 2}
    taught, train = [], compare.train

    def watched(request, setup):
        taught.append(
            {case.name for case in setup.dataset.labelled(setup.dataset.split.final_train)}
        )
        if len(taught) == 4:
            raise KeyboardInterrupt
        return train(request, setup)

    monkeypatch.setattr(compare, "train", watched)
    with pytest.raises(KeyboardInterrupt):
        fewscan.compare("classify", spots / "scans", **options)
    with pytest.raises(InputError, match="other scans, labels or settings"):
        fewscan.compare("classify", spots / "scans", resume=True, seed=5, **options)
    summary = fewscan.compare("classify", spots / "scans", resume=True, **options)
    assert len(taught) == 9
    assert taught[0] == taught[1] < taught[2] == taught[4]
    assert taught[5] != taught[0]

    runs = rows_of(tmp_path / "runs.csv")
    assert {row["steps"] for row in runs} == {"8"}
    scores = np.reshape([float(row["score"]) for row in runs], (2, 4))
    assert [(row["arm"], row["labelled"]) for row in summary] == [
        (arm, size) for size in (6, 15) for arm in ("supervised", "auto")
    ]
    assert [row["mean"] for row in summary] == pytest.approx(scores.mean(axis=0), abs=1e-5)
    assert [row["sd"] for row in summary] == pytest.approx(scores.std(axis=0, ddof=1), abs=1e-5)
    assert summary[1]["difference"] == pytest.approx(summary[1]["mean"] - summary[0]["mean"])
    assert summary[1]["low"] <= summary[1]["difference"] <= summary[1]["high"]
    assert (tmp_path / "summary.tex").read_text().count(r"$\pm$") == 5
    assert "24 scans of 24 patients" in (tmp_path / "report.html").read_text()


def test_the_command_compares_settings_at_equal_time_without_a_test_split(tmp_path):
    write_phantoms(tmp_path, labelled=5, unlabelled=0, test=0)
    done = run(
        *(
            "compare",
            "segment",
            tmp_path / "scans",
            "--labels",
            tmp_path / "masks",
            "-o",
            tmp_path / "c",
        ),
        *("--vary", "batch=8,2", "--vary", "weight_decay=0", "--repeats", 1, "--encoder", "none"),
        *("--set", "steps=40", "--set", "crop=[48,48]", "--device", "cpu"),
    )
    assert done.returncode == 0, done.stderr
    large, small = rows_of(tmp_path / "c" / "runs.csv")
    assert large["steps"] == "40" != small["steps"]
    assert r"batch=2, weight\_decay=0" in (tmp_path / "c" / "summary.tex").read_text()
    assert "drawn by seed: 1 scan" in done.stderr


@pytest.mark.parametrize("seed", range(5))
def test_folds_hold_across_seeds_and_budgets_keep_every_class(seed):
    cases = [Case(str(n), None, str(n // 2)) for n in range(60)]
    classes = {case.name: ["rare" if int(case.patient) < 3 else "usual"] for case in cases}
    first, second = (
        split_cases(
            cases, classes, {n: n for n in classes}, own, classes, Narrowing(Fold(0, 5, 9), 2)
        )
        for own in (seed, seed + 1)
    )
    assert first.test == second.test
    kept = [case for case in first.final_train if case.name not in first.withheld]
    assert sorted(classes[case.name][0] for case in kept) == ["rare", "rare", "usual", "usual"]
    assert first.withheld.isdisjoint(case.name for case in first.test)


def test_picks_are_doubtful_diverse_and_no_outliers():
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2, 3, 4], [30, 30, 30, 30, 1])
    features = 5 * np.eye(5)[groups] * np.where(groups == 4, 3, 1)[:, None] + rng.normal(
        0, 0.3, (121, 5)
    )
    doubts = np.where(groups == 1, 0.0, 0.5) + 0.1 * rng.random(121) + (groups == 4)
    is_labelled = np.arange(121) < 3
    picks = choose_to_label(
        features, doubts, list(map(str, range(121))), ~is_labelled, is_labelled, 2
    )
    assert sorted(groups[picks]) == [2, 3]


def test_suggesting_correcting_and_continuing(rings, ring_model, tmp_path):
    data, drafts = shutil.copytree(rings, tmp_path / "data"), tmp_path / "next" / "drafts"
    lines = [f"phantom_{n:03},{n // 2},{'test' if n > 9 else 'train'}" for n in range(1, 15)]
    (data / "cases.csv").write_text("\n".join(["image,patient,split", *lines]))
    arguments = data / "scans", "--cases", data / "cases.csv", "-n", 5
    done = run("suggest", ring_model, *arguments, "-o", tmp_path / "next")
    numbers = [int(name[8:11]) for name in done.stdout.splitlines()]
    assert sorted(number // 2 for number in numbers) == [2, 3, 4]
    assert "only 3 patients" in done.stderr
    assert len(fewscan.suggest(None, data / "scans", 5, cases=data / "cases.csv")) == 5

    name = f"phantom_{numbers[0]:03}"
    draft, scan = nibabel.load(drafts / f"{name}_draft.nii.gz"), data / "scans" / f"{name}.nii.gz"
    assert np.array_equal(draft.affine, nibabel.load(scan).affine)
    assert np.array_equal(draft.dataobj, fewscan.load(ring_model).predict(scan))
    with pytest.raises(InputError, match="holds drafts"):
        fewscan.suggest(ring_model, data / "scans", output=tmp_path / "next", overwrite=True)
    shutil.copytree(drafts, data / "masks", dirs_exist_ok=True)
    (data / "masks" / f"{name}_draft.nii.gz").rename(data / "masks" / f"{name}.nii.gz")
    model = train_on(
        data, tmp_path / "m", from_model=ring_model, steps=3, settings=SMALL, encoder=None
    )
    assert len(model.taught) == 4
    assert json.loads((tmp_path / "m" / "metrics.json").read_text())["scores"][0]["value"] > 0.7

    (data / "cases.csv").write_text(
        "\n".join(["image,patient,split", "phantom_001,0,test", *lines[1:]])
    )
    with pytest.raises(InputError, match=r"phantom_001.*has learnt from the same patients"):
        train_on(data, tmp_path / "leaky", from_model=ring_model)


def test_classes_and_points_are_suggested_and_continued(spots, specks, tmp_path):
    first = classify_on(spots, tmp_path / "first")
    chosen = fewscan.suggest(first, spots / "scans", 4, cases=spots / "labels.csv")
    assert len(set(chosen)) == 4
    assert all(30 <= int(name[8:11]) < 45 for name in chosen)
    classify_on(spots, tmp_path / "second", from_model=tmp_path / "first")
    metrics = json.loads((tmp_path / "second" / "metrics.json").read_text())
    assert "validation" not in metrics  # every labelled training patient has been learnt

    detector = detect_on(specks, tmp_path / "detector")
    chosen = fewscan.suggest(detector, specks / "scans", 2, cases=specks / "cases.csv")
    assert sorted(chosen) == ["phantom_006.png", "phantom_007.png"]
    with pytest.raises(InputError, match="task is detect"):
        classify_on(spots, tmp_path / "third", from_model=tmp_path / "detector")


def test_compared_detectors_share_a_hit_radius(specks, tmp_path, monkeypatch):
    radii = []

    def note(name, request, number):
        radii.append(compare.set_up(request).model.description.hit_radius)
        return compare.Outcome(arm=name, budget=None, seed=0, labelled=6)

    monkeypatch.setattr(compare, "_run", note)
    options = {"labels": specks / "points.csv", "encoder": "none", "vary": {"diameter": [4, 16]}}
    with pytest.raises(fewscan.FewscanError, match="No run has a score"):
        fewscan.compare("detect", specks / "scans", output=tmp_path, repeats=1, **options)
    assert radii == [4, 4]


def test_a_continued_model_drops_old_offsets_and_keeps_to_its_network(ring_model, specks, tmp_path):
    model = fewscan.load(ring_model)
    assert model.network.offsets.any()
    model.network.offsets.zero_()
    model.start_from(ring_model)
    assert not model.network.offsets.any()
    earlier = Path(__file__).parent / "stored" / "format-1-detect"
    with pytest.raises(InputError, match="another network"):
        detect_on(specks, tmp_path, method="faster-rcnn", from_model=earlier)
