"""Who is trained on, who is held out, and who is kept for the test."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from fewscan.cohort.cases import Case
from fewscan.errors import some
from fewscan.progress import log

FEWEST_TO_HOLD_OUT = 5
_HELD_OUT_SHARE = 0.2
_MOST_HELD_OUT = 40


@dataclass(frozen=True)
class Split:
    """Each part may hold labelled and unlabelled scans. No patient is in two parts."""

    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]
    drawn: bool
    """Whether fewscan drew the validation patients; if so they join training once scored."""

    @property
    def final_train(self) -> tuple[Case, ...]:
        return self.train + self.validation if self.drawn else self.train


def split_cases(
    cases: Sequence[Case], labelled: Collection[str], digests: Mapping[str, str], seed: int
) -> Split:
    """Follow the cases' own splits; if they hold no labelled validation scan, draw some.

    `labelled` holds names. Scans with the same digest are copies, and count as one patient.
    """
    groups = DisjointSet(case.group for case in cases)
    originals: dict[str, Case] = {}
    for case in cases:
        groups.merge(case.group, originals.setdefault(digests[case.name], case).group)

    taken: set[str] = set()
    parts: dict[str, list[Case]] = {}
    for part in ("test", "val", "train"):
        members = [case for case in cases if (case.split or "train") == part]
        if copies := [case.name for case in members if groups[case.group] in taken]:
            log.warning(
                "Left out, as their patient has a copy among the held-out scans: %s.", some(copies)
            )
        parts[part] = [case for case in members if groups[case.group] not in taken]
        taken |= {groups[case.group] for case in members}

    train, validation, test = parts["train"], parts["val"], tuple(parts["test"])
    candidates = list(dict.fromkeys(groups[c.group] for c in train if c.name in labelled))
    if any(c.name in labelled for c in validation) or len(candidates) < FEWEST_TO_HOLD_OUT:
        return Split(tuple(train), tuple(validation), test, drawn=False)
    count = min(round(len(candidates) * _HELD_OUT_SHARE), _MOST_HELD_OUT)
    held = {candidates[i] for i in np.random.default_rng(seed).permutation(len(candidates))[:count]}
    return Split(
        train=tuple(case for case in train if groups[case.group] not in held),
        validation=tuple(case for case in train if groups[case.group] in held),
        test=test,
        drawn=True,
    )
