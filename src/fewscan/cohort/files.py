"""Finding image files, and matching the names that people give them."""

import os
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from fewscan.errors import InputError, Problems, some
from fewscan.io.formats import SUFFIXES, image_suffix, without_suffix


def find_images(
    root: Path, *, skip: Iterable[Path] = (), may_be_empty: bool = False
) -> dict[str, Path]:
    """The images in or below `root`, by relative name, in order. Hidden files are passed over."""
    if not root.exists():
        raise InputError(f"{root}: there is no such file or folder. Check the path.")
    if not root.is_dir():
        found = {root.name: root} if image_suffix(root) else {}
    else:
        found = {path.relative_to(root).as_posix(): path for path in _walk(root, skip)}
    if not found and not may_be_empty:
        raise InputError(f"{root}: no image was found here. fewscan reads {', '.join(SUFFIXES)}.")
    return dict(sorted(found.items()))


def name_clashes(images: dict[str, Path]) -> list[str]:
    """Problems with images that would share one mask, or one result."""
    stems = defaultdict(list)
    for name, path in images.items():
        stems[_plain(name)].append(str(path))
    return [
        f"{' and '.join(paths)}: these differ only in format or letter case, so their labels and "
        "results would be confused. Rename or remove one."
        for paths in stems.values()
        if len(paths) > 1
    ]


def _walk(root: Path, skip: Iterable[Path]) -> Iterable[Path]:
    seen = {path.resolve() for path in skip} | {root.resolve()}
    for folder, subfolders, files in os.walk(root, followlinks=True):
        wanted = []
        for name in sorted(subfolders):
            target = Path(folder, name).resolve()
            if not name.startswith((".", "__MACOSX")) and target not in seen:
                seen.add(target)  # a link may lead back to a folder above
                wanted.append(name)
        subfolders[:] = wanted
        yield from (Path(folder, f) for f in files if image_suffix(f) and not f.startswith("."))


class NameIndex:
    """Finds the scan that a mask's name, or a name in a table, refers to.

    Extension, letter case and the kind of slash do not count. Failing an exact match, leading
    folders may be missing on one side, and then leading zeros, which spreadsheets drop.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self._whole: dict[str, list[str]] = defaultdict(list)
        self._tails: dict[str, list[str]] = defaultdict(list)
        self._numbers: dict[str, list[str]] = defaultdict(list)
        for name in names:
            tails = _tails(_plain(name))
            self._whole[tails[0]].append(name)
            self._numbers[without_zeros(tails[-1])].append(name)
            for tail in tails[1:]:
                self._tails[tail].append(name)

    def find(self, given: str, source: object) -> str | None:
        """The scan's name, or None. `source` says where `given` stands, for the error."""
        tails = _tails(_plain(given))
        attempts = [
            self._whole.get(tails[0]),
            self._tails.get(tails[0]),
            *(self._whole.get(tail) for tail in tails[1:]),
            self._numbers.get(without_zeros(tails[0])),
        ]
        matches = next(filter(None, attempts), None)
        if matches and len(matches) > 1:
            raise InputError(
                f"{source}: '{given}' could mean {some(matches)}. Give it the scan's folder too."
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

    def pair(self, files: dict[str, Path], root: Path, problems: Problems) -> dict[str, str]:
        """For each scan that has one among `files`, that file's name."""
        paired: dict[str, str] = {}
        for given, name in self.match(files, root, problems).items():
            if paired.setdefault(name, given) != given:
                problems.add(
                    f"{files[given]}: this and {paired[name]} both match {name}. Keep one."
                )
        return paired


def without_zeros(text: str) -> str:
    """'007' and '7.0' are '7'; other text stays as it is."""
    number = re.fullmatch(r"0*(\d+)(?:[.,]0+)?", text)
    return number[1] if number else text


def _plain(name: str) -> str:
    return unicodedata.normalize("NFC", without_suffix(name)).replace("\\", "/").casefold()


def _folder(name: str) -> str:
    return _plain(name).rpartition("/")[0]


def _tails(name: str) -> list[str]:
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
