"""Errors that are shown to users as they are, without a traceback."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches

_MOST_SHOWN = 30


class FewscanError(Exception):
    """A failure whose message gives the cause and the fix."""


class DivergedError(FewscanError):
    """The loss or a weight stopped being finite."""


class NoMemoryError(FewscanError, MemoryError):
    """The device's memory ran out."""


class InputError(FewscanError):
    """Bad input or usage. Each of `problems` names a file, a cause and a fix."""

    def __init__(self, *problems: str) -> None:
        super().__init__(*problems)
        self.problems = problems

    def __str__(self) -> str:
        if len(self.problems) == 1:
            return self.problems[0]
        shown, rest = self.problems[:_MOST_SHOWN], len(self.problems) - _MOST_SHOWN
        return "\n  - ".join(
            [f"{len(self.problems)} problems:", *shown, *[f"and {rest} more"] * (rest > 0)]
        )


class Problems:
    """Gathers input problems, so that a user can mend them all in one go."""

    def __init__(self) -> None:
        self.found: list[str] = []

    def add(self, *problems: str) -> None:
        self.found.extend(problems)

    @contextmanager
    def gather(self) -> Iterator[None]:
        """Note an `InputError` raised in the block, and carry on after it."""
        try:
            yield
        except InputError as error:
            self.add(*error.problems)

    def raise_any(self) -> None:
        if self.found:
            raise InputError(*dict.fromkeys(self.found))


@contextmanager
def named_failures(source: object) -> Iterator[None]:
    """Turn whatever a library raises while reading `source` into an error that names it."""
    try:
        yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # each library has many types of its own for a damaged file
        cause = (str(error).strip().splitlines() or [type(error).__name__])[-1].strip(" .")
        raise InputError(
            f"{source}: cannot be read ({cause}). Copy or export it again, or remove it."
        ) from error


def unknown(kind: str, given: str, choices: Iterable[str]) -> InputError:
    """The error for a name that is not among `choices`."""
    names = list(choices)
    close = get_close_matches(given, names, n=1)
    hint = f"Did you mean '{close[0]}'?" if close else f"Choose from: {', '.join(names)}."
    return InputError(f"There is no {kind} '{given}'. {hint}")


def some(names: Iterable[object], most: int = 3) -> str:
    """A short list for a message: 'a, b, c and 4 more'."""
    items = [str(name) for name in names]
    rest = f" and {len(items) - most} more" if len(items) > most else ""
    return ", ".join(items[:most]) + rest


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
