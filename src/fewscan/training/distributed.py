"""Several processes under torchrun, on one machine or many."""

import logging
import os
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from tempfile import TemporaryDirectory
from typing import Any

import torch
import torch.distributed as dist

from fewscan.errors import FewscanError, InputError, count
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
    from torch.distributed.elastic.multiprocessing import DefaultLogsSpecs, SignalException
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.launcher.api import LaunchConfig, elastic_launch

    if ":" in device:  # NCCL refuses two processes on one GPU
        raise InputError(
            f"--gpus {processes} gives each process its own GPU, so leave out --device {device}. "
            "CUDA_VISIBLE_DEVICES chooses among them."
        )
    if device.lower() != "cpu" and processes > (present := torch.cuda.device_count()):
        raise InputError(f"--gpus {processes}: this machine has {count(present, 'CUDA GPU')}.")
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    for name in ("torch.distributed.elastic", "torch.distributed.elastic.agent.server.api"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    meeting: Any = {"rdzv_backend": "c10d", "rdzv_endpoint": "localhost:0"}
    meeting |= {"local_addr": "localhost"}
    literal = [each.replace("$", "$$") for each in arguments]  # it takes them for templates
    try:
        with TemporaryDirectory() as folder:  # its own would be left behind
            logs = DefaultLogsSpecs(folder)
            settings = LaunchConfig(1, 1, processes, logs, max_restarts=0, **meeting)
            elastic_launch(settings, sys.executable)("-m", "fewscan", *literal)
    except SignalException:  # such as Ctrl-C. It has been passed on, and the processes have spoken.
        return 1
    except ChildFailedError as error:
        statuses = [each.exitcode for each in error.failures.values()]
        if 2 in statuses:
            return 2
        # The launcher itself ends the other processes with SIGTERM.
        if signals := [-each for each in statuses if each < 0 and each != -signal.SIGTERM]:
            raise FewscanError(
                f"A process was stopped ({signal.strsignal(signals[0])}), perhaps for lack of "
                "memory. Give fewer --gpus, or free some."
            ) from None
        return 1
    return 0
