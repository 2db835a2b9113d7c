"""Seconds that a model takes to predict, through each interface, for one scan and for a folder.

    python benchmarks/interfaces.py MODEL SCANS

Commands start cold. Python has the model loaded, and gives the time for each scan of the folder.
"""

import shutil
import sys
import tempfile
from pathlib import Path

from common import median_seconds, run_fewscan

import fewscan

model, scans = map(Path, sys.argv[1:])
files = sorted(scans.iterdir())
with tempfile.TemporaryDirectory() as name:
    work = Path(name)
    folder = shutil.copytree(model, work / "model", ignore=shutil.ignore_patterns("*.onnx"))
    exporting = run_fewscan("export", folder, "-o", work / "model.onnx").seconds

    def row(engine, source):
        options = "--device=cpu", "--overwrite", "-o", work / "results"
        cold = [run_fewscan("predict", source, each, *options) for each in (files[0], scans)]
        loaded = fewscan.load(source, device="cpu")
        warm = median_seconds(lambda: fewscan.predict(loaded, scans, output=work / engine), 1)
        cells = (f"{cost.seconds:.1f} s" for cost in cold)
        each = f"{warm / len(files):.3f} s | {cold[1].gigabytes:.1f} GB"
        return f"| {loaded.task}, {len(files)} scans | {engine} | {' | '.join(cells)} | {each} |"

    print(row("PyTorch", folder), row("Export", work / "model.onnx"), sep="\n")
print(f"Exporting took {exporting:.0f} s.")
