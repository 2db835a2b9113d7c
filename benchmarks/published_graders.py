"""Each method for classes and grades with the same minutes, on the test split.

python benchmarks/published_graders.py DATA [--run knee-fifth] [--minutes 3] [--only mrsl ...]
"""

import argparse
import tempfile
from pathlib import Path

from common import interval_text, machine, train_and_grade

from fewscan.methods import CLASSIFICATION

VARIANTS = {name: ["--method", name] for name in CLASSIFICATION} | {
    "mrsl-noise": ["--method", "mrsl", "--set", "noise=0.15"]
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--run", default="knee-fifth", help="knee, idrid or lidc; all or fifth")
    parser.add_argument("--minutes", default="3")
    parser.add_argument("--only", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    arguments = parser.parse_args()

    lead = "malignant_auc" if arguments.run.startswith("lidc") else "qwk"
    print(f"{machine()}. {arguments.run}, {arguments.minutes} minutes each.\n")
    print(f"| Method | {lead} (95% interval) | Accuracy | Steps | Seconds |")
    print("|---|---|---|---|---|", flush=True)
    for name in arguments.only:
        options = [*VARIANTS[name], "--minutes", arguments.minutes, "--device", "cpu"]
        with tempfile.TemporaryDirectory() as work:
            cost, scores = train_and_grade(arguments.data, arguments.run, Path(work), options)
        print(
            f"| `{name}` | {interval_text(scores[lead])} | {scores['accuracy']['value']:.3f} "
            f"| {scores['steps']} | {cost.seconds:.0f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
