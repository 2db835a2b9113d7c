"""An entry of metrics.json, as text."""

from collections.abc import Mapping, Sequence
from typing import Any

from fewscan.errors import count
from fewscan.metrics.resampling import FEWEST_PATIENTS
from fewscan.report.page import Cell, Section, Table

Entry = Mapping[str, Any]


def sentence(name: str, entry: Entry) -> str:
    if entry["low"] is not None:
        spread = f"95% interval {_interval(entry)}"
    elif entry["patients"] < FEWEST_PATIENTS:
        spread = f"too few patients for an interval, which needs {FEWEST_PATIENTS}"
    else:
        spread = "these scans give no interval"
    return f"{name} {_number(entry, 'value')} ({spread})"


def score_cell(entry: Entry | None) -> Cell:
    if entry is None:
        return Cell("–")
    return Cell(_number(entry, "value"), "" if entry["low"] is None else _interval(entry))


def centre_sections(
    centres: Mapping[str, Sequence[Entry]], columns: Mapping[str, str]
) -> list[Section]:
    """`columns` holds each metric's heading."""
    rows = []
    for name, scores in centres.items():
        own = {entry["metric"]: entry for entry in scores if entry["class"] is None}
        size = count(max((entry["patients"] for entry in scores), default=0), "patient")
        rows.append([Cell(name, size), *(score_cell(own.get(metric)) for metric in columns)])
    return [Section("By centre", table=Table(["Centre", *columns.values()], rows))] * bool(rows)


def _interval(entry: Entry) -> str:
    return f"{_number(entry, 'low')} to {_number(entry, 'high')}"


def _number(entry: Entry, key: str) -> str:
    return f"{entry[key]:.{2 if entry['unit'] else 3}f}"
