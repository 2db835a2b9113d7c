"""Where the prepared scans lie while batches are cut from them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
import torch

from fewscan.preprocessing.cache import CachedArray

_SHARE_OF_A_GPU = 0.25  # the rest is for the step


class Shelf:
    """NumPy over the cache's files; or, given a `device`, PyTorch over copies that stay on it.

    A round makes a new one, as it rewrites the files of its pseudo-labels.
    """

    def __init__(self, device: torch.device | None = None) -> None:
        self._device = device
        self._library: Any = torch if device else np
        self._held: dict[CachedArray, torch.Tensor] = {}

    @classmethod
    def holding(cls, arrays: Iterable[CachedArray | None], device: torch.device) -> "Shelf":
        """On a CUDA device if they all fit."""
        if device.type != "cuda":
            return cls()
        size = sum(math.prod(a.shape) * np.dtype(a.dtype).itemsize for a in set(arrays) if a)
        return cls(device if size < _SHARE_OF_A_GPU * torch.cuda.mem_get_info(device)[0] else None)

    def open(self, array: CachedArray) -> Any:
        if self._device is None:
            return array.open()
        if array not in self._held:
            self._held[array] = torch.tensor(array.open(), device=self._device)
        return self._held[array]

    def zeros(self, shape: tuple[int, ...], dtype: str) -> Any:
        return self._library.zeros(shape, dtype=getattr(self._library, dtype), device=self._device)

    def flip(self, array: Any, axis: int) -> Any:
        return self._library.flip(array, (axis,))
