"""From the forms that Python's callers may use to the ones that the tasks take."""

import re
import time
from collections.abc import Mapping, Sequence
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any, overload

from fewscan.errors import InputError, some
from fewscan.io.cells import is_named_as_table
from fewscan.io.scan import as_spacing
from fewscan.report.closing import Reporting
from fewscan.tasks.request import Request

Location = str | PathLike[str]
Names = str | Sequence[str] | None
Order = str | Sequence[Any] | Mapping[str, str | Sequence[Any]]
Spacing = float | Sequence[float] | None


def as_request(given: Mapping[str, Any]) -> Request:
    """From the arguments of `train`."""
    plain = "task method effort minutes seed device threads encoder resume overwrite test_centre"
    labels = _as_labels(given["labels"])
    return Request(
        **{name: given[name] for name in plain.split()},
        scans=as_path(given["scans"]),
        labels=next(iter(labels), None),
        further_labels=labels[1:],
        output=as_path(given["output"]),
        cases=as_path(given["cases"]),
        spacing=as_spacing(given["spacing"]),
        weights=None if given["weights"] is None else str(as_path(given["weights"])),
        plan=as_path(given["plan"]),
        settings=given["settings"] or {},
        own=only_given(
            target=as_names(given["target"]),
            ignore=given["ignore"],
            order=as_order(given["order"]),
            series=as_names(given["series"]),
            positive=given["positive"],
            sensitivity=given["sensitivity"],
            coordinates=given["coordinates"] and given["coordinates"].lower(),
            hit_radius=given["hit_radius"],
        ),
        reporting=Reporting.of("train", ["task", "scans"], given),
        from_model=as_path(given["from_model"]),
        started=time.monotonic(),
    )


def _as_labels(given: Location | Sequence[Location] | None) -> tuple[Path, ...]:
    several = given if isinstance(given, Sequence) and not isinstance(given, str) else [given]
    paths = tuple(as_path(each) for each in several if each is not None)
    if paths[1:] and not all(map(is_named_as_table, paths)):
        raise InputError(
            f"--labels may be repeated only for tables, not for {some(paths)}. Put all the masks "
            "or class folders below one folder, and give that."
        )
    return paths


def as_budget(given: int | str) -> float | None:
    text = str(given).strip().lower()
    if text in ("all", "100%"):
        return None
    if not re.fullmatch(r"[1-9]\d*|([1-9]\d?(\.\d+)?|0\.\d*[1-9])%", text):
        raise InputError(f"--budget {given} is not a number of patients, a share like 20%, or all.")
    return float(text[:-1]) / 100 if text.endswith("%") else float(text)


@overload
def as_path(location: Location) -> Path: ...
@overload
def as_path(location: None) -> None: ...
def as_path(location: Location | None) -> Path | None:
    """In a notebook no shell has expanded a leading ~."""
    if location is None:
        return None
    if not isinstance(location, str | PathLike):
        raise InputError(
            f"Give the path of a file or folder, not this {type(location).__name__}. An array "
            "goes to model.predict; export takes the folder that train wrote."
        )
    return Path(expanduser(location))  # noqa: PTH111 - Path's fails on a file called ~old


def as_names(given: Names) -> list[str] | None:
    return [given] if isinstance(given, str) else list(given or ()) or None


def as_order(given: Order | None) -> Any:
    if isinstance(given, Mapping):
        return {target: as_order(grades) for target, grades in given.items()}
    grades = given.split(",") if isinstance(given, str) else given
    return [name for grade in grades or () if (name := str(grade).strip())] or None


def only_given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}
