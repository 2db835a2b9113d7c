"""One value for each named structure, whatever number each file happens to give it."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path

from fewscan.errors import InputError, some, unknown
from fewscan.io.formats import is_colour_name
from fewscan.io.layouts import layout_of
from fewscan.io.masks import Labelling, may_have_names, read_mask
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
        known = {
            old: values[_key(name)] for old, name in mask.names.items() if _key(name) in values
        }
        return mask.relabelled(known) if mask.names else mask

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
        is_number = re.fullmatch(r"\d+", str(ignore))
        skipped = [] if ignore is None or is_number else [str(ignore)]
        found = {_key(name): name for own in named.values() for name in own.values()}
        for name in (name for name in (*wanted, *skipped) if _key(name) not in found):
            if not found:
                raise InputError(f"These masks have no named segments, so none is '{name}'.")
            raise unknown("segment called", name, found.values())
        chosen = set(map(_key, (*wanted, *skipped))) if wanted or self.is_closed else set(found)
        names, values = dict(self.names), {_key(name): v for v, name in self.names.items()}
        renumbered = []
        for origin, own in named.items():
            for value, name in own.items():
                if _key(name) in chosen and _key(name) not in values:
                    free = next(n for n in count(1) if n not in names and n not in own)
                    values[_key(name)] = free if value in names else value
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
