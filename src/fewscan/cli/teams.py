"""Running `train` and `predict` in several processes."""

import logging
import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from typer import Exit

from fewscan.errors import InputError

_SECONDS_FOR_THE_LEADER = 20  # to give the same error once, upon which torchrun stops the rest


@contextmanager
def as_a_team(gpus: int, device: str) -> Iterator[None]:
    """Under torchrun, join the others. With several `gpus`, start them, and end as they do."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "LOCAL_RANK" in os.environ:
        from fewscan.training.distributed import joined

        is_follower = os.environ["RANK"] != "0"
        if is_follower:  # the leader speaks for all
            logging.getLogger("fewscan").setLevel(logging.ERROR)
        try:
            with joined():
                yield
        except InputError:
            if is_follower:
                time.sleep(_SECONDS_FOR_THE_LEADER)
            raise
        if is_follower:
            raise Exit
    elif gpus > 1:
        from fewscan.training.distributed import launch

        raise Exit(launch(gpus, device, sys.argv[1:]))
    else:
        yield
