"""Tables as people save them. Every cell is read as text."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fewscan.errors import InputError
from fewscan.io.cells import FORMULA_STARTS, SPREADSHEETS, readings
from fewscan.io.layouts import layout_of
from fewscan.io.origin import Alias

_ID_HEADING = r"patient|subject|accession|.*uid$"


@dataclass(frozen=True)
class Row:
    line: int
    """Counted from 1, as an editor or a spreadsheet shows it."""
    cells: dict[str, str]
    """By standard column name. A blank cell is ''; a column that the table lacks is absent."""
    others: dict[str, str]
    """The remaining cells, by their own headings."""
    headings: dict[str, str]
    """The plain heading that each of `cells` stands under."""


def read_table(
    path: Path, columns: Mapping[str, Sequence[str]], *, may_be_empty: bool = False
) -> list[Row]:
    """Read the wanted `columns`, each given with the headings it may have, best first.

    The first column must be there. The header is the row that names most of the columns, which
    finds the separator and the sheet, and passes over titles. Sheets alike are joined.
    A public data set's top folder stands for its labels.
    """
    key = next(iter(columns))
    candidates = []
    layout = layout_of(path)
    for rows in [layout.table] if layout else readings(path):
        named = [(_places(row, columns), index) for index, row in enumerate(rows[:50])]
        if headers := [each for each in named if key in each[0]]:
            candidates.append((*max(headers, key=lambda each: len(each[0])), rows))
    if not candidates:
        raise InputError(
            f"{path}: no column is headed {' or '.join(map(repr, columns[key][:2]))}. "
            "Add that heading above the scans' names."
        )
    best = max(candidates, key=lambda reading: len(reading[0]))
    sheets = candidates if path.suffix.lower() in SPREADSHEETS else [best]
    table = [
        row
        for places, header, rows in sheets
        if set(map(plain_heading, rows[header])) | {""}
        == set(map(plain_heading, best[2][best[1]])) | {""}
        for row in _rows(path, columns, places, header, rows)
    ]
    if not table and not may_be_empty:
        raise InputError(f"{path}: there is no row beneath the header. Fill the table in.")
    return table


def _rows(
    path: Path,
    columns: Mapping[str, Sequence[str]],
    places: dict[str, int],
    header: int,
    rows: list[list[str]],
) -> list[Row]:
    headings = [plain_heading(cell) for cell in rows[header]]
    names = [_as_typed(cell) for cell in rows[header]]
    doubled = [names[at] for at in places.values() if headings.count(headings[at]) > 1]
    if doubled := doubled or [name for name in names if name and names.count(name) > 1]:
        raise InputError(f"{path}: two columns are headed '{doubled[0]}'. Remove one.")
    table, found = [], {name: headings[at] for name, at in places.items()}
    for line, row in enumerate(rows[header + 1 :], start=header + 2):
        if any(cell.strip() for cell in row[len(headings) :]):
            raise InputError(
                f"{path}, line {line}: it has more cells than the header. "
                "Put quotes around any value that holds the separator."
            )
        texts = [_as_typed(cell) for cell in row] + [""] * len(names)
        cells = {name: texts[at] for name, at in places.items()}
        if re.match(_ID_HEADING, found.get("image", "")):
            cells["image"] = Alias(cells["image"])
        if any(cells.values()) and _places(row, columns) != places:  # a repeated header is no row
            others = {name: texts[at] for at, name in enumerate(names) if at not in places.values()}
            table.append(Row(line, cells, others, found))
    return table


def plain_heading(cell: str) -> str:
    """A heading without what people vary: letter case, spaces and punctuation, but a last sign."""
    return re.sub(r"(?![-+]$)[\W_]", "", cell.strip().casefold())


def _as_typed(cell: str) -> str:
    """Without stray spaces, or the apostrophe that stops a spreadsheet from seeing a formula."""
    text = cell.strip()
    return text[1:] if text.startswith("'") and text[1:].startswith(FORMULA_STARTS) else text


def _places(row: list[str], columns: Mapping[str, Sequence[str]]) -> dict[str, int]:
    headings = [plain_heading(cell) for cell in row]
    found = {name: [h for h in known if h in headings] for name, known in columns.items()}
    return {name: headings.index(matches[0]) for name, matches in found.items() if matches}
