import csv

import numpy as np
import pytest
from conftest import SHARED, run

import fewscan
from fewscan import InputError

PREDICTIONS = """image,grade,grade_p_None,grade_p_mild,grade_p_severe,grade_score,grade_direction
a.png,None,0.8,0.1,0.1,0.3,0.3
b.png,mild,0.3,0.6,0.1,0.8,-0.2
c.png,mild,0.1,0.7,0.2,1.1,0.1
d.png,severe,0.1,0.2,0.7,1.6,-0.4
e.png,None,0.5,0.2,0.3,0.4,-0.1
f.png,severe,0.1,0.1,0.8,1.7,-0.3
g.png,mild,0.2,0.6,0.2,1.0,0.0
"""
LABELS = "image,grade\na,None\nb,None\nc,mild\nd,severe\ne,severe\nf,severe\ng,\n"
ORDER = ["none", "mild", "severe"]


def evaluate(tmp_path, predictions=PREDICTIONS, labels=LABELS, **options):
    (tmp_path / "predictions.csv").write_text(predictions, encoding="utf-8")
    (tmp_path / "labels.csv").write_text(labels, encoding="utf-8")
    return fewscan.evaluate(tmp_path, labels=tmp_path / "labels.csv", **options)


def values(entries):
    return {(e["target"], e["class"], e["metric"]): e["value"] for e in entries}


def test_grades_in_words(tmp_path):
    metrics = evaluate(tmp_path, order=ORDER)
    assert metrics["confusion"]["grade"] == {
        "classes": ["None", "mild", "severe"],
        "counts": [[1, 1, 0], [0, 1, 0], [1, 0, 2]],
    }
    expected = {
        (None, "accuracy"): 4 / 6,
        (None, "qwk"): 1 - 5 / 9,
        (None, "mae"): 0.5,
        (None, "dmr"): 5 / 6,
        (None, "dmr_on_errors"): 0.5,
        ("None", "sensitivity"): 0.5,
        ("None", "specificity"): 0.75,
        ("None", "auc"): 7 / 8,
        ("mild", "precision"): 0.5,
        ("severe", "npv"): 0.75,
    }
    found = values(metrics["scores"])
    assert {key: found["grade", *key] for key in expected} == pytest.approx(expected)
    assert "No label, so not scored: 1 scan (g.png)" in metrics["basis"]


def test_tables_as_people_save_them_give_the_same_scores(tmp_path):
    clean = evaluate(tmp_path, order=ORDER)["scores"]
    european = PREDICTIONS.replace(",", ";").replace("0.", "0,").replace("1.", "1,")
    untidy = "Reader 1\n\n" + LABELS.replace("image,grade", "Image name,Grade ").replace(
        "e,severe", "E.PNG, Severe"
    )
    assert evaluate(tmp_path, european, untidy + "a,none\n", order=ORDER)["scores"] == clean


def test_numbers_sort_as_numbers_and_other_classes_have_no_order(tmp_path):
    predictions = (
        "image,g,g_score,kind,kind_p_NA\na,2,2,NA,0.9\nb,10,9,cyst,0.2\nc,9.0,9,cyst,0.4\n"
    )
    metrics = evaluate(tmp_path, predictions, "image,g,kind\na,2,NA\nb,10,cyst\nc,9,NA\n")
    found = values(metrics["scores"])
    assert metrics["confusion"]["g"]["classes"] == [str(grade) for grade in range(2, 11)]
    assert ("kind", None, "qwk") not in found
    assert (found["kind", None, "auc"], found[None, None, "joint_accuracy"]) == pytest.approx(
        (1, 2 / 3)
    )


def test_patients_centres_and_splits_count_in_the_labels_table(tmp_path):
    facts = [
        "patient,centre,split",
        *(f"{n // 2},{'AB'[n > 1]},{'test' if n < 4 else 'train'}" for n in range(7)),
    ]
    labels = "\n".join(
        f"{row},{more}" for row, more in zip(LABELS.splitlines(), facts, strict=True)
    )
    metrics = evaluate(tmp_path, labels=labels, order=ORDER)
    assert "4 scans of 2 patients" in metrics["basis"]
    accuracies = {
        name: values(s)["grade", None, "accuracy"] for name, s in metrics["centres"].items()
    }
    assert accuracies == {"A": 0.5, "B": 1}
    with pytest.raises(InputError, match=r"no grade for b, and leaving hard scans out"):
        evaluate(tmp_path, PREDICTIONS.replace("b.png", "x.png"), labels, order=ORDER)


