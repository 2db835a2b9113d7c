"""Scores, time and memory of `fewscan train grade` with default settings, against the targets.

    python benchmarks/grading.py DATA [--only knee-fifth ...] [--seed N]

DATA holds knee-xray/, idrid-grading/ and lidc-nodules/, as docs/benchmarks.md describes. Exits
with 1 on a miss.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import interval_text, machine, train_and_grade

TARGETS = {
    "knee-all": {"qwk": 0.78},
    "knee-fifth": {"qwk": 0.66},
    "idrid-all": {"qwk": 0.72, "joint_accuracy": 0.60},
    "idrid-fifth": {"qwk": 0.66},
    "lidc-all": {"malignant_auc": 0.94},
    "lidc-fifth": {"malignant_auc": 0.92},
}
MOST_SECONDS, MOST_GIGABYTES = 900, 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--seed", default="0")
    arguments = parser.parse_args()

    hardware, met = machine(), []
    allowed = MOST_SECONDS * (1 if "bfloat16" in hardware else 2)
    print(f"{hardware}. Allowed: {allowed} s and {MOST_GIGABYTES} GB.\n")
    print("| Run | Metric | Score (95% interval) | Target | Seconds | GB | Met |")
    print("|---|---|---|---|---|---|---|", flush=True)
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as work:
            options = ["--seed", arguments.seed, "--device", "cpu"]
            cost, scores = train_and_grade(arguments.data, name, Path(work), options)
        in_budget = cost.seconds <= allowed and cost.gigabytes <= MOST_GIGABYTES
        for metric, least in TARGETS[name].items():
            met.append(in_budget and scores[metric]["value"] >= least)
            print(
                f"| {name} | {metric} | {interval_text(scores[metric])} | {least:.2f} "
                f"| {cost.seconds:.0f} | {cost.gigabytes:.1f} | {'yes' if met[-1] else 'NO'} |",
                flush=True,
            )
        others = ("accuracy", "ece", "range_coverage", "range_width")
        print(f"| {name} | " + ", ".join(f"{m} {scores[m]['value']:.3f}" for m in others) + " |")
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
