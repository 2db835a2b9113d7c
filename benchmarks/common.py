"""What the benchmarks share: few-label copies of the public data, and timed commands."""

import csv
import json
import os
import platform
import subprocess
import sys
import time
from dataclasses import dataclass

FOLDERS = {"acdc": ("images", "labels"), "hippocampus": ("imagesTr", "labelsTr")}


@dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float
    """Peak resident memory."""


def timed(*command):
    """Run a Python command line to its end."""
    began = time.perf_counter()
    process = subprocess.Popen([sys.executable, *map(str, command)])
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Failed: {' '.join(map(str, command))}")
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return Cost(time.perf_counter() - began, usage.ru_maxrss * bytes_a_unit / 1e9)


def run_fewscan(*arguments):
    return timed("-m", "fewscan", *arguments)


def link_files(source, names, target):
    target.mkdir(parents=True, exist_ok=True)
    for name in names:
        (target / f"{name}.nii.gz").symlink_to((source / f"{name}.nii.gz").resolve())
    return target


def train_and_score(data, patients, split, work, options):
    """Train with only the masks of the first `patients` patients, then score one split.

    Returns the training command's cost, and metrics.json's Dice entries.
    """
    scans, masks = (data / folder for folder in FOLDERS[data.name])
    with (data / "cases.csv").open() as file:
        rows = list(csv.DictReader(file))
    known = [r["case"] for r in rows if r["labelled_at"] and int(r["labelled_at"]) <= patients]
    scored = [row["case"] for row in rows if row["split"] == split]
    labels, new = link_files(masks, known, work / "masks"), link_files(scans, scored, work / "new")
    truth, cases = link_files(masks, scored, work / "truth"), ("--cases", data / "cases.csv")
    model, results, scores = work / "model", work / "results", work / "scores"
    cost = run_fewscan("train", "segment", scans, "--labels", labels, *cases, "-o", model, *options)
    run_fewscan("predict", model, new, "-o", results)
    run_fewscan("evaluate", results, "--labels", truth, *cases, "-o", scores)
    entries = json.loads((scores / "metrics.json").read_text())["scores"]
    return cost, [entry for entry in entries if entry["metric"] == "dice"]


def dice_text(entry):
    return f"{100 * entry['value']:.1f} ({100 * entry['low']:.1f} to {100 * entry['high']:.1f})"


def machine():
    import torch

    from fewscan.training.hardware import choose_hardware

    name = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
    return f"{name}, {choose_hardware('cpu', None)}, PyTorch {torch.__version__}"