def test_folders_name_the_classes(tmp_path):
    for name in ("cyst/a.png", "normal/b.png", "unlabelled/c.png"):
        (tmp_path / "scans" / name).parent.mkdir(parents=True)
        (tmp_path / "scans" / name).touch()
    (tmp_path / "p.csv").write_text("image,finding\ncyst/a.png,cyst\nb.png,cyst\nc.png,cyst\n")
    metrics = fewscan.evaluate(tmp_path / "p.csv", labels=tmp_path / "scans")
    assert metrics["confusion"]["finding"]["counts"] == [[1, 0], [1, 0]]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"order": None}, "--order none,mild,severe"),
        ({"order": ["none", "mild"]}, "--order lacks severe"),
        ({"target": "stage"}, "called 'stage'. Its columns are 'grade'"),
        (
            {"labels": LABELS.replace("grade", "stage")},
            "no column 'grade'. Its other columns are 'stage'",
        ),
        ({"labels": LABELS + "a.png,mild\n"}, "line 9: a.png is 'mild' for grade here, but 'None'"),
        ({"labels": "image,grade\nx,mild\n"}, "no label here is for a scan"),
        ({"labels": "image,grade\na,0\nb,1\n"}, "Use the same names"),
        (
            {"predictions": PREDICTIONS.replace("0.8,0.1", "high,0.1")},
            "line 2: 'high' under grade_p_None",
        ),
        (
            {"predictions": PREDICTIONS.replace("b.png", "a.png")},
            "line 3: its scan is unnamed or repeated",
        ),
        ({"predictions": "image,grade\na,None\nb,\nc,mild\n"}, "no grade for b"),
        ({"predictions": "image,grade,grade_p_1\na,None,0.1\n"}, "Use the same names"),
        ({"predictions": "image,grade,grade_p_mild\na,None,-2\n"}, "no probability"),
        ({"labels": "image,grade\ntrain/a,mild\ntest/a,\n"}, "could be train/a or test/a"),
        ({"tolerance": 2}, "--tolerance does not apply"),
    ],
)
def test_bad_input_is_named(changes, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        evaluate(tmp_path, **{"order": ORDER} | changes)


def test_the_command_writes_a_report_in_which_names_stay_text(tmp_path):
    names = {"mild": "=<script>$x^$", "severe": "重度"}
    predictions, labels = PREDICTIONS, LABELS
    for plain, odd in names.items():
        predictions, labels = predictions.replace(plain, odd), labels.replace(plain, odd)
    evaluate(tmp_path, predictions, labels, order=["None", *names.values()])
    order = ",".join(["None", *names.values()])
    done = run(
        "evaluate",
        tmp_path,
        "--labels",
        tmp_path / "labels.csv",
        "--order",
        order,
        "-o",
        tmp_path / "out",
    )
    assert (done.returncode, "Warning" in done.stderr) == (0, False)
    page = (tmp_path / "out" / "report.html").read_text(encoding="utf-8")
    assert "grade: Quadratic kappa 0.444" in page
    assert "<script>" not in page
    assert page.count("data:image/svg") == 2 * 3  # each figure is shown, and is a download
    assert ",'=<script>" in (tmp_path / "out" / "cases.csv").read_text(encoding="utf-8")


@pytest.mark.skipif(not SHARED.exists(), reason="needs the sample data")
def test_idrids_original_table_works_as_it_is(tmp_path):
    with (SHARED / "idrid-grading" / "cases.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    lines = [f"{row['image']},{row['retinopathy']},2" for row in rows]
    (tmp_path / "p.csv").write_text(
        "\n".join(["image,Retinopathy grade,Risk of macular edema", *lines])
    )
    (table,) = (SHARED / "idrid-grading" / "original-tables").glob("*[Tt]rain*")
    metrics = fewscan.evaluate(tmp_path / "p.csv", labels=table)
    counts = metrics["confusion"]["Retinopathy grade"]["counts"]
    assert counts == np.diag([134, 20, 136, 74, 49]).tolist()
    assert values(metrics["scores"])[None, None, "joint_accuracy"] == pytest.approx(195 / 413)


def test_only_classes_with_a_probability_have_an_auc_and_remarks_are_no_targets(tmp_path):
    predictions = "image,y,y_p_no_tear,z,seconds\n"
    predictions += "a,no tear,0.9,True,3\nb,part,0.2,False,4\nc,full,0.1,True,5\n"
    metrics = evaluate(tmp_path, predictions, "image,y,z\na,No tear,1\nb,part,0\nc,full,1\n")
    found = values(metrics["scores"])
    assert {key: value for key, value in found.items() if key[2] == "auc"} == {
        ("y", "No tear", "auc"): 1
    }
    assert found["z", None, "accuracy"] == 1
    assert "nothing for the column seconds" in metrics["basis"]


def test_classes_counted_from_zero_against_labels_from_one_are_refused(tmp_path):
    with pytest.raises(InputError, match="Use the same names"):
        evaluate(tmp_path, "image,y\na,0\nb,1\n", "image,y\na,1\nb,2\n")
