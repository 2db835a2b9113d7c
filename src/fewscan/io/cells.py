"""The cells of a spreadsheet or of separated text, all as text."""

import csv
import io
import re
from collections.abc import Iterator
from pathlib import Path

from fewscan.errors import InputError

MOST_BYTES = 256 * 2**20
FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
SPREADSHEETS = (".xlsx", ".xlsm", ".xls", ".ods")


def is_named_as_table(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt", *SPREADSHEETS)


def number(text: str) -> float | None:
    """The finite number in a cell, with a decimal point or comma; or None."""
    is_number = re.fullmatch(r"[-+]?(\d+[.,]?\d*|[.,]\d+)(e[-+]?\d{1,3})?", text.strip().lower())
    return float(text.replace(",", ".")) + 0.0 if is_number else None


def readings(path: Path) -> Iterator[list[list[str]]]:
    """The file's rows for each sheet, or for each separator that it might use."""
    try:
        if path.stat().st_size > MOST_BYTES:
            raise InputError(f"{path}: a table may have at most {MOST_BYTES >> 20} MB. Shorten it.")
        yield from _sheets(path) if path.suffix.lower() in SPREADSHEETS else _separated(path)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"{path}: cannot be read as a table ({error}). Check the path, or save it as CSV."
        ) from error


def _sheets(path: Path) -> Iterator[list[list[str]]]:
    from python_calamine import CalamineWorkbook

    has_merges = path.suffix.lower() != ".ods"
    with CalamineWorkbook.from_path(path) as book:
        for name in book.sheet_names:
            sheet = book.get_sheet_by_name(name, load_merged_cells=has_merges)
            rows = [[_text(cell) for cell in row] for row in sheet.to_python(skip_empty_area=False)]
            # A patient or a split merged down over several rows holds for each of them.
            for (top, left), (bottom, _) in sheet.merged_cell_ranges if has_merges else ():
                for row in rows[top + 1 : bottom + 1]:
                    row[left : left + 1] = rows[top][left : left + 1]
            yield rows


def _text(cell: object) -> str:
    return str(int(cell) if isinstance(cell, float) and cell.is_integer() else cell)


def _separated(path: Path) -> Iterator[list[list[str]]]:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(path.read_bytes(), user_encodings=["utf-8", "cp1252"]).unicode_markup
    for separator in ",;\t|":
        lines = io.StringIO(text, newline=None)
        yield list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
