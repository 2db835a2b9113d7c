"""Running PyTorch networks on NumPy arrays."""

from collections.abc import Mapping

import numpy as np
import torch
from torch import nn

from fewscan.training.hardware import Hardware, keep_freed_memory


class TorchEngine:
    def __init__(self, graph: nn.Module, hardware: Hardware) -> None:
        """`graph` takes tensors by name and gives a dict of them. It must be on the device."""
        self.graph, self.hardware = graph, hardware

    def run(
        self, inputs: Mapping[str, np.ndarray], *, uncertainty: bool = False
    ) -> dict[str, np.ndarray]:
        keep_freed_memory()
        hardware, options = self.hardware, {"uncertainty": True} if uncertainty else {}
        with hardware.in_use(), torch.inference_mode(), hardware.autocast():
            tensors = {name: torch.from_numpy(a).to(hardware.device) for name, a in inputs.items()}
            return {name: t.cpu().numpy() for name, t in self.graph(**tensors, **options).items()}
