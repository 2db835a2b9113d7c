"""What a training run is to predict: its targets, their classes, and the finding."""

import re
from collections.abc import Sequence
from pathlib import Path

from fewscan.cohort.cases import IMAGE_HEADINGS, is_case_heading, is_split_name, match_tables
from fewscan.cohort.files import Images
from fewscan.errors import InputError, Problems, count, some
from fewscan.io.layouts import layout_of, tables_in
from fewscan.io.masks import MOST_CLASSES
from fewscan.io.tables import plain_heading, read_table
from fewscan.planning.classification_settings import Target
from fewscan.tasks.classify.labels import (
    Labels,
    class_key,
    class_order,
    folder_labels,
    grades_between,
    listed_names,
    order_for,
    read_labels,
)
from fewscan.tasks.request import Request

_FINDINGS = ("1", "yes", "positive", "present", "abnormal")


def training_labels(request: Request, exams: Images) -> Labels:
    source, wanted = request.labels_or_scans, request.own.get("target", ())
    if tables := tables_in(request.all_labels):
        labels = read_labels(request.all_labels, _columns(tables, wanted), exams)
        # Even with no label, a misspelt row may be meant to hold a scan out.
        listed = {table: listed_names(table) for table in tables}
        for table, matched in match_tables(listed, exams).items():
            _check_strays(table, [n for n in listed[table] if n not in matched], request, exams)
        return labels
    if len(wanted) > 1:
        raise InputError(f"{source}: folders give one target. For several, give a table.")
    name = wanted[0] if wanted else "grade" if request.task == "grade" else "class"
    is_own = source.resolve() == request.scans.resolve()
    labels = folder_labels(name, exams) if is_own else read_labels(source, [name], exams)
    if not labels.by_scan:
        raise InputError(
            f"{source}: no labels were found. Give --labels with a table of each scan's class, "
            "or put the scans in folders named by class."
        )
    strays = [labels.names[name] for name in labels.by_scan if name not in exams]
    _check_strays(source, strays, request, exams)
    return labels


def _check_strays(source: Path, strays: Sequence[str], request: Request, exams: Images) -> None:
    if names := some(map(repr, dict.fromkeys(strays)), 8):
        raise InputError(
            f"{source}: no scan in {request.scans} matches {names}. Correct "
            f"the names (the scans have ones like '{next(iter(exams))}'), or remove these rows."
        )


def _columns(tables: Sequence[Path], wanted: Sequence[str]) -> list[str]:
    """Each wanted target once. Without any, the tables' only other column.

    Those of a public data set are all targets.
    """
    rows = [row for table in tables for row in read_table(table, {"image": IMAGE_HEADINGS})]
    headings = {
        plain_heading(heading): heading for row in rows for heading in row.others if heading
    }
    if absent := [name for name in wanted if plain_heading(name) not in headings]:
        raise InputError(
            f"{some(tables)}: it has no column {some(map(repr, absent))}. Beside the scans' names, "
            f"its columns are {some(map(repr, headings.values()), 30) or 'none'}. "
            "Give one as --target."
        )
    others = [
        heading
        for heading in headings.values()
        if not is_case_heading(heading)
        and not all(is_split_name(row.others.get(heading, "")) for row in rows)
    ]
    if not wanted and len(others) != 1 and not layout_of(tables[0]):
        raise InputError(
            f"{some(tables)}: say which column to predict, with --target. Its filled columns of "
            f"labels are {some(map(repr, others), 30) or 'none'}."
        )
    return list({plain_heading(name): name.strip() for name in wanted or others}.values())


def make_targets(request: Request, labels: Labels, trained: Sequence[str]) -> tuple[Target, ...]:
    """Classes come from the scans that are `trained` on. The others need only fit their order."""
    source, graded = request.labels_or_scans, request.task == "grade"
    problems, targets = Problems(), []
    for name in labels.targets:
        every = [classes[name] for classes in labels.by_scan.values() if name in classes]
        own = [each[name] for scan in trained if name in (each := labels.by_scan.get(scan, {}))]
        with problems.gather():
            if clash := [
                t
                for t in labels.targets
                if re.fullmatch(
                    rf"(?i){re.escape(name)}_(score|direction|low|high|confidence|p_.*)", t
                )
            ]:
                raise InputError(
                    f"{source}: {clash[0]} is also what a column of {name}'s predictions would be "
                    "called. Rename it."
                )
            order = order_for(request.own.get("order"), name, every, labels.targets)
            class_order(every, order, name, graded=graded)
            if len({class_key(each) for each in own}) < 2:
                found = f"only the class '{own[0]}'" if own else "no label"
                raise InputError(
                    f"{source}: the training scans have {found} for {name}. "
                    "Label scans of at least two classes."
                )
            absent = grades_between(own) if graded and not order else []
            classes = class_order([*own, *absent], order, name, graded=graded)
            if graded and not order:
                _check_codes(source, name, classes, own)
            if len(classes) > min(MOST_CLASSES, max(12, len(own) // 2)):
                raise InputError(
                    f"{source}: {name} has {len(classes)} classes among "
                    f"{count(len(own), 'labelled scan')}, too many to learn (the limit is "
                    f"{MOST_CLASSES}, with two scans each). Merge some, or choose another --target."
                )
            targets.append(Target(name=name, classes=tuple(classes), graded=graded))
    problems.raise_any()
    return tuple(targets)


def _check_codes(source: Path, target: str, grades: Sequence[str], found: Sequence[str]) -> None:
    """A lone 9 or 99 above 0, 1 and 2 is more likely to mean ungradable than very severe."""
    keys = set(map(class_key, found))
    *usual, last = (place for place, grade in enumerate(grades) if class_key(grade) in keys)
    if len(usual) > 1 and last - usual[-1] > max(3, usual[-1]):
        raise InputError(
            f"{source}: {target} jumps from {grades[usual[-1]]} to {grades[last]}. If that is a "
            "code for ungradable, leave those cells blank; if a grade, list them all with --order."
        )


def findings(request: Request, targets: Sequence[Target]) -> dict[str, int]:
    """For each target that has it, the index of the class that is the finding."""
    positive, sensitivity = request.own.get("positive"), request.own.get("sensitivity")
    if positive is None and sensitivity is None:
        return {}
    keys = _FINDINGS if positive is None else (class_key(str(positive)),)
    found = {
        target.name: index
        for target in targets
        for index, name in enumerate(target.classes)
        if class_key(name) in keys and (positive is not None or len(target.classes) == 2)
    }
    if not found:
        classes = some(dict.fromkeys(name for target in targets for name in target.classes), 12)
        raise InputError(f"Say which class is the finding: --positive with one of {classes}.")
    if lowest := [t.name for t in targets if t.graded and found.get(t.name) == 0]:
        raise InputError(
            f"--positive means that grade or above, and {positive} is the lowest of {lowest[0]}. "
            "Give a higher one."
        )
    return found
