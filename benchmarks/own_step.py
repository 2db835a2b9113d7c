"""Time steps of fewscan's own training loop, drawing and augmenting included.

    python benchmarks/own_step.py SCANS MASKS METHOD PRECISION

For `mcnet+` it prints the seconds of a step as published. For `auto` it prints the percentage of a
step that goes into drawing and augmenting the batch.
"""

import statistics
import sys
import tempfile
import time
from collections import defaultdict

import fewscan
from fewscan.methods.segmentation import SegmentationMethod
from fewscan.tasks.crops import CropSampler
from fewscan.training.stepper import Stepper

scans, masks, method, precision = sys.argv[1:]
seconds, steps = defaultdict(list), 60 if method == "auto" else 4


def clock(owner, name):
    original = getattr(owner, name)

    def timed(*arguments):
        began = time.perf_counter()
        result = original(*arguments)
        seconds[owner].append(time.perf_counter() - began)
        if len(seconds[Stepper]) == steps:
            raise KeyboardInterrupt
        return result

    setattr(owner, name, timed)


for part in ((CropSampler, "__call__"), (SegmentationMethod, "crops"), (Stepper, "__call__")):
    clock(*part)
options = {"method": method, "effort": None if method == "auto" else "paper", "device": "cpu"}
with tempfile.TemporaryDirectory() as work:
    try:
        settings = {"precision": precision}
        fewscan.train("segment", scans, labels=masks, output=work, settings=settings, **options)
    except KeyboardInterrupt:
        drawing, augmenting, stepping = (
            statistics.median(seconds[each][1:])
            for each in (CropSampler, SegmentationMethod, Stepper)
        )
whole = drawing + stepping
print(100 * (drawing + augmenting) / whole if method == "auto" else whole)
