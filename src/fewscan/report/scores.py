"""An entry of metrics.json, as text."""

from collections.abc import Mapping
from typing import Any

from fewscan.metrics.intervals import FEWEST_PATIENTS
from fewscan.report.page import Cell

Entry = Mapping[str, Any]


def sentence(name: str, entry: Entry) -> str:
    if entry["low"] is not None:
        spread = f"95% interval {_interval(entry)}"
    elif entry["patients"] < FEWEST_PATIENTS:
        spread = f"an interval needs {FEWEST_PATIENTS} patients"
    else:
        spread = "these scans give no interval"
    return f"{name} {_number(entry, 'value')} ({spread})"


def score_cell(entry: Entry | None) -> Cell:
    if entry is None:
        return Cell("–")
    return Cell(_number(entry, "value"), "" if entry["low"] is None else _interval(entry))


def _interval(entry: Entry) -> str:
    return f"{_number(entry, 'low')} to {_number(entry, 'high')}"


def _number(entry: Entry, key: str) -> str:
    return f"{entry[key]:.{2 if entry['unit'] else 3}f}"
