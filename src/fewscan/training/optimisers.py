"""From a schedule to its optimisers."""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn, optim

from fewscan.planning.settings import Schedule
from fewscan.training.muon import Muon

_NARROWEST_FOR_MUON = 8  # a layer this narrow is a further head, or works channel by channel
_ON_THE_HOST: dict[str, Any] = {
    "adam": partial(optim.Adam, fused=True),
    "adagrad": partial(optim.Adagrad, initial_accumulator_value=0.1),  # TensorFlow's start
    "rmsprop": optim.RMSprop,
    "adadelta": optim.Adadelta,
}
"""These keep their rate or their count of steps where a CUDA graph cannot change it."""


def is_replayable(schedule: Schedule) -> bool:
    return schedule.optimiser not in _ON_THE_HOST


def make_optimisers(
    network: nn.Module, schedule: Schedule, bfloat16: bool
) -> list[optim.Optimizer]:
    weights: list[Tensor] = [weight for weight in network.parameters() if weight.requires_grad]
    name, decay, on_cuda = schedule.optimiser, schedule.weight_decay, weights[0].is_cuda
    if name in _ON_THE_HOST:
        return [_ON_THE_HOST[name](weights, schedule.rate, weight_decay=decay)]
    # A replayed CUDA graph sees changes to a tensor, but not to a number.
    rate = torch.tensor(schedule.rate, device=weights[0].device) if on_cuda else schedule.rate
    if name in ("sgd", "nesterov"):
        ahead = name == "nesterov"
        return [optim.SGD(weights, rate, schedule.momentum, 0, decay, ahead, fused=True)]
    # The first layer and the head, which comes last, are not hidden layers.
    inner = [w for w in weights if w.ndim > 1][1:-1] if name == "muon" else []
    hidden = dict.fromkeys(w for w in inner if min(w.shape[:2]) > _NARROWEST_FOR_MUON)
    groups = [
        {"params": [w for w in weights if w.ndim > 1 and w not in hidden], "weight_decay": decay},
        {"params": [w for w in weights if w.ndim <= 1], "weight_decay": 0.0},
    ]
    adamw = optim.AdamW(groups, rate, betas=(0.9, 0.99), fused=True, capturable=on_cuda)
    dtype = torch.bfloat16 if bfloat16 else torch.float32
    return [adamw, Muon(list(hidden), rate, decay, dtype)] if hidden else [adamw]
