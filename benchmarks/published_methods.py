"""The published methods on ACDC with 7 labelled patients, beside their network on labels alone.

python benchmarks/published_methods.py DATA [--steps N] [--seeds N] [--device D] [--jobs N]
"""

import argparse
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from common import train_and_score

LABELS_ONLY = ["--method=mcnet+", "--set=use_unlabelled=false", "--set=decoders=1"]
RUNS = {
    "mcnet+": ["--method=mcnet+"],
    "labels-only": LABELS_ONLY,
    # As many labelled crops a step as the other methods get from the planner's batch of ten.
    "labels-only-half-batch": [*LABELS_ONLY, "--set=batch=5"],
    "mean-teacher": ["--method=mean-teacher"],
    "unimatch": ["--method=unimatch"],
    "bcp": ["--method=bcp"],
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=RUNS, default=list(RUNS))
    parser.add_argument("--steps", type=int, default=2000)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--split", choices=["val", "test"], default="test")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time, to fill a GPU")
    arguments = parser.parse_args()

    def dice(name, seed):
        options = [
            f"--set=steps={arguments.steps}",
            f"--seed={seed}",
            f"--device={arguments.device}",
        ]
        with tempfile.TemporaryDirectory() as work:
            data = arguments.data / "acdc"
            _, scores = train_and_score(data, 7, arguments.split, Path(work), RUNS[name] + options)
        return 100 * scores[0]["value"]

    print(f"| {arguments.steps} steps | Dice | Each seed |\n|---|---|---|", flush=True)
    with ThreadPoolExecutor(arguments.jobs) as pool:
        seeds = range(arguments.seeds)
        runs = {name: [pool.submit(dice, name, seed) for seed in seeds] for name in arguments.only}
        for name, futures in runs.items():
            each = [future.result() for future in futures]
            listed = ", ".join(f"{value:.1f}" for value in each)
            print(f"| {name} | {statistics.mean(each):.1f} | {listed} |", flush=True)


if __name__ == "__main__":
    main()
