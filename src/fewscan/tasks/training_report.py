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
from fewscan.tasks.request import Request
from fewscan.tasks.scored import whom
from fewscan.tasks.stages import RELEASE
from fewscan.training.hardware import Hardware
from fewscan.training.loop import History

_NO_SCORE = (
    f"Fewer than {FEWEST_TO_HOLD_OUT} patients are labelled, or none could be spared, so none was "
    "held out. For a score, label more, mark some as test in --cases, or give --folds. Until then, "
    "check the results by eye."
)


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
    request: Request,
    saved: SavedPlan,
    split: Split,
    validation: Scored | None,
    test: Scored | None,
    closing: Sequence[Section],
    *,
    chosen: Sequence[str] = (),
) -> None:
    """The test's scores lead; or else the folds'; or else the validation's, which made the
    `chosen` choices."""
    was_tuned = any(decision.reason == TUNED for decision in saved.settings.values())
    choices, parts = " and ".join([*chosen, *["the tuned settings"] * was_tuned]), {}
    if test:
        parts["test"] = test, f"The final model, scored once on the test split: {whom(test.cases)}."
    if request.crossed:
        folds, pooled = request.folds, request.crossed
        parts["cross_validation"] = (
            pooled,
            (
                f"Cross-validation in {folds} folds: {whom(pooled.cases)}, each predicted by a "
                "model that never saw it. The final model learnt from them all."
            ),
        )
    if validation:
        parts["validation"] = validation, _validation_basis(split, validation, choices)
    first = next(iter(parts), "")
    leading, basis = parts.pop(first, (None, _NO_SCORE))
    task, name = saved.task, {"validation": "val"}.get(first, first) or None
    content: dict[str, Any] = {"task": task, "split": name, "basis": basis}
    content |= leading.metrics if leading else {"scores": []}
    sections = list(leading.sections) if leading else []
    for key, (part, why) in parts.items():
        content[key] = {"basis": why} | part.metrics
        sections.append(Section(key.replace("_", "-").capitalize(), [why], part.brief))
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
