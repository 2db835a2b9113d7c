"""What a `predict` has finished, so that a stopped one can carry on."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from fewscan import team
from fewscan.io.origin import Origin, stamp

Row = dict[str, Any]


class Result(BaseModel):
    """What one exam gave. Files are named relative to the results' folder."""

    rows: list[Row]
    confidence: float
    mask: str = ""
    extras: list[str] = []
    """Further files, each below a folder of its kind."""
    warnings: list[str] = []
    taught: bool = False

    @property
    def files(self) -> list[str]:
        return [*filter(None, [self.mask]), *self.extras]


class _Entry(BaseModel):
    """A line of the journal."""

    name: str
    inputs: str
    """The digest of the model, the options and the state of the exam's files."""
    result: Result
    outputs: str
    """That of the state of the result's files."""


class Journal:
    """A result counts only while its scan, its files, the model and the options are unchanged."""

    def __init__(
        self, work: Path, folder: Path, exams: Mapping[str, Sequence[Origin]], run: object
    ) -> None:
        """Each process has a file of its own in `work`. Results lie in `folder`."""
        self._path, self.folder = work / f"journal-{team.current().rank}", folder
        self._inputs = {
            name: _digest(run, [(origin.part, _state(origin.files)) for origin in origins])
            for name, origins in exams.items()
        }

    def read(self) -> tuple[dict[str, Result], list[str]]:
        """The finished results, in the exams' order; and masks that someone has changed since."""
        entries = list(self._entries())
        found = {e.name: e.result for e in entries if e.outputs == self._files(e.result)}
        masks = (entry.result.mask for entry in entries if entry.name not in found)
        edited = [mask for mask in masks if mask and (self.folder / mask).exists()]
        return {name: found[name] for name in self._inputs if name in found}, edited

    def _entries(self) -> Iterator[_Entry]:
        for path in self._path.parent.glob("journal*"):
            for line in path.read_bytes().splitlines():
                with suppress(ValidationError):  # the line that was cut short
                    entry = _Entry.model_validate_json(line)
                    if entry.inputs == self._inputs.get(entry.name):
                        yield entry

    def add(self, name: str, result: Result) -> None:
        outputs = self._files(result)
        entry = _Entry(name=name, inputs=self._inputs[name], result=result, outputs=outputs)
        with self._path.open("a", encoding="utf-8") as file:
            file.write(f"\n{entry.model_dump_json()}")

    def _files(self, result: Result) -> str:
        return _digest(_state([self.folder / file for file in result.files]))


def _state(paths: Sequence[Path]) -> object:
    return [stamp(path) for path in paths if path.exists()]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
