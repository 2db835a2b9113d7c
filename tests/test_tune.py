import csv
import json

import pytest
from conftest import SMALL, classify_on, run

import fewscan
from fewscan.tasks.classify import held_out
from fewscan.tasks.segment.phantoms import write_phantoms


def trials_of(folder):
    with (folder / "trials.csv").open() as file:
        return list(csv.DictReader(file))


def test_a_search_resumes_never_predicts_a_test_scan_and_gives_a_plan(spots, tmp_path, monkeypatch):
    options = {"labels": spots / "labels.csv", "target": "finding", "output": tmp_path / "search"}
    options |= {"method": "vgg-transfer", "encoder": "none", "device": "cpu"}
    options |= {"settings": {"steps": 6, "checks": 1, "size": (32, 32)}}
    vary = {"hidden": [[8], [8, 4]], "optimiser": ["adagrad", "rmsprop", "adadelta"]}
    predicted, gather = [], held_out.gather

    def watched(model, setup, cases, work):
        predicted.append({case.split for case in cases})
        if len(predicted) == 5:
            raise KeyboardInterrupt
        return gather(model, setup, cases, work)

    monkeypatch.setattr(held_out, "gather", watched)
    with pytest.raises(KeyboardInterrupt):
        fewscan.tune("classify", spots / "scans", vary=vary, **options)
    with pytest.raises(fewscan.InputError, match="other scans, labels or settings"):
        fewscan.tune("classify", spots / "scans", vary=vary, resume=True, seed=1, **options)
    plan = fewscan.tune("classify", spots / "scans", vary=vary, resume=True, **options)
    assert set().union(*predicted) == {"train"}
    trials = trials_of(plan.parent)
    assert (len(trials), len(predicted)) == (5, 2 * 5 + 1)
    assert (plan.parent / "report.html").read_text().count("is kept. <a download") == 2

    best = max(trials, key=lambda t: (float(t["accuracy"]), float(t["log-likelihood"])))
    model = classify_on(spots, tmp_path / "model", plan=plan, steps=6)
    assert list(model.description.network.hidden) == json.loads(best["network.hidden"])
    assert (
        "settings were tuned on some of them, so"
        in (tmp_path / "model" / "metrics.json").read_text()
    )
    ranking = json.loads((tmp_path / "model" / "metrics.json").read_text())["ranking"]
    assert ranking["log-likelihood"] == pytest.approx(float(best["log-likelihood"]), abs=1e-5)


def test_the_command_tunes_segmentation_and_survives_a_diverging_trial(tmp_path):
    write_phantoms(tmp_path, labelled=5, unlabelled=0, test=0)
    settings = [f"--set={key}={json.dumps(v)}" for key, v in (SMALL | {"steps": 4}).items()]
    done = run(
        *("tune", "segment", tmp_path / "scans", "--labels", tmp_path / "masks", *settings),
        *("--encoder=none", "--vary=rate=0.002,1e30", "--search=optuna", "-o", tmp_path / "out"),
    )
    assert done.returncode == 0, done.stderr
    assert [bool(trial["dice"]) for trial in trials_of(tmp_path / "out")] == [True, False]
    saved = json.loads((tmp_path / "out" / "plan.json").read_text())
    assert saved["settings"]["schedule.rate"]["value"] == 0.002


def test_a_search_needs_validation_scans(rings, tmp_path):
    with pytest.raises(fewscan.InputError, match="needs labelled validation scans"):
        fewscan.tune(
            "segment",
            rings / "scans",
            labels=rings / "masks",
            cases=rings / "cases.csv",
            output=tmp_path,
            encoder="none",
        )
