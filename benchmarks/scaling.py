"""Time and memory of training with 200 unlabelled phantoms, and with ten times as many.

python benchmarks/scaling.py
"""

import tempfile
from functools import partial
from pathlib import Path

from common import run_fewscan

from fewscan.tasks.segment.phantoms import rings, write_phantoms

print("| Unlabelled scans | Seconds | GB |\n|---|---|---|")
for count in (200, 2000):
    with tempfile.TemporaryDirectory() as work:
        data, make = Path(work), partial(rings, shape=(160, 160, 8))
        write_phantoms(data, labelled=4, unlabelled=count, test=0, make=make)
        options = ["--labels", data / "masks", "--weights", "none", "--set", "steps=300"]
        cost = run_fewscan("train", "segment", data / "scans", "-o", data / "model", *options)
    print(f"| {count} | {cost.seconds:.0f} | {cost.gigabytes:.2f} |", flush=True)
