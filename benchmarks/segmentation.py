"""Accuracy, time and memory of `fewscan train segment` with default settings, against the targets.

    python benchmarks/segmentation.py DATA [--only acdc-7-quick ...] [--split val] [--seed N]

DATA holds acdc/ and hippocampus/, as docs/benchmarks.md describes. Exits with 1 on a miss.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import dice_text, machine, train_and_score

TARGETS = {
    # name: (least Dice, how many times faster than MC-Net+)
    "acdc-7-quick": (0.885, 2000),
    "acdc-7-standard": (0.900, 400),
    "acdc-3-standard": (0.890, 400),
    "hippocampus-4-standard": (0.865, 400),
}
MOST_GIGABYTES = 3
HELP_SECONDS = 0.3
MCNET_STEPS = 30_000


def output_of(*command):
    return subprocess.run([sys.executable, *command], capture_output=True, check=True).stdout


def help_seconds():
    began = time.perf_counter()
    output_of("-m", "fewscan", "--help")
    return time.perf_counter() - began


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TARGETS, default=list(TARGETS))
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--seed", default="0")
    arguments = parser.parse_args()

    hardware = machine()
    allowance = 1 if "bfloat16" in hardware else 2
    step = float(output_of(Path(__file__).with_name("mcnet_step.py")))
    helping = sorted(help_seconds() for _ in range(5))[2]
    met = [helping <= HELP_SECONDS]
    print(f"{hardware}. `fewscan --help`: {helping:.2f} s.")
    print(f"MC-Net+: {step:.1f} s a step, {step * MCNET_STEPS / 3600:.0f} hours in all.\n")
    print("| Run | Dice (95% interval) | Target | By class | Seconds | Allowed | GB | Met |")
    print("|---|---|---|---|---|---|---|---|", flush=True)
    for name in arguments.only:
        (data, patients, effort), (least, faster) = name.split("-"), TARGETS[name]
        options = ["--effort", effort, "--seed", arguments.seed, "--device", "cpu"]
        with tempfile.TemporaryDirectory() as work:
            cost, (mean, *classes) = train_and_score(
                arguments.data / data, int(patients), arguments.split, Path(work), options
            )
        allowed = allowance * step * MCNET_STEPS / faster
        in_budget = cost.seconds <= allowed and cost.gigabytes <= MOST_GIGABYTES
        met.append(in_budget and mean["value"] >= least)
        by_class = ", ".join(f"{100 * entry['value']:.1f}" for entry in classes)
        print(
            f"| {name} | {dice_text(mean)} | {100 * least:.1f} | {by_class} | {cost.seconds:.0f} "
            f"| {allowed:.0f} | {cost.gigabytes:.1f} | {'yes' if met[-1] else 'NO'} |",
            flush=True,
        )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
