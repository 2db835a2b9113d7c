"""One optimisation step, run as it comes or replayed as a CUDA graph."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from fewscan import team
from fewscan.methods.base import Method, Stage, Step
from fewscan.training.hardware import Hardware
from fewscan.training.learner import Learner
from fewscan.training.optimisers import is_replayable

Batch = dict[str, Any]
"""NumPy arrays, or tensors that are on the device already."""

_STEPS_BEFORE_CAPTURE = 3  # in which the optimiser and cuDNN set themselves up


class _Hastened:
    """Runs a network's own calls in the fastest arithmetic; augmentation and losses stay plain."""

    def __init__(self, network: nn.Module, hardware: Hardware) -> None:
        self._network, self._hardware = network, hardware

    def __call__(self, *inputs: Tensor) -> Any:
        return self._hardware.for_learning()(self._network)(*inputs)

    def __getattr__(self, name: str) -> Any:
        return self._hardware.for_learning()(getattr(self._network, name))


class _Objective(nn.Module):
    """A method may call its network in any way, so all of that is one forward pass to DDP."""

    def __init__(self, network: nn.Module, method: Method, step: Step) -> None:
        super().__init__()
        self.network, self._method, self._step = network, method, step

    def forward(self, _: None) -> dict[str, Tensor]:
        return self._method.losses(self._step)


class Stepper:
    """Steps of one stage, whose batches all have the same shapes."""

    def __init__(self, learner: Learner, method: Method, stage: Stage, hardware: Hardware) -> None:
        self._learner, self._device = learner, hardware.device
        self._step = Step(
            network=_Hastened(learner.network, hardware),
            teacher=_Hastened(learner.average, hardware),
            batch={},
            stage=stage,
            progress=torch.zeros((), device=hardware.device),
        )
        self._objective: nn.Module = _Objective(learner.network, method, self._step)
        if is_shared := team.current().size > 1:
            self._objective = DistributedDataParallel(self._objective, find_unused_parameters=True)
        self._replayable = (
            hardware.device.type == "cuda"
            and not is_shared
            and method.stays_on_device
            and is_replayable(learner.schedule)
        )
        self._graph: torch.cuda.CUDAGraph | None = None
        self._losses: dict[str, Tensor] = {}
        self._done = 0

    def __call__(self, batch: Batch, progress: float) -> dict[str, Tensor]:
        """Learn from `batch`. The losses returned hold until the next call."""
        self._learner.set_rate(progress)
        self._step.progress.fill_(progress)
        for name, array in batch.items():
            tensor = torch.as_tensor(array)
            if name not in self._step.batch:
                self._step.batch[name] = torch.empty_like(tensor, device=self._device)
            if self._device.type == "cuda" and tensor.is_cpu:  # the host need not wait for it
                self._step.batch[name].copy_(tensor.pin_memory(), non_blocking=True)
            else:
                self._step.batch[name].copy_(tensor)
        if self._replayable:
            self._run_on_cuda()
        else:
            self._run()
        self._done += 1
        return self._losses

    def _run(self) -> None:
        losses = self._objective(None)
        self._learner.descend(torch.stack(list(losses.values())).sum())
        self._losses = {name: loss.detach() for name, loss in losses.items()}

    def _run_on_cuda(self) -> None:
        """Launching a small step's kernels one by one takes longer than running them."""
        if self._done < _STEPS_BEFORE_CAPTURE:
            side = torch.cuda.Stream()
            side.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(side):
                self._run()
            torch.cuda.current_stream().wait_stream(side)
            return
        if self._graph is None:
            self._graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(self._graph):
                self._run()
        self._graph.replay()
