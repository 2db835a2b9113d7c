"""ACDC with 7 labelled patients on a CUDA GPU. The aim is Dice 90 within 60 seconds on an H100.

python benchmarks/gpu.py DATA
"""

import sys
import tempfile
from pathlib import Path

import torch
from common import dice_text, train_and_score

with tempfile.TemporaryDirectory() as work:
    options = ["--device", "cuda", "--minutes", 0.9]
    cost, (mean, *_) = train_and_score(Path(sys.argv[1], "acdc"), 7, "test", Path(work), options)
print(f"{torch.cuda.get_device_name()}: Dice {dice_text(mean)} in {cost.seconds:.0f} s")
sys.exit(mean["value"] < 0.9 or cost.seconds > 60)
