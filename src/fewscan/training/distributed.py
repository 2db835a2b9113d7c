"""Several processes under torchrun, on one machine or many."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from fewscan.errors import InputError, count
from fewscan.team import Team, working_as

_PATIENCE = timedelta(hours=6)  # for the leader's own work, and for a slower share of the scans


@contextmanager
def joined() -> Iterator[None]:
    """Work as a team with the other processes that torchrun started."""
    # NCCL joins GPUs at their first exchange. All else goes through Gloo.
    has_nccl = torch.cuda.is_available() and dist.is_nccl_available()
    dist.init_process_group("cpu:gloo,cuda:nccl" if has_nccl else "gloo", timeout=_PATIENCE)

    def gather(own: Any) -> list[Any]:
        every = [None] * dist.get_world_size()
        dist.all_gather_object(every, own)
        return every

    try:
        with working_as(Team(dist.get_rank(), dist.get_world_size(), gather)):
            yield
    finally:
        dist.destroy_process_group()


def launch(processes: int, device: str, arguments: Sequence[str]) -> int:
    """Repeat this command in several processes on this machine. Returns its exit status."""
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    if device.lower() != "cpu" and processes > (present := torch.cuda.device_count()):
        raise InputError(f"--gpus {processes}: this machine has {count(present, 'CUDA GPU')}.")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    logging.getLogger("torch.distributed.elastic").setLevel(logging.CRITICAL)
    meeting: Any = {"rdzv_backend": "c10d", "rdzv_endpoint": "localhost:0"}
    settings = LaunchConfig(1, 1, processes, max_restarts=0, local_addr="localhost", **meeting)
    try:
        elastic_launch(settings, sys.executable)("-m", "fewscan", *arguments)
    except ChildFailedError as error:
        return 2 if any(each.exitcode == 2 for each in error.failures.values()) else 1
    return 0
