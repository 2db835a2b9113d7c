"""Writing results: whole or not at all, by one run at a time, and never over something unasked."""

import csv
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from fewscan.errors import InputError
from fewscan.io.cells import FORMULA_STARTS, number
from fewscan.team import by_leader

_LOCK = ".fewscan.lock"


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path to write to, which becomes `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".part-{path.name}")  # libraries pick the format by the suffix
    try:
        yield draft
        with draft.open("rb+") as written:
            os.fsync(written.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with atomic(path) as draft:
        draft.write_text(text, encoding="utf-8")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, ensure_ascii=False, allow_nan=False) + "\n")


def check_format(found: object, newest: int, path: Path, noun: str) -> None:
    if isinstance(found, int) and found > newest:
        raise InputError(f"{path}: a newer fewscan wrote this {noun}. Upgrade fewscan.")


def read_json(path: Path) -> Any:
    try:
        return json.loads(path.read_bytes())
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: cannot be read ({error}). Restore it from a copy.") from error


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    with atomic(path) as draft, draft.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_cell, columns))
        writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.7g}"
    if isinstance(value, str) and value.startswith(FORMULA_STARTS) and number(value) is None:
        return f"'{value}"  # or a spreadsheet would run it as a formula
    return value


def check_output(folder: Path, *, overwrite: bool, hint: str = "") -> None:
    """Refuse an output folder that already holds something."""
    if any(place.exists() and not place.is_dir() for place in (folder, *folder.parents)):
        raise InputError(
            f"{folder}: a file stands where this folder would be. Choose another name."
        )
    if not overwrite and any(not entry.name.startswith(".") for entry in folder.glob("*")):
        raise InputError(
            f"{folder}: this output folder already exists and is not empty. "
            f"Choose another, or add --overwrite to replace the results in it{hint}."
        )


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse to write over an input, or into a folder of inputs, even with --overwrite."""
    sources = {path.resolve() for path in inputs}
    for output in outputs:
        if source := sources.intersection((output.resolve(), *output.resolve().parents)):
            raise InputError(
                f"{output}: this result would replace or mingle with the input {source.pop()}. "
                "Choose an output folder of its own."
            )


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Make `folder`, and hold it against other runs. A team's leader holds it for all."""
    lock = FileLock(folder / _LOCK)

    def acquire() -> None:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(blocking=False)
        except Timeout:
            raise InputError(
                f"{folder}: another fewscan run is writing here. Wait for it, or choose another "
                "folder."
            ) from None

    by_leader(acquire)
    try:
        yield
    finally:
        lock.release()
