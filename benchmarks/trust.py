"""Whether confidences, probabilities and ranges of grades can be trusted, on the test splits.

    python benchmarks/trust.py DATA [--only acdc knee] [--effort quick]

Exits with 1 on a miss.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
from common import rows_of, train_and_grade, train_and_score
from scipy.stats import spearmanr


def acdc(data, work, options):
    """With 3 labelled patients."""
    train_and_score(data / "acdc", 3, "test", work, options)
    dice = defaultdict(list)
    for row in rows_of(work / "scores" / "cases.csv"):
        dice[row["image"]].append(float(row["dice"]))
    review = rows_of(work / "results" / "review.csv")
    pairs = [(float(row["confidence"]), np.mean(dice[row["image"]])) for row in review]
    yield "Rank correlation of confidence with Dice", spearmanr(pairs).statistic, 0.6, 1


def knee(data, work, options):
    scores = train_and_grade(data, "knee-all", work, options)[1]
    yield "Expected calibration error", scores["ece"]["value"], 0, 0.06
    yield "Truth within the 90% range", scores["range_coverage"]["value"], 0.87, 0.94


CHECKS = {"acdc": acdc, "knee": knee}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--effort", default="quick")
    arguments = parser.parse_args()

    met, options = [], ["--effort", arguments.effort, "--device", "cpu"]
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as work:
            for what, value, least, most in CHECKS[name](arguments.data, Path(work), options):
                met.append(least <= value <= most)
                print(f"| {name} | {what} | {value:.3f} | {least} to {most} |", flush=True)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
