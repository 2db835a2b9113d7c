"""Matching the names that people give their scans."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from fewscan.errors import InputError, Problems, some
from fewscan.io.formats import without_suffix
from fewscan.io.origin import Alias, Origin

MASK_WORDS = r"masks?|gt|segs?|segmentations?|labels?"
_MASK_ENDING = re.compile(rf"(?<=[^/])[-_. ](?:{MASK_WORDS})(?:[-_ ]\d{{1,2}})?$")


def name_clashes(images: Mapping[str, Origin]) -> list[str]:
    """Problems with images that would share one mask, or one result."""
    stems = defaultdict(list)
    for name, path in images.items():
        stems[plain_name(name)].append(str(path))
    return [
        f"{' and '.join(paths)}: these differ only in format or letter case, so their labels and "
        "results would be confused. Rename or remove one."
        for paths in stems.values()
        if len(paths) > 1
    ]


class NameIndex:
    """Finds the scan that a mask's name, or a name in a table, refers to.

    Extension, letter case and the kind of slash do not count. Failing an exact match, leading
    folders may be missing on one side, and then leading zeros, which spreadsheets drop. Given
    each name's origin, its aliases count last; or first, for an `Alias`.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._tails: dict[str, list[str]] = defaultdict(list)
        self._numbers: dict[str, list[str]] = defaultdict(list)
        self._aliases: dict[str, list[str]] = defaultdict(list)
        for name in names:
            origin = names[name] if isinstance(names, Mapping) else None
            aliases = origin.aliases if isinstance(origin, Origin) else ()
            for alias in {without_zeros(t) for a in aliases if a for t in _tails(plain_name(a))}:
                self._aliases[alias].append(name)
            tails = _tails(plain_name(name))
            self._whole[tails[0]].append(name)
            self._numbers[without_zeros(tails[-1])].append(name)
            for tail in tails[1:]:
                self._tails[tail].append(name)

    def find(self, given: str, source: object) -> str | None:
        """The scan's name, or None. `source` says where `given` stands, for the error."""
        tails = _tails(plain_name(given))
        number = without_zeros(tails[0])
        aliased = self._aliases.get(number, [])
        attempts = [
            aliased if isinstance(given, Alias) else None,
            self._whole.get(tails[0]),
            self._tails.get(tails[0]),
            *(self._whole.get(tail) for tail in tails[1:]),
            sorted({*self._numbers.get(number, ()), *aliased}),
        ]
        matches = next(filter(None, attempts), None)
        if matches and len(matches) > 1:
            raise InputError(
                f"{source}: '{given}' could mean {some(matches)}. Give it the scan's whole name."
            )
        return matches[0] if matches else None

    def match(self, givens: Iterable[str], source: Path, problems: Problems) -> dict[str, str]:
        """The scan for each of `givens` that has one. Names in two folders never share one."""
        claims = defaultdict(list)
        for given in dict.fromkeys(givens):
            with problems.gather():
                if name := self.find(given, source):
                    claims[name].append(given)
        matched: dict[str, str] = {}
        for name, rivals in claims.items():
            if len({_folder(given) for given in rivals} - {""}) > 1:
                exact = [given for given in rivals if _folder(given) == _folder(name)]
                if not exact:
                    problems.add(
                        f"{source}: {name} could be {' or '.join(rivals[:3])}. Keep the folders in "
                        "the scans' names, or give only the part that belongs to these scans."
                    )
                rivals = exact or rivals[:1]
            matched |= dict.fromkeys(rivals, name)
        return matched

    def pair(self, files: Mapping[str, Origin], root: Path, problems: Problems) -> dict[str, str]:
        """For each scan that has one among `files`, that file's name.

        A mask goes with the scan that it refers to; or that of its name; or, if its name ends
        like _mask, that of the rest.
        """
        meant = {}
        for given, origin in files.items():
            readings = (*origin.drawn_on, given, without_mask_ending(given))
            with problems.gather():
                meant[given] = next((name for name in readings if self.find(name, origin)), given)
        matched, paired = self.match(meant.values(), root, problems), dict[str, str]()
        for given, name in (
            (given, matched[own]) for given, own in meant.items() if own in matched
        ):
            if paired.setdefault(name, given) != given:
                problems.add(
                    f"{files[given]}: this and {paired[name]} both match {name}. Keep one."
                )
        return paired


def without_mask_ending(name: str) -> str:
    return _MASK_ENDING.sub("", plain_name(name))


def without_zeros(text: str) -> str:
    """'007' and '7.0' are '7'; other text stays as it is."""
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", text)
    return number[1] if number else text


def plain_name(name: str) -> str:
    return unicodedata.normalize("NFC", without_suffix(name)).replace("\\", "/").casefold()


def _folder(name: str) -> str:
    return plain_name(name).rpartition("/")[0]


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
