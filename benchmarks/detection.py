"""Mean recall, time and memory of `fewscan train detect`, against the targets.

    python benchmarks/detection.py DATA [--only all fifth] [--methods auto asn ...] [--minutes N]

DATA holds idrid-microaneurysms/, as docs/benchmarks.md describes. With default settings it exits
with 1 on a miss.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from common import interval_text, machine, rows_of, run_fewscan

from fewscan.io.outputs import write_csv
from fewscan.methods import DETECTION

TARGETS = {"all": 0.58, "fifth": 0.50}
MOST_SECONDS, PREDICTION_SECONDS, PREDICTION_GIGABYTES, HIT_RADIUS = 900, 1.5, 1.5, 16
TIMING = """
import resource, sys, time, fewscan
model, seconds = fewscan.load(sys.argv[1], device="cpu"), []
for path in sys.argv[2:]:
    began = time.perf_counter()
    model.predict(path)
    seconds.append(time.perf_counter() - began)
print(sorted(seconds)[len(seconds) // 2], resource.getrusage(0).ru_maxrss * 1024 / 1e9)
"""


def train_and_score(data, budget, work, options):
    rows, points = rows_of(data / "cases.csv"), rows_of(data / "points.csv")
    for row in rows:
        (work / row["split"]).mkdir(exist_ok=True)
        (work / row["split"] / row["image"]).symlink_to((data / "images" / row["image"]).resolve())
    known = {
        r["image"]
        for r in rows
        if r["split"] == "train" and (budget == "all" or r["in_fifth"] == "1")
    }
    write_csv(work / "points.csv", list(points[0]), [p for p in points if p["image"] in known])
    model, results, scores = work / "model", work / "results", work / "scores"
    cost = run_fewscan(
        "train", "detect", work / "train", "--labels", work / "points.csv", "-o", model, *options
    )
    run_fewscan("predict", model, work / "test", "-o", results)
    run_fewscan(
        "evaluate",
        results,
        "--labels",
        data / "points.csv",
        "--hit-radius",
        HIT_RADIUS,
        "-o",
        scores,
    )
    timing = [sys.executable, "-c", TIMING, model, *sorted((work / "test").iterdir())[:3]]
    prediction = map(float, subprocess.run(timing, capture_output=True, check=True).stdout.split())
    return cost, json.loads((scores / "metrics.json").read_text())["scores"][:6], *prediction


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--methods", nargs="+", choices=DETECTION, default=["auto"])
    parser.add_argument("--minutes")
    arguments = parser.parse_args()

    hardware, met = machine(), []
    allowance = 1 if "bfloat16" in hardware else 2
    print(f"{hardware}.\n")
    print(
        "| Labels | Method | Mean recall | Target | At 1, 5, 10, 15, 20 | Training | Predicting |"
    )
    print("|---|---|---|---|---|---|---|", flush=True)
    for budget in arguments.only:
        for method in arguments.methods:
            options = ["--method", method, "--device", "cpu"]
            options += ["--minutes", arguments.minutes] if arguments.minutes else []
            with tempfile.TemporaryDirectory() as work:
                cost, (mean, *recalls), seconds, gigabytes = train_and_score(
                    arguments.data / "idrid-microaneurysms", budget, Path(work), options
                )
            if method == "auto" and not arguments.minutes:
                met += [mean["value"] >= TARGETS[budget], cost.seconds <= allowance * MOST_SECONDS]
                met += [
                    seconds <= allowance * PREDICTION_SECONDS,
                    gigabytes <= PREDICTION_GIGABYTES,
                ]
            each = ", ".join(f"{entry['value']:.2f}" for entry in recalls)
            print(
                f"| {budget} | `{method}` | {interval_text(mean)} | {TARGETS[budget]:.2f} | {each} "
                f"| {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB "
                f"| {seconds:.2f} s, {gigabytes:.1f} GB |",
                flush=True,
            )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
