"""Print the seconds and further GB that a mask of a 240³ volume with 14 classes takes.

    python benchmarks/tiles.py fewscan|monai|monai-bfloat16

All use one 3D network. Tiles are 96³ and overlap by a quarter. It needs Linux, for the memory.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import torch
from monai.inferers import sliding_window_inference

from fewscan.planning.segmentation_settings import Inference, Network, Preprocessing
from fewscan.tasks.segment.model import Description
from fewscan.tasks.segment.trainable import build
from fewscan.training.hardware import choose_hardware

SHAPE, CLASSES = (240, 240, 240), 14
intake = {"channels": 1, "colour": False, "unit": "mm", "slice_axis": 0, "normalisation": "ct"}
intake |= {"array_order": (0, 1, 2), "array_flipped": (False,) * 3}
description = Description(
    classes=tuple(range(CLASSES)),
    preprocessing=Preprocessing(**intake, layout="3d", spacing=(1, 1, 1)),
    network=Network(architecture="light-unet", widths=(16, 32, 64, 96)),
    inference=Inference(tile=(96,) * 3, stride=(72,) * 3),
)
which, model = sys.argv[1], build(description, choose_hardware("cpu", None))
image = np.random.default_rng(0).random((1, *SHAPE), np.float32)


def peak():
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e9


at_rest, began = peak(), time.perf_counter()
if which == "fewscan":
    model.classes_of(image, SHAPE)
else:
    in_bfloat16 = torch.autocast("cpu", enabled=which == "monai-bfloat16")
    with model.hardware.in_use(), torch.inference_mode(), in_bfloat16:
        batch = torch.from_numpy(image[None])
        sliding_window_inference(batch, 96, 1, model.network, 0.25, "gaussian").max(dim=1)
print(time.perf_counter() - began, peak() - at_rest)
