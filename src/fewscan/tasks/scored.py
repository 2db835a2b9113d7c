"""Which scans `evaluate` scores, whatever the task, and how it says so."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fewscan.cohort.cases import Case, read_cases
from fewscan.cohort.files import Images, as_named
from fewscan.errors import InputError, count, some
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv, write_json
from fewscan.metrics.resampling import Estimate
from fewscan.progress import log
from fewscan.report.closing import Reporting
from fewscan.report.page import Page, Section
from fewscan.tasks import task_module
from fewscan.tasks.model_folder import DESCRIPTION
from fewscan.version import __version__

Entry = dict[str, Any]
"""One of the `scores` in metrics.json."""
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
    tried: Images, labelled_as: Mapping[str, str], tables: Sequence[Path], cases: Path | None
) -> list[Case]:
    """A case for each scan that was tried or is labelled, with the name that its label gives it."""
    images = tried | {name: as_named(name) for name in labelled_as if name not in tried}
    return read_cases(images, cases, labels=tables, labelled_as=labelled_as, expected=tried)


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
    notes: list[str] = [
        note(f"{why}, so not scored", names) for why, names in groups.items() if names
    ]
    if split == "train":
        notes.insert(0, "These patients were trained on, so this is not a measure of performance.")
    return chosen, notes


class Note(str):
    """A remark that names scans."""

    brief: str
    """The same without their names."""


def note(what: str, names: Sequence[str]) -> Note:
    made = Note(f"{what}: {count(len(names), 'scan')} ({some(names)}).")
    made.brief = f"{what}: {count(len(names), 'scan')}."
    return made


def score_entry(
    metric: str, target: str | None, name: str | None, estimate: Estimate, unit: str | None
) -> Entry:
    """`name` is the class's."""
    return {"metric": metric, "target": target, "class": name, **asdict(estimate), "unit": unit}


def check_any_labelled(
    tried: Collection[str], labelled: Iterable[str], labels: Path, table: Path
) -> None:
    if set(tried).isdisjoint(labelled):
        raise InputError(
            f"{labels}: no label here is for a scan in {table} ({some(sorted(tried))}). "
            "Name the scans alike in both."
        )


def in_one_line(verdict: str) -> str:
    return verdict.replace("\n", ". ").rstrip(".")


def deliver(
    metrics: dict[str, Any],
    cases: Sequence[Case],
    notes: Sequence[str],
    output: Path | None,
    reporting: Reporting,
    *,
    table: tuple[Sequence[str], Iterable[Mapping[str, Any]]],
    sections: Callable[[], list[Section]],
) -> dict[str, Any]:
    """Say what was scored, and write metrics.json, cases.csv from the `table`, and the report."""
    summary, lead = task_module(metrics["task"], "summary"), f"Scored on {whom(cases)}."
    metrics = {"task": metrics["task"], "basis": " ".join([lead, *notes])} | metrics
    verdict = summary.verdict(metrics["scores"])
    if output:
        brief = " ".join([lead, *(n.brief if isinstance(n, Note) else n for n in notes)])
        named = [each for each in notes if isinstance(each, Note)]
        parts = [*sections(), *[Section("Scans set apart", named, is_private=True)] * bool(named)]
        methods = f"Predictions were scored with fewscan {__version__}, on {whom(cases)}."
        parts += reporting.sections(f"{methods} {summary.METHODS}")
        page = Page("fewscan: scores", verdict, brief, parts, [summary.meaning(verdict)])
        with claim(output):
            write_json(output / "metrics.json", metrics)
            write_csv(output / "cases.csv", *table)
            page.write(output / "report.html", images=reporting.images)
    log.info("%s. %s", in_one_line(verdict), metrics["basis"])
    return metrics


def whom(cases: Sequence[Case]) -> str:
    scans = count(len(cases), "scan")
    if all(case.patient for case in cases):
        return f"{scans} of {count(len({case.group for case in cases}), 'patient')}"
    return f"{scans} (split by scan, as patients are unknown)"
