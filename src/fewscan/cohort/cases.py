"""What is known of each scan: its patient, centre and split."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fewscan.cohort.files import NameIndex, without_zeros
from fewscan.errors import InputError, Problems, some
from fewscan.io.tables import Row, plain_heading, read_table
from fewscan.progress import log

IMAGE_HEADINGS = (
    *("image", "filename", "file", "imageid", "imagename", "imagepath", "filepath", "path"),
    *("seriesuid", "case", "caseid", "scan", "exam", "examid", "imageindex", "idcode", "id"),
)
_COLUMNS = {
    "image": IMAGE_HEADINGS,
    "patient": (
        "patient",
        "patientid",
        "patients",
        "subject",
        "subjectid",
        "patientno",
        "patientnumber",
    ),
    "centre": ("centre", "center", "site"),
    "split": ("split",),
}
_FACTS = ("patient", "centre", "split")
_SPLITS = {
    "": "",
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass(frozen=True)
class Case:
    name: str
    """The scan's path below the scans folder, with its extension."""
    path: Path
    patient: str = ""
    """As the table spells it; blank if unknown."""
    centre: str = ""
    split: str = ""
    """train, val or test; blank if the table gives none, which in training means train."""

    @property
    def group(self) -> str:
        """Shared by scans that must stay on one side of a split."""
        return f"patient {without_zeros(self.patient.casefold())}" if self.patient else self.name


def is_case_heading(heading: str) -> bool:
    return any(plain_heading(heading) in known for known in _COLUMNS.values())


def is_split_name(text: str) -> bool:
    return _split_name(text) in _SPLITS


def _split_name(text: str) -> str:
    """'a. Training Set' and 'training_data' are 'training'."""
    return re.sub(r"^\w\. +|(?<=\w{3})[ _-]?(set|data|images)$", "", text.casefold())


def read_cases(
    images: dict[str, Path], table: Path | None, *, expected: Collection[str] | None = None
) -> list[Case]:
    """One case for each image. The table should list those `expected`: by default, all."""
    by_folder = splits_by_folder(images)
    plain = {name: Case(name, path, split=by_folder.get(name, "")) for name, path in images.items()}
    if table is None:
        return list(plain.values())
    problems, rows = Problems(), _with_split_column(read_table(table, _COLUMNS))
    matched = NameIndex(images).match((row.cells["image"] for row in rows), table, problems)
    problems.raise_any()
    listed: dict[str, Case] = {}
    for row in rows:
        if name := matched.get(row.cells["image"]):
            where = f"{table}, line {row.line}"
            with problems.gather():
                case = _case(plain[name], row, where)
                first = listed.setdefault(name, case)
                if (first.group, first.split) != (case.group, case.split):
                    problems.add(
                        f"{where}: an earlier row says otherwise about {name}. Remove one."
                    )
    problems.raise_any()
    unlisted = [name for name in (images if expected is None else expected) if name not in listed]
    _check_unlisted(table, unlisted, [row for row in rows if row.cells["image"] not in matched])
    return split_by_patient(list((plain | listed).values()), table)


def merge_cases(first: Sequence[Case], *later: Sequence[Case]) -> list[Case]:
    """Several readings of the same scans as one. What a later one says prevails."""
    merged = list(first)
    for reading in later:
        merged = [
            replace(old, **{fact: getattr(new, fact) or getattr(old, fact) for fact in _FACTS})
            for old, new in zip(merged, reading, strict=True)
        ]
    return merged


def splits_by_folder(names: Iterable[str]) -> dict[str, str]:
    """Folders called train, val and test, at any depth, unless one of the last two holds all."""
    splits = {
        name: next(
            filter(None, (_SPLITS.get(_split_name(part)) for part in name.split("/")[:-1])), ""
        )
        for name in names
    }
    return {} if set(splits.values()) in ({"val"}, {"test"}) else splits


def _with_split_column(rows: list[Row]) -> list[Row]:
    """A column of train, val and test is the split, whatever its heading."""
    for heading in rows[0].others if "split" not in rows[0].cells else ():
        values = [row.others.get(heading, "") for row in rows]
        if any(values) and all(map(is_split_name, values)):
            return [
                replace(r, cells=r.cells | {"split": v}) for r, v in zip(rows, values, strict=True)
            ]
    return rows


def _case(plain: Case, row: Row, where: str) -> Case:
    split = row.cells.get("split", "")
    if not is_split_name(split):
        raise InputError(f"{where}: the split '{split}' is unknown. Use train, val or test.")
    patient, centre = row.cells.get("patient", ""), row.cells.get("centre", "")
    return Case(plain.name, plain.path, patient, centre, _SPLITS[_split_name(split)] or plain.split)


def _check_unlisted(table: Path, unlisted: list[str], strays: list[Row]) -> None:
    """A table may cover more scans than the folder, or fewer. Both at once is likely a typo."""
    if unlisted and strays:
        rows = some(f"'{row.cells['image']}' (line {row.line})" for row in strays)
        raise InputError(
            f"{table}: no scan matches {rows}, while {some(unlisted)} have no row. A misspelt "
            "name could put a scan in the wrong split. Correct the names, or add the missing rows."
        )
    if unlisted:
        log.warning("%s has no row for %s: each counts as its own patient.", table, some(unlisted))


def split_by_patient(cases: list[Case], table: Path) -> list[Case]:
    """A blank split follows the patient's other scans."""
    splits: dict[str, dict[str, Case]] = defaultdict(dict)
    for case in cases:
        if case.split:
            splits[case.group][case.split] = case
    if divided := [found for found in splits.values() if len(found) > 1]:
        raise InputError(
            *(
                f"{table}: one patient is in several splits "
                f"({', '.join(f'{case.name} in {split}' for split, case in found.items())}), "
                "which would flatter the scores. Give all of a patient's scans one split."
                for found in divided
            )
        )
    return [replace(case, split=next(iter(splits[case.group]), "")) for case in cases]
