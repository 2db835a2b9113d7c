"""Exams of several series, such as three planes, recognised by the files' names."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from fewscan.cohort.cases import is_split_name
from fewscan.cohort.names import NameIndex
from fewscan.errors import InputError, some
from fewscan.io.formats import without_suffix
from fewscan.io.origin import Origin
from fewscan.progress import log

Exams = dict[str, tuple[Origin, ...]]
"""Each exam's files, in the order of the series."""
_MOST_SERIES = 8
_NO_SERIES = re.compile(r"seg|mask|label|^gt$|^roi$|^\d{1,3}$")


def group_exams(images: dict[str, Origin], series: Sequence[str]) -> tuple[Exams, dict[str, str]]:
    """The complete exams, and what is wrong with each of the others.

    Files of other series are passed over. Without `series`, each file is an exam.
    """
    if not series:
        return {name: (path,) for name, path in images.items()}, {}
    found: dict[str, dict[str, list[Origin]]] = defaultdict(lambda: defaultdict(list))
    wanted = [name.casefold() for name in series]
    others = []
    for name, path in images.items():
        if reading := next((r for r in _readings(name) if r[2] in wanted), None):
            found[reading[1]][reading[2]].append(path)
        else:
            others.append(name)
    if not found:
        raise InputError(
            f"No file belongs to the series {some(series, 8)} (found: {some(images)}). Name them "
            f"like {series[0]}/exam1.nii.gz, exam1/{series[0]}.nii.gz or exam1_{series[0]}.nii.gz."
        )
    if others:
        log.warning("Passed over, as in none of the series %s: %s.", some(series, 8), some(others))
    exams, faults = {}, {}
    for exam, files in sorted(found.items()):
        if odd := [name for name in wanted if len(files[name]) != 1]:
            faults[exam] = (
                f"{exam}: this exam has {len(files[odd[0]])} files of the series {odd[0]}. "
                f"Give it one each of {some(series, 8)}, or remove it."
            )
        else:
            exams[exam] = tuple(files[name][0] for name in wanted)
    return exams, faults


def guess_series(images: dict[str, Origin], listed: Iterable[str]) -> tuple[str, ...]:
    """The series, if a table's `listed` names are those of exams and not of single files."""
    names = list(dict.fromkeys(listed))
    if _matches(images, names) > len(names) / 2:
        return ()
    for way in ("folder", "file", "ending"):
        readings = [r for name in images for r in _readings(name) if r[0] == way]
        exams, counts = {exam for _, exam, _ in readings}, Counter(name for *_, name in readings)
        series = sorted(name for name, count in counts.items() if count > len(exams) / 2)
        plausible = 1 < len(series) <= _MOST_SERIES and not any(map(is_split_name, series))
        if plausible and _matches(exams, names) > len(names) / 2:
            if doubtful := [name for name in series if _NO_SERIES.search(name)]:
                raise InputError(
                    f"Each name in the table stands for several files ({some(series, 8)}), but "
                    f"{some(doubtful)} may be masks or single slices. Name the series to use, as "
                    "in --series t1,t2; or give each file a row of its own, with its patient."
                )
            return tuple(series)
    return ()


def _readings(name: str) -> Iterator[tuple[str, str, str]]:
    """Each way to read a file's name as an exam and a series."""
    path = PurePosixPath(name)
    stem = without_suffix(path.name)
    if path.parent.name:
        yield "folder", str(path.parent.parent / path.name), path.parent.name.casefold()
        yield "file", str(path.parent), stem.casefold()
    for cut in reversed(list(re.finditer(r"(?<=.)[-_ .]", stem))[-2:]):
        way = "longer ending" if re.search(r"[-_ .]", stem[cut.end() :]) else "ending"
        yield way, str(path.parent / stem[: cut.start()]), stem[cut.end() :].casefold()


def _matches(known: Iterable[str], names: Sequence[str]) -> int:
    index, count = NameIndex(known), 0
    for name in names:
        try:
            count += index.find(name, "") is not None
        except InputError:  # it could mean several
            continue
    return count
