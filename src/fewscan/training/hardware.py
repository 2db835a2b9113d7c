"""Choosing the device, its precision and its threads."""

import ctypes
import os
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from typing import TypeVar

import torch
from torch import nn
from torch.backends.cpu import get_cpu_capability

from fewscan.errors import InputError, NoMemoryError, count
from fewscan.parallel import check_threads, granted_cores
from fewscan.training.winograd import Winograd

Module = TypeVar("Module", bound=nn.Module)


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    bfloat16: bool
    threads: int

    def __str__(self) -> str:
        name = count(self.threads, "CPU thread") if self.device.type == "cpu" else str(self.device)
        return f"{name}, {'bfloat16' if self.bfloat16 else 'float32'}"

    @property
    def room(self) -> int:
        """How many batches planned for a CPU, of up to 3 GB each, it takes at once."""
        if self.device.type != "cuda":
            return 1
        return min(
            4, max(1, torch.cuda.get_device_properties(self.device).total_memory // 3_000_000_000)
        )

    @property
    def speed(self) -> float:
        """Roughly, as a share of the two cores with native bfloat16 that plans are sized for."""
        if self.device.type != "cpu":
            return 1.0
        return min(1.0, self.threads / 2 / (1 if self.bfloat16 else 3))

    def place(self, network: Module, axes: int) -> Module:
        """Move a network to the device, with its channels last where that is faster."""
        network.to(self.device)
        if self.device.type != "mps":
            layout = torch.channels_last if axes == 2 else torch.channels_last_3d
            network.to(memory_format=layout)
        return network

    def autocast(self) -> torch.autocast:
        kind = self.device.type if self.bfloat16 else "cpu"
        return torch.autocast(kind, torch.bfloat16, enabled=self.bfloat16, cache_enabled=False)

    @contextmanager
    def for_learning(self) -> Iterator[None]:
        """The fastest arithmetic for a step. Winograd's is known to pay only on AVX2."""
        is_narrow = self.device.type == "cpu" and get_cpu_capability() == "AVX2"
        with Winograd() if is_narrow and not self.bfloat16 else self.autocast():
            yield

    def seed(self, seed: int) -> None:
        torch.default_generator.manual_seed(seed)
        if self.device.type != "cpu":
            torch.get_device_module(self.device).manual_seed(seed)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Apply the thread count and the device, and leave the caller's as they were."""
        threads = torch.get_num_threads()
        torch.set_num_threads(self.threads)
        index = self.device.index if self.device.type == "cuda" else None
        try:
            with torch.cuda.device(-1 if index is None else index):
                yield
        except RuntimeError as error:
            # PyTorch's CPU allocator raises no type of its own.
            if not isinstance(error, torch.OutOfMemoryError) and "CPUAllocator" not in str(error):
                raise
            raise NoMemoryError(
                f"{self.device} ran out of memory. Free some, or choose another --device; in "
                "training, a smaller --set batch=N or --set crop=[N,N] also helps."
            ) from error
        finally:
            torch.set_num_threads(threads)


def choose_hardware(device: str, threads: int | None, precision: str = "auto") -> Hardware:
    """`device` is auto, cpu, mps, cuda or cuda:N."""
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = [*gpus, *(["mps"] if torch.backends.mps.is_available() else []), "cpu"]
    own_gpu = f"cuda:{os.environ.get('LOCAL_RANK', 0)}"  # torchrun gives each process one
    usual = {"auto": own_gpu if gpus else present[0], "cuda": own_gpu}
    name = usual.get(device.lower(), device.lower())
    if name not in present:
        raise InputError(f"The device '{device}' is not available. Use auto, {', '.join(present)}.")
    check_threads(threads)
    chosen = torch.device(name)
    bfloat16 = has_native_bfloat16(chosen) if precision == "auto" else precision == "bfloat16"
    return Hardware(chosen, bfloat16, threads or granted_cores())


def has_native_bfloat16(device: torch.device) -> bool:
    """Emulated bfloat16 is many times slower than float32."""
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device)[0] >= 8
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


@cache
def keep_freed_memory() -> None:
    """Stop glibc from handing each step's memory back, only to fault it in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, most_mapped = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 1 << 30)
        libc.mallopt(most_mapped, 0)  # or each block over 32 MB would be mapped afresh
