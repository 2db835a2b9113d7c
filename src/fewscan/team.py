"""The processes of one run under torchrun. Alone, each function here simply does its work."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, TypeVar

from fewscan.errors import FewscanError

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Team:
    rank: int = 0
    size: int = 1
    gather: Callable[[Any], list[Any]] = lambda own: [own]
    """Waits for every process, and gives what each one brought."""


_ALONE = Team()
_current = ContextVar("team", default=_ALONE)


def current() -> Team:
    return _current.get()


def leads() -> bool:
    """The leader alone writes what the user keeps."""
    return current().rank == 0


@contextmanager
def working_as(team: Team = _ALONE) -> Iterator[None]:
    token = _current.set(team)
    try:
        yield
    finally:
        _current.reset(token)


def by_each(work: Callable[[], Result]) -> list[Result]:
    """Every process's result. A failure in one is raised in all, so that none is left waiting."""
    if (team := current()).size == 1:
        return [work()]
    outcome: Any
    try:
        with working_as():
            outcome = work()
    except (FewscanError, OSError, MemoryError) as error:
        outcome = error
    outcomes = team.gather(outcome)
    for outcome in outcomes:
        if isinstance(outcome, Exception):
            raise outcome
    return outcomes


def by_leader(work: Callable[[], Result]) -> Result:
    """The others wait, and get its result."""
    idle: Any = type(None)
    return by_each(work if leads() else idle)[0]


def in_shares(
    work: Callable[[Sequence[Item]], Sequence[Result]], items: Sequence[Item]
) -> list[Result]:
    """`work` gives a result for each item of a share. All get all the results, in order."""
    team = current()
    shares = by_each(lambda: work(items[team.rank :: team.size]))
    return [shares[index % team.size][index // team.size] for index in range(len(items))]
