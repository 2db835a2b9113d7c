"""Each detector's mean recall of microaneurysms with the same minutes, and its time to predict.

    python benchmarks/detection.py DATA [--minutes N] [--methods auto asn ...] [options of train]

Exits with 1 if the default method predicts too slowly, or in too much memory.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from common import interval_text, machine, timed, train_and_detect

from fewscan.methods import DETECTION

PREDICTION_SECONDS, PREDICTION_GIGABYTES = 1.5, 1.5
TIMING = """
import sys, time, fewscan
model, seconds = fewscan.load(sys.argv[1], device="cpu"), []
for path in sys.argv[2:]:
    began = time.perf_counter()
    model.predict(path)
    seconds.append(time.perf_counter() - began)
print(sorted(seconds)[len(seconds) // 2])
"""


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--methods", nargs="+", choices=DETECTION, default=["auto"])
    arguments, options = parser.parse_known_args()

    hardware, met = machine(), []
    allowed = PREDICTION_SECONDS * (1 if "bfloat16" in hardware else 2)
    print(f"{hardware}.\n\n| Method | Mean recall | At 1, 5, 10, 15, 20 | Training | Predicting |")
    print("|---|---|---|---|---|", flush=True)
    for method in arguments.methods:
        with tempfile.TemporaryDirectory() as folder:
            work, own = Path(folder), [f"--method={method}", "--device=cpu", *options]
            cost, (mean, *recalls) = train_and_detect(arguments.data, "all", work, own)
            predicting = timed("-c", TIMING, work / "model", *sorted((work / "test").iterdir())[:3])
        if method == "auto":
            met += [predicting.printed <= allowed, predicting.gigabytes <= PREDICTION_GIGABYTES]
        each = ", ".join(f"{entry['value']:.2f}" for entry in recalls)
        print(
            f"| `{method}` | {interval_text(mean)} | {each} "
            f"| {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB "
            f"| {predicting.printed:.2f} s, {predicting.gigabytes:.1f} GB |",
            flush=True,
        )
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
