"""Bringing a target's predictions and labels onto one list of classes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.errors import InputError, some
from fewscan.io.cells import number
from fewscan.io.masks import MOST_CLASSES
from fewscan.tasks.classify.labels import Labels, class_key, class_order, grades_between
from fewscan.tasks.classify.predictions import Column, Predicted
from fewscan.tasks.classify.scores import Outcomes


def align(
    target: Column,
    chosen: Sequence[Case],
    labels: Labels,
    order: Sequence[str] | None,
    table: Path,
    *,
    known: Sequence[str] = (),
) -> Outcomes:
    """`known` are the model's own classes in order, where fewscan made the predictions."""
    name = target.name
    cases = [case for case in chosen if name in labels.by_scan[case.name]]
    if not cases:
        raise InputError(
            f"{table}: no scored scan has a label for {name}. Leave it out with --target."
        )
    found = [predicted for case in cases if (predicted := target.by_scan.get(case.name))]
    if len(found) < len(cases):
        missing = some(case.name for case in cases if not target.by_scan.get(case.name))
        raise InputError(
            f"{table}: it has no {name} for {missing}, and leaving hard scans out would flatter "
            "the score. Predict them, or remove them from the labels."
        )
    true, called = [labels.by_scan[case.name][name] for case in cases], [p.name for p in found]
    columns = list(found[0].probabilities)
    every_label = [classes[name] for classes in labels.by_scan.values() if name in classes]
    _check_names(table, name, every_label, called, columns, order or ())

    names = [*true, *called, *columns]
    if target.graded and not order and None in map(number, known):
        order = known
    graded = bool(order) or (target.graded and (bool(known) or len(_keys(names)) > 2))
    absent = grades_between(names) if graded and not (order or columns) else []
    classes = class_order([*names, *absent], order, name, graded=graded)
    if len(classes) > MOST_CLASSES:
        raise InputError(
            f"{table}: {name} has {len(classes)} classes; the limit is {MOST_CLASSES}. Merge some."
        )
    index = {class_key(each): place for place, each in enumerate(classes)}
    ends = [[index.get(class_key(end), -1) for end in each.ends] for each in found]
    has_ranges = graded and all(len(own) == 2 and -1 not in own for own in ends)
    return Outcomes(
        target=name,
        classes=classes,
        graded=graded,
        cases=cases,
        truth=np.array([index[class_key(each)] for each in true]),
        predicted=np.array([index[class_key(each)] for each in called]),
        probabilities=_probabilities(found, index) if columns else None,
        directions=None if found[0].direction is None else np.array([p.direction for p in found]),
        ranges=np.array(ends) if has_ranges else None,
    )


def _keys(names: Sequence[str]) -> set[str]:
    return {class_key(name) for name in names}


def _check_names(
    table: Path,
    target: str,
    labelled: Sequence[str],
    called: Sequence[str],
    columns: Sequence[str],
    order: Sequence[str],
) -> None:
    """Two ways to name the same classes would score a good model as a bad one."""
    true, found, listed = _keys(labelled), _keys(called), _keys(columns)
    strangers = found - true - listed - _keys(order)
    is_fraction = any(not (number(key) or 0.0).is_integer() for key in strangers)
    if (strangers and (is_fraction or true - found)) or (listed and listed.isdisjoint(true)):
        raise InputError(
            f"{table}: it calls the classes of {target} {some(sorted(found | listed), 8)}, but the "
            f"labels call them {some(sorted(true), 8)}. Use the same names in both, and in the "
            f"columns {target}_p_CLASS; or, for grades, list them all with --order."
        )


def _probabilities(found: Sequence[Predicted], index: dict[str, int]) -> np.ndarray:
    """(cases, classes). A class without a column has NaN, unless it is the other of two."""
    given = [index[class_key(name)] for name in found[0].probabilities]
    probabilities = np.full((len(found), len(index)), np.nan)
    probabilities[:, given] = [list(predicted.probabilities.values()) for predicted in found]
    if len(index) == 2 and len(given) == 1:
        probabilities[:, 1 - given[0]] = 1 - probabilities[:, given[0]]
    return probabilities
