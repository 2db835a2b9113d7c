"""What a training run is to predict: its targets, their classes, and the finding."""

from collections.abc import Sequence
from pathlib import Path

from fewscan.cohort.cases import IMAGE_HEADINGS, is_case_heading, is_split_name
from fewscan.errors import InputError, Problems, count, some
from fewscan.io.masks import MOST_CLASSES
from fewscan.io.tables import plain_heading, read_table
from fewscan.planning.classification_settings import Target
from fewscan.tasks.classify.labels import (
    Labels,
    class_key,
    class_order,
    folder_labels,
    grades_between,
    order_for,
    read_labels,
)
from fewscan.tasks.request import Request

_FINDINGS = ("1", "yes", "positive", "present", "abnormal")


def training_labels(request: Request, exams: dict[str, Path]) -> Labels:
    source, wanted = request.labels or request.scans, request.own.get("target", ())
    if request.labels is None or source.is_dir():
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
    else:
        labels = read_labels(source, _columns(source, wanted), exams)
    if strays := [labels.names[name] for name in labels.by_scan if name not in exams]:
        raise InputError(
            f"{source}: no scan in {request.scans} matches {some(map(repr, strays), 8)}. Correct "
            f"the names (the scans have ones like '{next(iter(exams))}'), or remove these rows."
        )
    return labels


def _columns(table: Path, wanted: Sequence[str]) -> list[str]:
    """The table's own spelling of each target. Without any, its only other column."""
    rows = read_table(table, {"image": IMAGE_HEADINGS})
    headings = {plain_heading(heading): heading for heading in rows[0].others if heading}
    if absent := [name for name in wanted if plain_heading(name) not in headings]:
        raise InputError(
            f"{table}: it has no column {some(map(repr, absent))}. Beside the scans' names, its "
            f"columns are {some(map(repr, headings.values()), 30) or 'none'}. Give one as --target."
        )
    others = [
        heading
        for heading in headings.values()
        if not is_case_heading(heading) and not all(is_split_name(r.others[heading]) for r in rows)
    ]
    if not wanted and len(others) != 1:
        raise InputError(
            f"{table}: say which column to predict, with --target. Its filled columns of labels "
            f"are {some(map(repr, others), 30) or 'none'}."
        )
    return list({plain_heading(name): name.strip() for name in wanted or others}.values())


def make_targets(request: Request, labels: Labels, trained: Sequence[str]) -> tuple[Target, ...]:
    """Classes come from the scans that are `trained` on. The others need only fit their order."""
    source, graded = request.labels or request.scans, request.task == "grade"
    problems, targets = Problems(), []
    for name in labels.targets:
        every = [classes[name] for classes in labels.by_scan.values() if name in classes]
        own = [each[name] for scan in trained if name in (each := labels.by_scan.get(scan, {}))]
        with problems.gather():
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
            if len(classes) > min(MOST_CLASSES, max(12, len(own) // 2)):
                raise InputError(
                    f"{source}: {name} has {len(classes)} classes among "
                    f"{count(len(own), 'labelled scan')}, too many to learn (the limit is "
                    f"{MOST_CLASSES}, with two scans each). Merge some, or choose another --target."
                )
            targets.append(Target(name=name, classes=tuple(classes), graded=graded))
    problems.raise_any()
    return tuple(targets)


def findings(request: Request, targets: Sequence[Target]) -> dict[str, int]:
    """For each target that has it, the index of the class that is the finding."""
    positive, sensitivity = request.own.get("positive"), request.own.get("sensitivity")
    if sensitivity is not None and not 0 < sensitivity <= 1:
        raise InputError(f"--sensitivity is a share, such as 0.9, and cannot be {sensitivity:g}.")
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
