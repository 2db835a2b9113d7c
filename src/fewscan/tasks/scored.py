"""Which scans `evaluate` scores, whatever the task, and how it says so."""

from collections.abc import Collection, Sequence
from pathlib import Path

from fewscan.cohort.cases import Case
from fewscan.errors import InputError, count, some
from fewscan.io.outputs import check_output, protect_inputs
from fewscan.tasks.model_folder import DESCRIPTION

FILES = ("metrics.json", "cases.csv", "report.html")


def check_scores_folder(output: Path, tables: Sequence[Path], *, overwrite: bool) -> None:
    """A model's report, and a user's own table, have the same names as the results."""
    check_output(output, overwrite=overwrite)
    protect_inputs((output / name for name in FILES), [path for path in tables if path.is_file()])
    is_foreign = (output / "cases.csv").exists() and not (output / "metrics.json").exists()
    if is_foreign or (output / DESCRIPTION).exists():
        raise InputError(
            f"{output}: it holds a model, or a cases.csv that fewscan did not write. "
            "Give the scores a folder of their own."
        )


def choose_scored(
    labelled: Sequence[Case], tried: Collection[str], taught: Collection[str] = ()
) -> tuple[list[Case], list[str]]:
    """The cases to score, and a sentence on each group that is left out.

    Scans that the model has seen never share a mean with others, nor does one split with another.
    A held-out scan is due even if it was not `tried`: leaving out a hard one must not pay.
    """
    kinds = {case.name: "train" if case.name in taught else case.split for case in labelled}
    attempted = {kinds[name] for name in tried if name in kinds}
    split = next(split for split in ("test", "val", "", "train") if split in attempted)
    is_due = split in ("test", "val")
    chosen = [c for c in labelled if kinds[c.name] == split and (c.name in tried or is_due)]
    left = kinds.keys() - {case.name for case in chosen}
    groups = {
        "No label": [name for name in tried if name not in kinds],
        "No prediction": [name for name in kinds if name in left and name not in tried],
        f"Not in the {split} split" if split else "Trained on": [n for n in tried if n in left],
    }
    notes = [note(f"{why}, so not scored", names) for why, names in groups.items() if names]
    if split == "train":
        notes.insert(0, "These are training scans, so this is not a measure of performance.")
    return chosen, notes


def note(what: str, names: Sequence[str]) -> str:
    return f"{what}: {count(len(names), 'scan')} ({some(names)})."


def whom(cases: Sequence[Case]) -> str:
    scans = count(len(cases), "scan")
    if all(case.patient for case in cases):
        return f"{scans} of {count(len({case.group for case in cases}), 'patient')}"
    return f"{scans} (split by scan, as patients are unknown)"
