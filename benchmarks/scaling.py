"""Time and memory of a short training beside unlabelled phantoms, and beside ten times as many.

python benchmarks/scaling.py
"""

import tempfile
from functools import partial
from pathlib import Path

from common import run_fewscan

from fewscan.tasks.classify import phantoms as spots
from fewscan.tasks.detect import phantoms as specks
from fewscan.tasks.segment import phantoms as rings

TASKS = {
    "segment": (
        partial(rings.write_phantoms, labelled=4, make=partial(rings.rings, shape=(160, 160, 8))),
        200,
        "masks",
        [],
    ),
    "classify": (
        partial(spots.write_phantoms, labelled=60),
        2000,
        "labels.csv",
        ["--target=finding"],
    ),
    "detect": (partial(specks.write_phantoms, labelled=4), 200, "points.csv", []),
}

print("| Task | Unlabelled scans | Seconds | GB |\n|---|---|---|---|")
for task, (write, usual, labels, options) in TASKS.items():
    for count in (usual, 10 * usual):
        with tempfile.TemporaryDirectory() as work:
            data, brief = Path(work), ["--weights", "none", "--set", "steps=100"]
            write(data, unlabelled=count, test=0)
            inputs = data / "scans", "--labels", data / labels
            cost = run_fewscan("train", task, *inputs, "-o", data / "model", *brief, *options)
        print(f"| {task} | {count} | {cost.seconds:.0f} | {cost.gigabytes:.2f} |", flush=True)
