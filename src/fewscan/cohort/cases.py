"""What is known of each scan: its patient, centre and split."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from typing import Any

from fewscan.cohort.names import NameIndex, without_zeros
from fewscan.errors import InputError, Problems, some
from fewscan.io.layouts import Source, tables_in
from fewscan.io.origin import Origin
from fewscan.io.tables import Row, plain_heading, read_table
from fewscan.progress import log

IMAGE_HEADINGS = (
    *("image", "filename", "file", "imageid", "imagename", "imagepath", "filepath", "path"),
    *("seriesuid", "case", "caseid", "scan", "exam", "examid", "imageindex", "idcode", "id"),
    *("seriesinstanceuid", "sopinstanceuid", "studyinstanceuid", "accessionnumber", "accession"),
    *("patientid", "patient", "subjectid", "subject"),  # where each has one scan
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
    origin: Origin
    patient: str = ""
    """As the table or else the file spells it; blank if unknown."""
    centre: str = ""
    split: str = ""
    """train, val or test; blank if the table gives none, which in training means train."""

    @property
    def group(self) -> str:
        """Shared by scans that must stay on one side of a split."""
        return f"patient {_patient_key(self.patient)}" if self.patient else self.name


def is_case_heading(heading: str) -> bool:
    return any(plain_heading(heading) in known for known in _COLUMNS.values())


def is_split_name(text: str) -> bool:
    return _split_name(text) in _SPLITS


def _split_name(text: str) -> str:
    """'a. Training Set' and 'training_data' are 'training'."""
    return re.sub(r"^\w\. +|(?<=\w{3})[ _-]?(set|data|images)$", "", text.casefold())


def read_cases(
    images: Mapping[str, Origin],
    table: Path | None,
    *,
    labels: Sequence[Source] = (),
    labelled_as: Mapping[str, str] = {},
    expected: Collection[str] | None = None,
) -> list[Case]:
    """One case for each image. The cases `table` should list those `expected`: by default, all.

    Facts come from the files, their folders, the folders of their labels' names, the `labels`
    tables and the cases table. Later ones prevail. Of several tables given together, one named
    after a split gives that split, but never takes a scan out of a held-out one.
    """
    folders, labels_folders = splits_by_folder(images), splits_by_folder(labelled_as.values())
    cases = {}
    for name, origin in images.items():
        split = origin.split or folders.get(name) or labels_folders.get(labelled_as.get(name, ""))
        cases[name] = Case(name, origin, origin.patient, split=split or "")

    def take(source: Path, due: Collection[str], split: str = "") -> None:
        for name, facts in _listed(images, source, due).items():
            given: dict[str, Any] = {fact: text for fact, text in facts.items() if text}
            if split and cases[name].split in ("", "train"):
                given.setdefault("split", split)
            cases[name] = replace(cases[name], **given)

    groups = list(filter(None, map(tables_in, labels)))
    for tables in groups:
        for each in tables:
            take(each, (), _split_named(each) if len(tables) > 1 else "")
    if table:
        take(table, images if expected is None else expected)
    blamed = table or (some(groups[0]) if groups else "The scans' folders")
    return _split_by_patient(list(cases.values()), blamed)


def remark_on_unused_table(scans: Path, given: Iterable[Path | None]) -> None:
    """A cases.csv in or beside the scans' folder holds test scans out only if it is given."""
    used = {path.resolve() for path in given if path}
    for table in (scans / "cases.csv", scans.parent / "cases.csv"):
        if table.is_file() and table.resolve() not in used:
            log.warning("%s is not used. For its patients and splits, give it as --cases.", table)


def match_tables(
    names: Mapping[Path, Iterable[str]], scans: Collection[str]
) -> dict[Path, dict[str, str]]:
    """For each table, the scan that each of its `names` means, if there is one."""
    matched = {table: _match(list(own), table, scans) for table, own in names.items()}
    for first, second in combinations(filter(_split_named, matched), 2):
        shared = set(matched[first].values()) & set(matched[second].values())
        if shared and _split_named(first) != _split_named(second):
            raise InputError(
                f"{first} and {second.name}: both name {some(sorted(shared))}, but are of two "
                "splits. Give only the table of these scans, or the folder that holds both splits."
            )
    return matched


