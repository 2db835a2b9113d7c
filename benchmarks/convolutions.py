"""The default encoder's forward and backward pass in float32, by PyTorch and by Winograd.

python benchmarks/convolutions.py
"""

from contextlib import nullcontext
from functools import partial

import torch
from common import machine, median_seconds

from fewscan.networks.pretrained import TimmEncoder
from fewscan.planning.settings import DEFAULT_ENCODER
from fewscan.training.hardware import keep_freed_memory
from fewscan.training.winograd import Winograd


def learn(images, arithmetic):
    with arithmetic():
        maps = encoder(images)[-1]
    maps.square().mean().backward()


keep_freed_memory()
encoder = TimmEncoder(DEFAULT_ENCODER, 1, 16, None).to(memory_format=torch.channels_last)
print(machine())
for batch, side in ((10, 112), (16, 192), (8, 320)):
    images = torch.rand(batch, 1, side, side)
    plain, own = (median_seconds(partial(learn, images, how), 9) for how in (nullcontext, Winograd))
    print(f"| {batch} of {side}² | {plain:.2f} s | {own:.2f} s | {plain / own:.1f}x |")
