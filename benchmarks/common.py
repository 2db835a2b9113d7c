"""What the benchmarks share: few-label copies of the public data, and timed commands."""

import csv
import json
import os
import platform
import statistics
import subprocess
import sys
import time
import timeit
from dataclasses import asdict, dataclass

import numpy as np

from fewscan.io.outputs import write_csv
from fewscan.metrics.intervals import auc_by_patient

FOLDERS = {"acdc": ("images", "labels"), "hippocampus": ("imagesTr", "labelsTr")}
GRADED = {
    "knee": ("knee-xray", ["grade"]),
    "idrid": ("idrid-grading", ["retinopathy", "oedema"]),
    "lidc": ("lidc-nodules", ["malignancy"]),
}
HIT_RADIUS = 16


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    """Peak resident memory."""
    output: str

    @property
    def printed(self):
        """The number that the command printed last."""
        return float(self.output.split()[-1])


def timed(*command):
    """Run a Python command line to its end."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)], stdout=subprocess.PIPE)
    output = process.stdout.read().decode()
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - began, usage.ru_maxrss * bytes_a_unit / 1e9, output)


def median_seconds(work, repeats=5):
    return statistics.median(timeit.repeat(work, number=1, repeat=repeats))


def run_fewscan(*arguments):
    return timed("-m", "fewscan", *arguments)


def rows_of(table):
    with table.open() as file:
        return list(csv.DictReader(file))


def link_files(source, names, target):
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        (target / f"{name}.nii.gz").symlink_to((source / f"{name}.nii.gz").resolve())
    return target


def few_labels(data, patients, split, work):
    """Folders of the first `patients` patients' masks, and of one split's scans and masks."""
    scans, masks = (data / folder for folder in FOLDERS[data.name])
    rows = rows_of(data / "cases.csv")
    known = [r["case"] for r in rows if r["labelled_at"] and int(r["labelled_at"]) <= patients]
    if patients == 1:
        known = [row["case"] for row in rows if row["patient"] == "patient099"]
    scored = [row["case"] for row in rows if row["split"] == split]
    labels, new = link_files(masks, known, work / "masks"), link_files(scans, scored, work / "new")
    return labels, new, link_files(masks, scored, work / "truth")


def train_and_score(data, patients, split, work, options):
    """Returns the training command's cost, and metrics.json's Dice entries."""
    labels, new, truth = few_labels(data, patients, split, work)
    scans, cases = data / FOLDERS[data.name][0], ("--cases", data / "cases.csv")
    model, results, scores = work / "model", work / "results", work / "scores"
    cost = run_fewscan("train", "segment", scans, "--labels", labels, *cases, "-o", model, *options)
    run_fewscan("predict", model, new, "-o", results)
    run_fewscan("evaluate", results, "--labels", truth, *cases, "-o", scores)
    entries = json.loads((scores / "metrics.json").read_text())["scores"]
    return cost, [entry for entry in entries if entry["metric"] == "dice"]


def train_and_grade(data, run, work, options):
    """Train a `run` such as knee-fifth, then predict and score the test split.

    "all" has the validation split's labels too. "fifth" has those of the rows with in_fifth = 1,
    and the other training scans unlabelled. Returns the training command's cost, and the first
    target's and the joint scores by metric.
    """
    name, budget = run.split("-")
    folder, targets = data / GRADED[name][0], GRADED[name][1]
    rows, labels = rows_of(folder / "cases.csv"), []
    tested = [row for row in rows if row["split"] == "test"]
    for row in rows:
        is_test = row["split"] == "test"
        link = work / ("new" if is_test else "scans") / row["image"]
        if is_test or budget == "all" or row["split"] == "train":
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to((folder / row["image"]).resolve())
            if not is_test:
                is_known = budget == "all" or row["in_fifth"] == "1"
                labels.append(row | dict.fromkeys([] if is_known else targets, ""))
    # The user's own test scans are checked for copies in training; here that is done beforehand.
    held_out = {(folder / row["image"]).read_bytes() for row in tested}
    for row in [row for row in labels if (folder / row["image"]).read_bytes() in held_out]:
        labels.remove(row)
        (work / "scans" / row["image"]).unlink()
    columns = ["image", *(["patient"] if "patient" in rows[0] else []), *targets]
    write_csv(work / "labels.csv", columns, labels)
    write_csv(work / "truth.csv", columns, tested)

    model, results, wanted = work / "model", work / "results", [f"--target={t}" for t in targets]
    cost = run_fewscan(
        "train",
        "grade",
        work / "scans",
        "--labels",
        work / "labels.csv",
        *wanted,
        "-o",
        model,
        *options,
    )
    run_fewscan("predict", model, work / "new", "-o", results)
    run_fewscan("evaluate", results, "--labels", work / "truth.csv", "-o", work / "scores")
    entries = json.loads((work / "scores" / "metrics.json").read_text())["scores"]
    scores = {
        e["metric"]: e for e in entries if not e["class"] and e["target"] in (targets[0], None)
    }
    scores["steps"] = json.loads((model / "plan.json").read_text())["settings"]["schedule.steps"][
        "value"
    ]
    if name == "lidc":
        scores["malignant_auc"] = asdict(auc_by_patient(*malignancy(work)))
    return cost, scores


def malignancy(work):
    """Ratings 4 and 5 against 1 and 2, by P(4) + P(5), as OR-DGN's authors score it.

    Returns each nodule's chance, whether it is malignant, and its patient.
    """
    predictions = rows_of(work / "results" / "predictions.csv")
    chances = {r["image"]: sum(float(r[f"malignancy_p_{k}"]) for k in "45") for r in predictions}
    kept = [row for row in rows_of(work / "truth.csv") if row["malignancy"] != "3"]
    columns = [(chances[r["image"]], r["malignancy"] in "45", r["patient"]) for r in kept]
    return map(np.array, zip(*columns, strict=True))


def train_and_detect(data, budget, work, options):
    """Returns the training command's cost, and the mean recall followed by that at each rate."""
    data = data / "idrid-microaneurysms"
    rows, points = rows_of(data / "cases.csv"), rows_of(data / "points.csv")
    for row in rows:
        (work / row["split"]).mkdir(exist_ok=True)
        (work / row["split"] / row["image"]).symlink_to((data / "images" / row["image"]).resolve())
    trained = [row for row in rows if row["split"] == "train"]
    known = {row["image"] for row in trained if budget == "all" or row["in_fifth"] == "1"}
    write_csv(work / "points.csv", list(points[0]), [p for p in points if p["image"] in known])
    model, results, scores = work / "model", work / "results", work / "scores"
    cost = run_fewscan(
        "train", "detect", work / "train", "--labels", work / "points.csv", "-o", model, *options
    )
    run_fewscan("predict", model, work / "test", "-o", results)
    truth = "--labels", data / "points.csv", "--hit-radius", HIT_RADIUS
    run_fewscan("evaluate", results, *truth, "-o", scores)
    return cost, json.loads((scores / "metrics.json").read_text())["scores"][:6]


def interval_text(entry):
    spread = "" if entry["low"] is None else f" ({entry['low']:.3f} to {entry['high']:.3f})"
    return f"{entry['value']:.3f}{spread}"


def dice_text(entry):
    return f"{100 * entry['value']:.1f} ({100 * entry['low']:.1f} to {100 * entry['high']:.1f})"


def machine():
    import torch

    from fewscan.training.hardware import choose_hardware

    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {choose_hardware('cpu', None)}, PyTorch {torch.__version__}"
