"""Running a PyTorch network on NumPy arrays."""

import numpy as np
import torch

from fewscan.inference.tiles import Runner
from fewscan.networks.base import Segmenter
from fewscan.training.hardware import Hardware


def torch_runner(network: Segmenter, hardware: Hardware, *, uncertainty: bool = False) -> Runner:
    """`network` must be on the device, in evaluation mode."""

    def run(batch: np.ndarray) -> np.ndarray:
        with hardware.in_use(), torch.inference_mode(), hardware.autocast():
            images = torch.from_numpy(batch).to(hardware.device)
            return network.predict(images, uncertainty=uncertainty).cpu().numpy()

    return run