def _match(names: list[str], table: Path, scans: Collection[str]) -> dict[str, str]:
    """Where names repeat among the splits' folders, the table's own name says which is meant."""
    problems, split = Problems(), _split_named(table)
    matched = NameIndex(scans).match(names, table, problems)
    own = [name for name, each in splits_by_folder(scans).items() if split and each == split]
    if problems.found and own:
        problems = Problems()
        within = {name: scans[name] for name in own} if isinstance(scans, Mapping) else own
        matched = NameIndex(within).match(names, table, problems)
    problems.raise_any()
    return matched


def _split_named(table: Path) -> str:
    """The one split in a file's name, as in 'Grading_Testing Labels' or 'trainLabels'."""
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", table.stem)
    splits = {_SPLITS[word] for word in map(str.lower, words) if word in _SPLITS}
    return splits.pop() if len(splits) == 1 else ""


def _listed(
    images: Mapping[str, Origin], table: Path, expected: Collection[str]
) -> dict[str, dict[str, str]]:
    """The facts that a table gives of each scan."""
    problems, rows = Problems(), _with_split_column(read_table(table, _COLUMNS))
    if rows[0].headings["image"] in _COLUMNS["patient"]:
        _check_no_names(rows, NameIndex(images), table)
    matched = _match([row.cells["image"] for row in rows], table, images)
    listed: dict[str, dict[str, str]] = {}
    for row in rows:
        if name := matched.get(row.cells["image"]):
            where = f"{table}, line {row.line}"
            with problems.gather():
                facts = _facts(row, where)
                first = listed.setdefault(name, facts)
                if len({(_patient_key(f["patient"]), f["split"]) for f in (first, facts)}) > 1:
                    problems.add(
                        f"{where}: an earlier row says otherwise about {name}. Remove one."
                    )
    problems.raise_any()
    unlisted = [name for name in expected if name not in listed]
    strays = [row for row in rows if row.cells["image"] not in matched]
    _check_unlisted(table, unlisted, strays)
    return listed


def _check_no_names(rows: Sequence[Row], index: NameIndex, table: Path) -> None:
    """Patients may stand for their scans only if no other column names those."""
    for heading in rows[0].others:
        texts = {row.others[heading] for row in rows}
        if len(index.match(texts, table, Problems())) > max(2, 0.9 * len(rows)):
            raise InputError(
                f"{table}: no column is headed 'image', and '{heading}' may hold the scans' names. "
                "Put that heading above them."
            )


def _patient_key(patient: str) -> str:
    return without_zeros(patient.casefold())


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


def _facts(row: Row, where: str) -> dict[str, str]:
    split = row.cells.get("split", "")
    if not is_split_name(split):
        raise InputError(f"{where}: the split '{split}' is unknown. Use train, val or test.")
    patient = row.cells.get("patient", "")
    return {
        "patient": "" if patient == "removed" else patient,  # as in all of INbreast's rows
        "centre": row.cells.get("centre", ""),
        "split": _SPLITS[_split_name(split)],
    }


def _check_unlisted(table: Path, unlisted: list[str], strays: list[Row]) -> None:
    """A table may cover more scans than the folder, or fewer. Both at once is likely a typo."""
    if unlisted and strays:
        rows = some(f"'{row.cells['image']}' (line {row.line})" for row in strays)
        raise InputError(
            f"{table}: no scan matches {rows}, while {some(unlisted)} have no row. A misspelt "
            "name could put a scan in the wrong split. Correct the names, or add the missing rows."
        )
    if unlisted:
        log.warning(
            "%s has no row for %s, so only the files can tell their patients.",
            table,
            some(unlisted),
        )


def _split_by_patient(cases: list[Case], table: object) -> list[Case]:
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


def by_centre(cases: Sequence[Case]) -> dict[str, list[int]]:
    """The positions of each centre's cases. Empty unless there are several centres."""
    spelt = {case.centre.casefold(): case.centre or "unknown" for case in reversed(cases)}
    rows = defaultdict(list)
    for row, case in enumerate(cases):
        rows[spelt[case.centre.casefold()]].append(row)
    return dict(sorted(rows.items())) if len(rows) > 1 else {}
