"""Which scans `evaluate` scores, whatever the task, and how it says so."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from fewscan.cohort.cases import Case, merge_cases, read_cases, splits_by_folder
from fewscan.errors import InputError, count, some
from fewscan.io.outputs import check_output, protect_inputs
from fewscan.tasks.model_folder import DESCRIPTION

_FILES = ("metrics.json", "cases.csv", "report.html")
_OUR_HEADERS = tuple(
    b"image,patient,centre," + rest
    for rest in (b"class,dice,", b"target,truth,", b"lesions,found,")
)


def check_scores_folder(output: Path, tables: Sequence[Path], *, overwrite: bool) -> None:
    """A model's report, and a user's own table, have the same names as the results."""
    check_output(output, overwrite=overwrite)
    protect_inputs((output / name for name in _FILES), [path for path in tables if path.is_file()])
    table = output / "cases.csv"
    is_foreign = table.exists() and not table.read_bytes().startswith(_OUR_HEADERS)
    if is_foreign or (output / DESCRIPTION).exists():
        raise InputError(
            f"{output}: it holds a model, or a cases.csv that fewscan did not write. "
            "Give the scores a folder of their own."
        )


def gather_cases(
    tried: Collection[str],
    labelled_as: Mapping[str, str],
    tables: Sequence[Path],
    cases: Path | None,
) -> list[Case]:
    """A case for each scan that was tried or is labelled, with the name that its label gives it.

    Facts come from the labels' folders, then from `tables`, then from `cases`; later ones prevail.
    """
    images = {name: Path(name) for name in (*tried, *labelled_as)}
    by_folder = splits_by_folder(labelled_as.values())
    found = [
        Case(n, path, split=by_folder.get(labelled_as.get(n, ""), "")) for n, path in images.items()
    ]
    readings = [read_cases(images, table, expected=()) for table in tables]
    return merge_cases(found, *readings, read_cases(images, cases, expected=tried))


def choose_scored(
    cases: Sequence[Case],
    has_label: Collection[str],
    tried: Collection[str],
    taught: Collection[str] = (),
) -> tuple[list[Case], list[str]]:
    """The cases to score, and a sentence on each group that is left out.

    Patients that the model has seen never share a mean with others, nor does one split with
    another. A held-out scan is due even if it was not `tried`: leaving out a hard one must not pay.
    """
    seen = {case.group for case in cases if case.name in taught}
    labelled = [case for case in cases if case.name in has_label]
    kinds = {case.name: "train" if case.group in seen else case.split for case in labelled}
    attempted = {kinds[name] for name in tried if name in kinds}
    split = next(split for split in ("test", "val", "", "train") if split in attempted)
    is_due = split in ("test", "val")
    chosen = [c for c in labelled if kinds[c.name] == split and (c.name in tried or is_due)]
    left = kinds.keys() - {case.name for case in chosen}
    groups = {
        "No label": [name for name in tried if name not in kinds],
        "No prediction": [name for name in kinds if name in left and name not in tried],
        f"Not in the {split} split" if split else "Patient trained on": [
            n for n in tried if n in left
        ],
    }
    notes = [note(f"{why}, so not scored", names) for why, names in groups.items() if names]
    if split == "train":
        notes.insert(0, "These patients were trained on, so this is not a measure of performance.")
    return chosen, notes


def note(what: str, names: Sequence[str]) -> str:
    return f"{what}: {count(len(names), 'scan')} ({some(names)})."


def whom(cases: Sequence[Case]) -> str:
    scans = count(len(cases), "scan")
    if all(case.patient for case in cases):
        return f"{scans} of {count(len({case.group for case in cases}), 'patient')}"
    return f"{scans} (split by scan, as patients are unknown)"
