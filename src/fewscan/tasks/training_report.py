"""A new model's metrics.json and report.html, whatever its task."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fewscan.cohort.cases import Case
from fewscan.cohort.splits import FEWEST_TO_HOLD_OUT, Split
from fewscan.errors import count
from fewscan.io.outputs import write_json
from fewscan.planning.draft import TUNED, SavedPlan
from fewscan.progress import log
from fewscan.report.figures import loss_curves
from fewscan.report.page import Cell, Picture, Section, Table, write_page
from fewscan.tasks.scored import whom
from fewscan.tasks.stages import RELEASE
from fewscan.training.hardware import Hardware
from fewscan.training.loop import History


@dataclass(frozen=True)
class Scored:
    """How a model did on one part of the held-out scans."""

    cases: Sequence[Case]
    verdict: str
    metrics: dict[str, Any]
    """For metrics.json: "scores", and whatever else the task has."""
    sections: Sequence[Section]
    brief: Table
    """Shown in place of `sections` where another part leads."""
    ranking: dict[str, float] = field(default_factory=dict)
    """The scores by which `tune` compares models, in order. Higher is better."""


def write_results(
    folder: Path,
    saved: SavedPlan,
    split: Split,
    validation: Scored | None,
    test: Scored | None,
    closing: Sequence[Section],
    *,
    chosen: Sequence[str] = (),
) -> None:
    """The test's scores lead, or else the validation's, which also made the `chosen` choices."""
    task, was_tuned = saved.task, any(d.reason == TUNED for d in saved.settings.values())
    choices = " and ".join([*chosen, *["the tuned settings"] * was_tuned])
    why = _validation_basis(split, validation, choices) if validation else ""
    none = (
        f"Fewer than {FEWEST_TO_HOLD_OUT} patients are labelled, or none could be spared, so none "
        "was held out. For a score, label more, or mark some as test in --cases. Until then, check "
        "the results by eye."
    )
    basis = (
        f"The final model, scored once on the test split: {whom(test.cases)}."
        if test
        else why or none
    )
    leading = test or validation
    content: dict[str, Any] = {
        "task": task,
        "split": "test" if test else "val" if validation else None,
    }
    content |= {"basis": basis} | (leading.metrics if leading else {"scores": []})
    sections = list(leading.sections) if leading else []
    if test and validation:
        content["validation"] = {"basis": why} | validation.metrics
        sections.append(Section("Validation", [why], validation.brief))
    if validation:
        content["ranking"] = validation.ranking
    headline = leading.verdict if leading else "No score"
    write_json(folder / "metrics.json", content)
    write_page(folder / "report.html", f"fewscan: {task}", headline, basis, [*sections, *closing])
    log.info("%s. %s", headline.rstrip("."), basis)


def _validation_basis(split: Split, validation: Scored, chosen: str) -> str:
    scans = whom(validation.cases)
    caveat = f" They chose {chosen}, so their score is optimistic." if chosen else ""
    if not split.drawn:
        return f"The final model, on the validation split, not trained on: {scans}.{caveat}"
    return (
        f"The model at {RELEASE:.0%} of its training, on {scans}, drawn by seed and held out "
        f"until then.{caveat} The final model went on to learn from them too."
    )


def run_sections(
    saved: SavedPlan,
    history: History,
    hardware: Hardware,
    scans: tuple[int, int],
    remarks: Sequence[str] = (),
) -> list[Section]:
    """`scans` counts the labelled and the unlabelled ones that were used."""
    story = (
        f"Method {saved.method}, seed {saved.seed}: {history.step} steps in "
        f"{history.seconds / 60:.1f} minutes on {hardware}, with "
        f"{count(scans[0], 'labelled scan')} and {scans[1]} unlabelled."
    )
    caption = "The loss on augmented training samples. It shows progress, not performance."
    rows = [
        [Cell(key), Cell(json.dumps(d.value)), Cell(d.reason)] for key, d in saved.settings.items()
    ]
    curves = Picture(loss_curves(history.losses), caption)
    return [
        Section("Training", [story, *remarks], pictures=[curves]),
        Section("Plan", table=Table(["Setting", "Value", "Why"], rows)),
    ]
