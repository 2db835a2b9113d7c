"""A network with its optimiser and its running average."""

import math
from collections import defaultdict
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from fewscan.networks.base import batch_norms
from fewscan.planning.settings import Schedule
from fewscan.training.optimisers import make_optimisers


def learning_rate(schedule: Schedule, progress: float) -> float:
    """A linear warm-up, times the schedule's fall."""
    warm = min(1.0, 0.02 + progress / schedule.warmup) if schedule.warmup else 1.0
    cosine, power = (1 + math.cos(math.pi * progress)) / 2, (1 - progress) ** schedule.decay_power
    halved = 0.5 ** min(int(progress * (schedule.halvings + 1)), schedule.halvings)
    return float(schedule.rate * warm * (cosine if schedule.cosine else power) * halved)


class Learner:
    def __init__(self, network: nn.Module, schedule: Schedule, *, bfloat16: bool) -> None:
        self.network = network.train()
        self.average = deepcopy(network).eval().requires_grad_(False)
        self.schedule = schedule
        self._optimisers = make_optimisers(network, schedule, bfloat16)
        self._current, self._averaged = (
            [tensor for tensor in module.state_dict().values() if tensor.is_floating_point()]
            for module in (self.network, self.average)
        )

    def set_rate(self, progress: float) -> None:
        rate = learning_rate(self.schedule, progress)
        for group in (group for each in self._optimisers for group in each.param_groups):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate

    def freeze_norms(self) -> None:
        """A batch's own statistics damp rare, huge activations, such as those of empty air, and so
        hide errors that prediction then makes. Frozen ones let the network see and mend them."""
        for norm in batch_norms(self.network):
            norm.eval()

    def descend(self, loss: Tensor) -> None:
        self.network.zero_grad()
        loss.backward()
        for optimiser in self._optimisers:
            optimiser.step()

    def update_average(self, steps_done: int) -> None:
        """Batch-norm statistics are averaged too. Early on, the average forgets faster."""
        decay = min(self.schedule.averaging, steps_done / (steps_done + 10))
        get_ema_multi_avg_fn(decay)(self._averaged, self._current, None)

    def state(self) -> dict[str, Tensor]:
        parts = {"network": self.network.state_dict(), "average": self.average.state_dict()}
        parts |= {
            name: optimiser.state.get(weight, {}) for name, weight, optimiser in self._weights()
        }
        return {
            f"{part}/{name}": t for part, tensors in parts.items() for name, t in tensors.items()
        }

    def restore(self, state: dict[str, Tensor]) -> None:
        parts: dict[str, dict[str, Tensor]] = defaultdict(dict)
        for key, tensor in state.items():
            part, name = key.split("/")
            parts[part][name] = tensor
        self.network.load_state_dict(parts.pop("network"))
        self.average.load_state_dict(parts.pop("average"))
        for key, weight, optimiser in self._weights():
            # Fused optimisers walk through memory, so moments need their weight's own layout.
            optimiser.state[weight] = {
                name: torch.empty_like(weight).copy_(t) if t.ndim else t.to(weight.device)
                for name, t in parts[key].items()
            }

    def _weights(self) -> list[tuple[str, Tensor, torch.optim.Optimizer]]:
        names = {weight: name for name, weight in self.network.named_parameters()}
        return [
            (f"optimiser.{names[weight]}", weight, optimiser)
            for optimiser in self._optimisers
            for group in optimiser.param_groups
            for weight in group["params"]
        ]
