"""Class names in users' own words, from a table or from folders."""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path, PurePosixPath

from fewscan.cohort.cases import IMAGE_HEADINGS, is_split_name, match_tables
from fewscan.cohort.files import find_images
from fewscan.errors import InputError, Problems, some, unknown
from fewscan.io.cells import number
from fewscan.io.layouts import Source, tables_in
from fewscan.io.tables import plain_heading, read_table

Order = Sequence[str] | Mapping[str, Sequence[str]]
"""Grades, least severe first: for all targets that need it, or by target."""
_UNLABELLED_FOLDERS = ("unlabelled", "unlabeled")


def class_key(name: str) -> str:
    """Equal for spellings of one class: 'No tear' and 'no_tear'; '1', '1.0' and 'TRUE'."""
    words = " ".join(name.casefold().replace("_", " ").split())
    value = number({"true": "1", "false": "0"}.get(words, words))
    return words if value is None else f"{value:.12g}"


def class_order(
    names: Iterable[str], order: Sequence[str] | None, target: str, *, graded: bool
) -> list[str]:
    """Each class once, as first spelt. Numbers sort as numbers; other grades need `order`."""
    found = {class_key(name): name for name in reversed(list(names))}
    if order:
        keys = [class_key(name) for name in order]
        if missing := [name for key, name in found.items() if key not in keys]:
            raise InputError(
                f"--order lacks {some(missing, 8)}, found for {target}. List every grade."
            )
        return list(
            {key: found.get(key, name) for key, name in zip(keys, order, strict=True)}.values()
        )
    values = {name: number(key) for key, name in found.items()}
    if graded and None in values.values():
        raise InputError(
            f"The grades of {target} ({some(sorted(values), 8)}) are not all numbers, so their "
            "order is unknown. Give it, least severe first, as in --order none,mild,severe; "
            "and leave an unknown grade blank."
        )
    places = {name: math.inf if value is None else value for name, value in values.items()}
    return sorted(places, key=lambda name: (places[name], class_key(name)))


def order_for(
    order: Order | None, target: str, names: Iterable[str], targets: Sequence[str]
) -> Sequence[str] | None:
    """The order of one of several `targets`, whose grades are `names`. Numbers need none."""
    if isinstance(order, Mapping):
        known = {plain_heading(name): name for name in targets}
        if strays := [name for name in order if plain_heading(name) not in known]:
            raise unknown("target for --order called", strays[0], targets)
        return {plain_heading(n): own for n, own in order.items()}.get(plain_heading(target))
    keys = {class_key(name) for name in names}
    listed = set(map(class_key, order or ()))
    are_numbers = None not in map(number, keys) and not keys <= listed
    is_for_another = len(targets) > 1 and (are_numbers or keys.isdisjoint(listed))
    return None if is_for_another else order


def grades_between(names: Iterable[str]) -> list[str]:
    """Whole-number grades at their own step: 0, 1 and 4 imply 2 and 3, while 0 and 10 do not."""
    values = [number(name) for name in set(names)]
    whole = sorted(int(value) for value in values if value is not None and value.is_integer())
    if len(whole) < len(values):
        return []
    grades = range(whole[0], whole[-1], math.gcd(*(value - whole[0] for value in whole)) or 1)
    return [str(grade) for grade in grades] if whole[-1] - whole[0] <= 100 * grades.step else []


@dataclass(frozen=True)
class Labels:
    """A scan that is among the known names stands under that one; any other, under its own."""

    targets: list[str]
    by_scan: dict[str, dict[str, str]]
    """Its class for each target that it is labelled for."""
    names: dict[str, str]
    """What the labels call it."""


def read_labels(source: Source, targets: Sequence[str], names: Collection[str]) -> Labels:
    """The labels of as many of `targets` as there are. Folders give those of the first."""
    parts = {table: _table_rows(table, targets) for table in tables_in(source)}
    if not parts and isinstance(source, Path):
        found = folder_labels(targets[0], find_images(source)).by_scan
        parts[source] = [(str(source / name), name, own) for name, own in found.items()]
    matched = match_tables({part: [row[1] for row in own] for part, own in parts.items()}, names)
    rows = [(*row, matched[part].get(row[1], row[1])) for part, own in parts.items() for row in own]
    present = [target for target in targets if any(target in row[2] for row in rows)]
    problems, labels = Problems(), Labels(present or list(targets[:1]), {}, {})
    for where, given, classes, scan in rows:
        if any(classes.values()):
            labels.names[scan] = given
        for target, name in classes.items():
            if name:
                known = labels.by_scan.setdefault(scan, {}).setdefault(target, name)
                if class_key(known) != class_key(name):
                    problems.add(
                        f"{where}: {given} is '{name}' for {target} here, but '{known}' earlier. "
                        "Keep the right one."
                    )
    problems.raise_any()
    return labels


_Rows = list[tuple[str, str, dict[str, str]]]


def _table_rows(table: Path, targets: Sequence[str]) -> _Rows:
    columns = {f"target {target}": (plain_heading(target),) for target in targets}
    rows = read_table(table, {"image": IMAGE_HEADINGS} | columns)
    present = [target for target in targets if f"target {target}" in rows[0].cells]
    if not present:
        raise InputError(
            f"{table}: it has no column {some(map(repr, targets))}. Its other columns are "
            f"{some(map(repr, filter(None, rows[0].others)), 20) or 'none'}. "
            "Use the same heading as the predictions."
        )
    if nameless := [row.line for row in rows if not row.cells["image"]]:
        raise InputError(f"{table}, line {some(nameless)}: a label has no scan's name. Fill it in.")
    return [
        (
            f"{table}, line {row.line}",
            row.cells["image"],
            {t: row.cells[f"target {t}"] for t in present},
        )
        for row in rows
    ]


def listed_names(table: Path) -> list[str]:
    return [row.cells["image"] for row in read_table(table, {"image": IMAGE_HEADINGS})]


def folder_labels(target: str, names: Collection[str]) -> Labels:
    """A scan's class is its first folder, beneath train, val, test, and any that hold all."""
    paths = {
        name: [part for part in PurePosixPath(name).parent.parts if not is_split_name(part)]
        for name in names
    }
    while all(path[1:] for path in paths.values()) and len({p[0] for p in paths.values()}) == 1:
        paths = {name: path[1:] for name, path in paths.items()}
    known = {n: p for n, p in paths.items() if p and p[0].casefold() not in _UNLABELLED_FOLDERS}
    outer, inner = ({path[level] for path in known.values() if path[level:]} for level in (0, 1))
    pairs = {tuple(path[:2]) for path in known.values()}
    if min(len(outer), len(inner)) > 1 and pairs == set(product(outer, inner)):
        raise InputError(
            f"The folders {some(sorted(outer))} each hold {some(sorted(inner))}, so either may be "
            "the classes. Give a table as --labels; or, if the inner ones are series, --series."
        )
    return Labels([target], {n: {target: p[0]} for n, p in known.items()}, {n: n for n in known})
