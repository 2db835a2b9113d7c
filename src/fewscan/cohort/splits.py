"""Who is trained on, who is held out, and who is kept for the test."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.errors import InputError, some, unknown
from fewscan.progress import log

FEWEST_TO_HOLD_OUT = 5
_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 40
_MOST_HELD_OUT_OF_CLASSES = 150  # a class says less of a model than a mask does


class Fold(NamedTuple):
    """The share of the training patients that takes the test split's place."""

    which: int
    of: int
    seed: int


@dataclass(frozen=True)
class Narrowing:
    fold: Fold | None = None
    budget: float | None = None
    """Keep the labels of only this many training patients; or, below 1, of this share."""
    learnt: Collection[str] = ()
    """Digests of the scans that the starting model has learnt, and that so can score nothing."""


@dataclass(frozen=True)
class Split:
    """Each part may hold labelled and unlabelled scans. No patient is in two parts."""

    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]
    drawn: bool
    """Whether fewscan drew the validation patients; if so they join training once scored."""
    units: Mapping[str, str]
    """For each case's name, what it shares with its patient's other scans and with their copies."""
    withheld: frozenset[str] = frozenset()
    """The scans whose labels a budget leaves out."""

    @property
    def final_train(self) -> tuple[Case, ...]:
        return self.train + self.validation if self.drawn else self.train


def split_cases(
    cases: Sequence[Case],
    labelled: Collection[str],
    digests: Mapping[str, str],
    seed: int,
    classes: Mapping[str, Collection[Hashable]] | None = None,
    narrowing: Narrowing = Narrowing(),
) -> Split:
    """Follow the cases' own splits; if they hold no labelled validation scan, draw some.

    `labelled` holds names. Scans with the same digest are copies, and count as one patient.
    Given each labelled scan's `classes`, the draw is stratified.
    """
    from scipy.cluster.hierarchy import DisjointSet  # slow to import, and predict needs no split

    groups = DisjointSet(case.group for case in cases)
    originals: dict[str, Case] = {}
    for case in cases:
        groups.merge(case.group, originals.setdefault(digests[case.name], case).group)

    units = {case.name: groups[case.group] for case in cases}
    taken: set[str] = set()
    parts: dict[str, list[Case]] = {}
    for part in ("test", "val", "train"):
        members = [case for case in cases if (case.split or "train") == part]
        if copies := [case.name for case in members if groups[case.group] in taken]:
            log.warning(
                "Left out, as they or their patient are among the held-out scans too: %s.",
                some(copies),
            )
        parts[part] = [case for case in members if groups[case.group] not in taken]
        taken |= {groups[case.group] for case in members}

    train, validation, test = parts["train"], parts["val"], tuple(parts["test"])
    shown: dict[str, set[Hashable]] = defaultdict(set)
    for case in (case for case in train if case.name in labelled):
        shown[groups[case.group]].update(classes[case.name] if classes else ())
    learnt = {groups[case.group] for case in cases if digests[case.name] in narrowing.learnt}
    if spent := [case.name for case in (*validation, *test) if groups[case.group] in learnt]:
        raise InputError(
            f"{some(spent)}: held out here, but the model of --from has learnt from the same "
            "patients, which would flatter the score. Mark them as train."
        )
    if fold := narrowing.fold:
        fresh = {patient: own for patient, own in shown.items() if patient not in learnt}
        tested = _fold(_shuffled(fresh, fold.seed), fold.which, fold.of)
        test = tuple(case for case in train if groups[case.group] in tested)
        train = [case for case in train if groups[case.group] not in tested]
    else:
        tested = set()
    shown = {p: own for p, own in _shuffled(shown, seed).items() if p not in tested}
    shown = _within_budget(shown, narrowing.budget)
    withheld = frozenset(c.name for c in train if groups[c.group] not in shown) & set(labelled)
    shown = {patient: own for patient, own in shown.items() if patient not in learnt}
    count = round(len(shown) * _HELD_OUT_SHARE)
    if any(c.name in labelled for c in validation) or len(shown) < FEWEST_TO_HOLD_OUT:
        held = set()
    elif classes is None:
        held = set(list(shown)[: min(count, _MOST_HELD_OUT)])
    else:
        held = _stratified(shown, min(count, _MOST_HELD_OUT_OF_CLASSES))
    if not held:
        return Split(tuple(train), tuple(validation), test, False, units, withheld)
    return Split(
        train=tuple(case for case in train if groups[case.group] not in held),
        validation=tuple(case for case in train if groups[case.group] in held),
        test=test,
        drawn=True,
        units=units,
        withheld=withheld,
    )


def _shuffled(shown: Mapping[str, set[Hashable]], seed: int) -> dict[str, set[Hashable]]:
    items = list(shown.items())
    return dict(items[index] for index in np.random.default_rng(seed).permutation(len(items)))


def _within_budget(
    shown: dict[str, set[Hashable]], budget: float | None
) -> dict[str, set[Hashable]]:
    """Each class's first patient comes first, so a larger budget holds a smaller one."""
    if budget is None:
        return shown
    size = int(budget) if budget >= 1 else max(1, round(budget * len(shown)))
    if size > len(shown):
        raise InputError(f"--budget {size} needs that many labelled patients, not {len(shown)}.")
    firsts = {each: patient for patient, own in reversed(shown.items()) for each in own}.values()
    kept = set(sorted(shown, key=lambda patient: patient not in firsts)[:size])
    return {patient: own for patient, own in shown.items() if patient in kept}


def _fold(shown: Mapping[str, set[Hashable]], which: int, folds: int) -> set[str]:
    """Deal the patients out in turn, by their rarest class."""
    if len(shown) < folds:
        raise InputError(f"--folds {folds} needs that many labelled patients, not {len(shown)}.")
    totals = Counter(each for classes in shown.values() for each in classes)
    rarest = {
        p: min(((totals[c], repr(c)) for c in own), default=(0, "")) for p, own in shown.items()
    }
    return set(sorted(shown, key=rarest.__getitem__)[which::folds])


def _stratified(shown: Mapping[str, set[Hashable]], count: int) -> set[str]:
    """About `count` patients, with each class's share of them, the rarest class first.

    A class of two or more patients has one on each side, and none loses its last to the draw.
    """
    totals = Counter(each for classes in shown.values() for each in classes)
    held: set[str] = set()
    taken: Counter[Hashable] = Counter()
    for wanted in sorted(totals, key=lambda each: (totals[each], repr(each))):
        due = max(1, round(totals[wanted] * count / len(shown)))
        for patient, classes in shown.items():
            is_spare = all(taken[each] + 1 < totals[each] for each in classes)
            if taken[wanted] < due and wanted in classes and patient not in held and is_spare:
                held.add(patient)
                taken.update(classes)
    return held


def hold_out_centre(cases: Sequence[Case], centre: str | None) -> list[Case]:
    """Make one centre's scans the test split. Other centres' test scans stay unused."""
    if centre is None:
        return list(cases)
    there = {case for case in cases if case.centre.casefold() == centre.strip().casefold()}
    if not there:
        names = sorted({case.centre for case in cases} - {""})
        if not names:
            raise InputError("--test-centre needs a column called centre. Add it to the table.")
        raise unknown("centre", centre, names)
    kept = [case for case in cases if case in there or case.split != "test"]
    return [replace(case, split="test") if case in there else case for case in kept]
