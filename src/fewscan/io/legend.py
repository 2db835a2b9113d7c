"""One value for each named structure, whatever number each file happens to give it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from fewscan.errors import InputError, some, unknown
from fewscan.io.formats import is_colour_name
from fewscan.io.layouts import layout_of
from fewscan.io.masks import Labelling, Mask, may_have_names, read_mask
from fewscan.io.origin import Origin
from fewscan.parallel import try_files


@dataclass(frozen=True)
class Legend:
    """How a set of masks is read. Masks without names keep their values."""

    names: dict[int, str] = field(default_factory=dict)
    ignore: int | None = None
    """The value of voxels that nobody labelled."""
    is_closed: bool = False
    """Whether segments of other names are left out."""

    def read(self, origin: Origin, spacing: Sequence[float] | None = None) -> Labelling:
        mask = read_mask(origin, spacing)
        values = {_key(name): value for value, name in self.names.items()}
        if names := self._counting(mask.names):
            return mask.relabelled(
                {v: values[_key(n)] for v, n in names.items() if _key(n) in values}
            )
        background = self.names.get(0, "")
        if isinstance(mask, Mask) and re.fullmatch(r"#(..)\1\1", background):
            # A mask of that grey alone has no colours to go by.
            return replace(mask, layers=mask.layers * (mask.layers != int(background[-2:], 16)))
        return mask

    def _counting(self, names: dict[int, str]) -> dict[int, str]:
        """Where the values have names already, a palette's colours are mere decoration."""
        is_named = not all(map(is_colour_name, self.names.values()))
        return {} if is_named and all(map(is_colour_name, names.values())) else names

    def title(self, value: int) -> str:
        return f"{self.names[value]} ({value})" if value in self.names else f"Label {value}"

    def including(
        self, masks: Iterable[Origin], wanted: Sequence[str] = (), ignore: int | str | None = None
    ) -> "Legend":
        """With a value for each name in `masks`, or each `wanted` one: its own, where that is free.

        `ignore` is a value, or a segment's name or colour.
        """
        masks = list(masks)
        named, _ = try_files(_names_in, masks, "Reading the segments' names")  # errors come later
        named = {origin: self._counting(own) for origin, own in named.items()}
        is_number = re.fullmatch(r"\d+", str(ignore))
        skipped = [] if ignore is None or is_number else [str(ignore)]
        found = {_key(name): name for own in named.values() for name in own.values()}
        for name in (name for name in (*wanted, *skipped) if _key(name) not in found):
            if not found:
                raise InputError(f"These masks have no named segments, so none is '{name}'.")
            raise unknown("segment called", name, found.values())
        chosen = set(map(_key, (*wanted, *skipped))) if wanted or self.is_closed else set(found)
        # Without black, each file takes its commonest colour for the background. Most are right.
        guesses = Counter(own.get(0, "") for own in named.values() if own).most_common(1)
        background = guesses[0][0] if guesses else ""
        names = dict(self.names) or ({0: background} if background else {})
        values, renumbered = {_key(name): value for value, name in names.items()}, []
        taken = {0, self.ignore, int(is_number[0]) if is_number else None}
        for origin, own in named.items():
            for value, name in own.items():
                if _key(name) in chosen and _key(name) not in values:
                    free = next(n for n in count(1) if n not in {*names, *own, *taken})
                    values[_key(name)] = free if value in names or not value else value
                    names[values[_key(name)]] = name
                if values.get(_key(name), value) != value and not is_colour_name(name):
                    renumbered.append(origin)
        if renumbered and (bare := [origin for origin, own in named.items() if not own]):
            raise InputError(
                f"{some(bare)}: the values here have no names, while those of {renumbered[0]} and "
                "others are matched by name and differ. Save all masks with their segments' names."
            )
        ignored = values[_key(skipped[0])] if skipped else int(is_number[0]) if is_number else None
        return replace(
            self,
            names=dict(sorted(names.items())),
            ignore=self.ignore if ignored is None else ignored,
            is_closed=self.is_closed or bool(wanted),
        )


def legend_of(labels: Path) -> Legend:
    """What a folder's dataset.json says of its masks."""
    layout = layout_of(labels)
    return Legend(layout.names, layout.ignore) if layout else Legend()


def _names_in(origin: Origin) -> dict[int, str]:
    return read_mask(origin).names if may_have_names(origin) else {}


def _key(name: str) -> str:
    return " ".join(name.casefold().replace("_", " ").split())
