"""`fewscan check`: what was found, what is odd, and what training would do. It needs no PyTorch."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from fewscan.cohort.cases import Case
from fewscan.cohort.familiar import Familiar
from fewscan.cohort.fingerprint import ScanFacts
from fewscan.cohort.splits import Split
from fewscan.errors import count, some, unknown
from fewscan.io.layouts import layout_of, tables_in
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv
from fewscan.planning.draft import Decisions
from fewscan.planning.settings import EFFORTS
from fewscan.progress import log
from fewscan.report.page import Cell, Page, Section, Table
from fewscan.tasks import task_module
from fewscan.tasks.request import Request

_PAGE, _TABLE = "check.html", "scans.csv"
_RARE = 0.05
_TILES = 24
_VOXELS_A_SECOND = 3e7  # read twice and prepared, on two cores


class Checked(Protocol):
    """What every task's dataset tells."""

    @property
    def split(self) -> Split: ...

    def is_labelled(self, case: Case) -> bool: ...

    def facts(self) -> Mapping[Case, Sequence[ScanFacts]]: ...

    def label_summary(self) -> dict[str, str]:
        """Of the training scans."""
        ...


@dataclass(frozen=True, repr=False)
class Findings:
    summary: dict[str, str]
    """Each subject, in words. It names no scan."""
    warnings: dict[str, list[str]]
    """By the scan's name."""

    def __repr__(self) -> str:
        lines = [f"{subject}: {text}" for subject, text in self.summary.items()]
        odd = [f"Check {name}: {'; '.join(own)}." for name, own in self.warnings.items()]
        more = [f"And {len(odd) - 10} more to check."] * (len(odd) > 10)
        return "\n".join([*lines, *odd[:10], *more])

    def sections(self) -> list[Section]:
        rows = [[Cell(subject), Cell(text)] for subject, text in self.summary.items()]
        odd = [[Cell(name), Cell("; ".join(own))] for name, own in self.warnings.items()]
        worrying = Section(
            "Scans to check", table=Table(["Scan", "Why"], odd[:200]), is_private=True
        )
        return [Section("Data", table=Table(["", "Found"], rows)), *[worrying] * bool(odd)]


def examine(dataset: Checked, scans: Path) -> Findings:
    facts, split, layout = dataset.facts(), dataset.split, layout_of(scans)
    every = [each for own in facts.values() for each in own]
    patients = {case.group for case in facts if case.patient}
    whose = f"of {count(len(patients), 'patient')}" if patients else "of unknown patients"
    summary = {
        "Scans": f"{len(facts)}, {whose}" + (f", laid out as {layout.name}" if layout else "")
    }
    parts = {"Training": split.final_train, "Validation": split.validation, "Test": split.test}
    for name, part in ((name, part) for name, part in parts.items() if part):
        labelled = sum(map(dataset.is_labelled, part))
        drawn = ", drawn from training" * (name == "Validation" and split.drawn)
        summary[name] = f"{labelled} labelled and {len(part) - labelled} unlabelled{drawn}"
    if not any(map(dataset.is_labelled, split.validation + split.test)):
        summary["Held out"] = "no labelled scan, so there is no score without --folds"
    summary |= dataset.label_summary()
    for subject, names in {
        "Centres": [case.centre for case in facts],
        "Modalities": [each.modality or "CT, by its values" * each.hounsfield for each in every],
    }.items():
        if any(names):
            summary[subject] = tally(name or "unknown" for name in names)
    axes = np.flatnonzero(np.max([each.shape for each in every], axis=0) > 1)[::-1]
    channels = "colour" if every[0].colour else count(every[0].channels, "channel")
    summary["Size"] = f"{_ranges([each.shape for each in every], axes)}, {channels}"
    if every[0].unit == "mm":
        summary["Spacing"] = f"{_ranges([each.spacing for each in every], axes)} mm"
    return Findings(summary, _warnings(facts, split))


def tally(names: Iterable[str]) -> str:
    return some((f"{name} ({n})" for name, n in Counter(names).most_common()), 12)


