"""Reading predictions.csv: `image`, then for each target T the columns T, T_p_CLASS, T_score,
T_direction, T_low, T_high and T_confidence, of which only T is needed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fewscan.cohort.cases import IMAGE_HEADINGS, is_case_heading
from fewscan.errors import InputError, Problems, some
from fewscan.io.cells import number
from fewscan.io.tables import Row, plain_heading, read_table

_ENDS = ("low", "high")
_DETAILS = ("score", "direction", "confidence", *_ENDS)


@dataclass(frozen=True)
class Predicted:
    """What was predicted for one scan and one target."""

    name: str
    probabilities: dict[str, float]
    """By class name; empty if the table has none."""
    direction: float | None
    ends: tuple[str, ...] = ()
    """The lowest and the highest grade of its range, if it has one."""


@dataclass(frozen=True)
class Column:
    """What was predicted for one target."""

    name: str
    graded: bool
    by_scan: dict[str, Predicted | None]
    """None where the cell is blank."""


def read_predictions(path: Path, wanted: Sequence[str]) -> list[Column]:
    rows = read_table(path, {"image": IMAGE_HEADINGS})
    headings = [heading for heading in rows[0].others if heading]
    plain = [h for h in headings if not any(_detail(h, other) for other in headings)]
    found = [heading for heading in plain if not is_case_heading(heading)]
    # Columns with probabilities or a score come first: a bare one may be only a remark.
    found.sort(key=lambda target: not any(_detail(heading, target) for heading in headings))
    by_heading = {plain_heading(heading): heading for heading in plain}
    absent = [name for name in wanted if plain_heading(name) not in by_heading]
    if absent or not (found or wanted):
        raise InputError(
            f"{path}: it has no column of predicted classes{' called ' * bool(absent)}"
            f"{some(map(repr, absent))}. Its columns are {some(map(repr, rows[0].others), 20)}."
        )
    problems = Problems()
    lines: dict[str, int] = {}
    for row in rows:
        if lines.setdefault(row.cells["image"], row.line) != row.line or not row.cells["image"]:
            problems.add(
                f"{path}, line {row.line}: its scan is unnamed or repeated. Give each one row."
            )
    targets = []
    for name in (
        dict.fromkeys(by_heading[plain_heading(name)] for name in wanted) if wanted else found
    ):
        details = {detail: h for h in headings if (detail := _detail(h, name))}
        by_scan = {}
        for row in rows:
            with problems.gather():
                by_scan[row.cells["image"]] = _predicted(path, row, name, details)
        targets.append(Column(name, "score" in details or "direction" in details, by_scan))
    problems.raise_any()
    return targets


def _detail(heading: str, target: str) -> str:
    """'p_CLASS', 'score' or the like if `heading` is such a column of `target`; else ''."""
    start, rest = heading[: len(target) + 1].casefold(), heading[len(target) + 1 :]
    if start != f"{target}_".casefold():
        return ""
    if rest.casefold().startswith("p_"):
        return f"p_{rest[2:]}"
    return rest.casefold() if rest.casefold() in _DETAILS else ""


def _predicted(path: Path, row: Row, target: str, details: dict[str, str]) -> Predicted | None:
    if not row.others[target]:
        return None
    values = {}
    ends = tuple(row.others.get(details[end], "") for end in _ENDS if end in details)
    for detail, heading in ((d, h) for d, h in details.items() if d not in _ENDS):
        text = row.others.get(heading, "")
        if (value := number(text)) is None:
            raise InputError(
                f"{path}, line {row.line}: '{text}' under {heading} is no number. Correct it."
            )
        if detail.startswith("p_") and not 0 <= value <= 1:
            raise InputError(
                f"{path}, line {row.line}: {text} under {heading} is no probability. Give 0 to 1."
            )
        values[detail] = value
    probabilities = {
        detail[2:]: value for detail, value in values.items() if detail.startswith("p_")
    }
    return Predicted(row.others[target], probabilities, values.get("direction"), ends)
