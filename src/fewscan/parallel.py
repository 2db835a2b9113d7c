"""Work on several files at once. Decompression and NumPy release the interpreter's lock."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import TypeVar

from joblib import cpu_count

from fewscan.errors import InputError
from fewscan.progress import progress_bar
from fewscan.team import in_shares

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each worker holds a whole scan, so memory and not cores sets this limit.
MOST_WORKERS = 4


@cache
def granted_cores() -> int:
    """Physical cores for this process, within the limits of a container, Slurm and torchrun."""
    cores = int(cpu_count(only_physical_cores=True))
    cores = min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def check_threads(threads: int | None) -> None:
    if threads is not None and threads < 1:
        raise InputError(f"--threads must be at least 1, not {threads}.")


def map_files(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, threads: int | None = None
) -> list[Result]:
    """`work` on each item, in order. The processes of a team take a share each."""
    workers = min(threads or granted_cores(), MOST_WORKERS)
    return in_shares(partial(_map, work, label, workers), items)


def _map(
    work: Callable[[Item], Result], label: str, workers: int, items: Sequence[Item]
) -> list[Result]:
    results, pool = [], ThreadPoolExecutor(workers)
    try:
        with progress_bar(label, len(items)) as bar:
            for result in pool.map(work, items) if workers > 1 else map(work, items):
                results.append(result)
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
    return results


def try_files(
    work: Callable[[Item], Result], items: Sequence[Item], label: str, threads: int | None = None
) -> tuple[dict[Item, Result], dict[Item, str]]:
    """As `map_files`, but bad input stops only its own item. Returns results and problems."""
    outcomes = dict(
        zip(items, map_files(partial(_attempt, work), items, label, threads), strict=True)
    )
    return (
        {item: value for item, value in outcomes.items() if not isinstance(value, InputError)},
        {item: str(value) for item, value in outcomes.items() if isinstance(value, InputError)},
    )


def _attempt(work: Callable[[Item], Result], item: Item) -> Result | InputError:
    try:
        return work(item)
    except InputError as error:
        return InputError(*error.problems)  # a fresh one: a traceback would keep the scan alive