def check(request: Request, output: Path | None) -> Findings:
    task, effort = task_module(request.task, "checkup"), (request.effort or "standard").lower()
    request.check_own(*task.OPTIONS)
    if effort not in EFFORTS:
        raise unknown("effort called", effort, EFFORTS)
    if output:
        check_output(output, overwrite=request.overwrite)
        tables = [*tables_in(request.all_labels), request.cases]
        protect_inputs([output / _TABLE], filter(None, tables))
    dataset = task_module(request.task, "dataset").load_dataset(request, request.seed or 0)
    findings, draft = examine(dataset, request.scans), task.draft(request, dataset, effort, {})
    plan, facts = draft.finish(task.Plan), dataset.facts()
    voxels = sum(np.prod(each.shape) * each.channels for own in facts.values() for each in own)
    seconds = task.seconds(plan, dataset) + voxels / _VOXELS_A_SECOND
    findings.summary["Training time"] = (
        f"about {count(max(1, round(seconds / 60)), 'minute')} for {plan.schedule.steps} steps on "
        "two cores with native bfloat16, and about three times that without"
    )
    log.info("%s\nPlan:\n%s", findings, main_choices(draft.decisions, task.SHOWN))
    if output:
        page = _page(task, dataset, findings, draft.decisions, images=request.reporting.images)
        rows = _rows(dataset, findings)
        with claim(output):
            write_csv(output / _TABLE, list(rows[0]), rows)
            page.write(output / _PAGE, images=request.reporting.images)
    log.info(f"Report: {output / _PAGE}" if output else "For a contact sheet, add -o FOLDER.")
    return findings


def main_choices(decisions: Decisions, shown: Sequence[str]) -> str:
    by_name = {key.split(".")[1]: decision for key, decision in decisions.items()}
    chosen = ((name, by_name[name]) for name in shown if name in by_name)
    return "\n".join(f"  {name} = {json.dumps(d.value)}. {d.reason}" for name, d in chosen)


def plan_section(decisions: Decisions) -> Section:
    rows = [[Cell(k), Cell(json.dumps(d.value)), Cell(d.reason)] for k, d in decisions.items()]
    table = Table(["Setting", "Value", "Why"], rows)
    return Section("Plan", table=table, folded="Each setting, with its reason")


def _ranges(rows: Sequence[Sequence[float]], axes: np.ndarray) -> str:
    ends = ([f"{end:.4g}" for end in (min(own), max(own))] for own in np.transpose(rows)[axes])
    return " x ".join(low if low == high else f"{low}–{high}" for low, high in ends)


def _warnings(facts: Mapping[Case, Sequence[ScanFacts]], split: Split) -> dict[str, list[str]]:
    found, copies = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    used = {*split.train, *split.validation, *split.test}
    kinds = [Familiar.of(series, _RARE) for series in zip(*facts.values(), strict=True)]
    for case, own in facts.items():
        twins = copies["".join(each.digest for each in own)]
        found[case.name] += [f"it is identical to {twins[0]}"] if twins else []
        twins.append(case.name)
        if case not in used:
            found[case.name].append("it is left out, as it or its patient is held out too")
        for kind, each in zip(kinds, own, strict=True):
            found[case.name] += [*each.notes, *(f"unlike most, {d}" for d in kind.doubts(each))]
    return {name: own for name, own in found.items() if own}


def _rows(dataset: Checked, findings: Findings) -> list[dict[str, Any]]:
    split = dataset.split
    parts = {"train": split.train, "val": split.validation, "test": split.test}
    roles = {case: name for name, part in parts.items() for case in part}
    return [
        {"image": case.name, "patient": case.patient, "centre": case.centre}
        | {"role": roles.get(case, "left out"), "labelled": int(dataset.is_labelled(case))}
        | {"warning": "; ".join(findings.warnings.get(case.name, ()))}
        for case in dataset.facts()
    ]


def _page(
    task: Any, dataset: Checked, findings: Findings, plan: Decisions, *, images: bool
) -> Page:
    split = dataset.split
    # Looking at test scans would steer the user.
    odd = [case for case in split.train + split.validation if case.name in findings.warnings]
    labelled = list(filter(dataset.is_labelled, split.final_train))
    spread = labelled[:: max(1, len(labelled) // _TILES)]
    shown = list(dict.fromkeys([*odd[: _TILES // 3], *spread, *split.train]))[:_TILES]
    note = "See that each label lies on its structure. Scans to check come first."
    tiles = [task.tile(dataset, case) for case in shown if images]
    sheet = Section("Contact sheet", [note], viewers=tiles, tiles="small", is_private=True)
    verdict = (
        f"{count(len(dataset.facts()), 'scan')} can be used; {len(findings.warnings)} to check"
    )
    basis = f"Training would take {findings.summary['Training time']}."
    sections = [*findings.sections(), sheet, plan_section(plan)]
    return Page("fewscan: check", verdict, basis, sections)
