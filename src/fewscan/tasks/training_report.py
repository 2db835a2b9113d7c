"""A new model's metrics.json and report.html, whatever its task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fewscan.cohort.cases import Case
from fewscan.cohort.splits import FEWEST_TO_HOLD_OUT, Split
from fewscan.errors import count
from fewscan.io.outputs import write_json
from fewscan.metrics.resampling import Draws
from fewscan.planning.draft import TUNED
from fewscan.progress import log
from fewscan.report.figures import loss_curves
from fewscan.report.page import Page, Picture, Section, Table
from fewscan.tasks import task_module
from fewscan.tasks.benefit import Benefit
from fewscan.tasks.checkup import examine, plan_section
from fewscan.tasks.model_folder import read_taught
from fewscan.tasks.request import Request
from fewscan.tasks.scored import in_one_line, whom
from fewscan.tasks.stages import RELEASE
from fewscan.training.loop import History
from fewscan.version import __version__

_NO_SCORE = (
    f"No patient could be held out: that takes at least {FEWEST_TO_HOLD_OUT} labelled ones that "
    "are new to the model, and one that training can spare. For a score, label more, mark some "
    "as test in --cases, or give --folds. Until then, check the results by eye."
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
    ranking: dict[str, float]
    """The scores by which `tune` compares models, in order. Higher is better."""
    metric: str
    """The leading score's name."""
    draws: Draws
    """That score over resampled patients, for paired differences."""


@dataclass
class Account:
    """What a run has to say of itself."""

    chosen: list[str] = field(default_factory=list)
    """What the validation scans chose."""
    remarks: list[str] = field(default_factory=list)
    sections: list[Section] = field(default_factory=list)
    benefit: Benefit | None = None
    unlabelled: int = 0
    history: History = field(default_factory=History)
    seconds: float = 0.0


def write_results(
    folder: Path,
    request: Request,
    setup: Any,
    account: Account,
    validation: Scored | None,
    test: Scored | None,
) -> None:
    """The test's scores lead; or else the folds'; or else the validation's."""
    parts = {}
    if test:
        parts["test"] = test, f"The final model, scored once on the test split: {whom(test.cases)}."
    if pooled := request.crossed:
        how = "each predicted by a model that never saw it. The final model learnt from them all."
        basis = f"Cross-validation in {request.folds} folds: {whom(pooled.cases)}, {how}"
        parts["cross_validation"] = pooled, basis + _tuning_caveat(setup)
    if validation:
        parts["validation"] = validation, _validation_basis(setup, account, validation)
    parts = {k: (part, why + _earlier_caveat(request)) for k, (part, why) in parts.items()}
    first = next(iter(parts), "")
    leading, basis = parts.pop(first, (None, _NO_SCORE))
    task, name = request.task, {"validation": "val"}.get(first, first) or None
    content: dict[str, Any] = {"task": task, "split": name, "basis": basis}
    content |= leading.metrics if leading else {"scores": []}
    content["training"] = {"steps": account.history.step, "seconds": round(account.seconds, 1)}
    sections = list(leading.sections) if leading else []
    if account.benefit:
        content["unlabelled_scans"] = account.benefit.content()
        sections.append(account.benefit.section())
    for key, (part, why) in parts.items():
        content[key] = {"basis": why} | part.metrics
        sections.append(Section(key.replace("_", "-").capitalize(), [why], part.brief))
    if validation:
        content["ranking"] = validation.ranking
    headline, summary = leading.verdict if leading else "No score", task_module(task, "summary")
    sections += [*examine(setup.dataset, request.scans).sections(), *account.sections]
    sections += _closing(request, setup, account, f"{basis} {summary.METHODS}" if leading else "")
    write_json(folder / "metrics.json", content)
    page = Page(f"fewscan: {task}", headline, basis, sections, [summary.meaning(headline)])
    page.write(folder / "report.html", images=request.reporting.images)
    log.info("%s. %s", in_one_line(headline), basis)


def _earlier_caveat(request: Request) -> str:
    if not request.from_model:
        return ""
    seen = "without their labels" if read_taught(request.from_model) else "with their labels"
    return f" The model that it continues may have seen them {seen}, which would flatter the score."


def _tuning_caveat(setup: Any) -> str:
    was_tuned = any(decision.reason == TUNED for decision in setup.saved.settings.values())
    return " Its settings were tuned on some of them, so the score is optimistic." * was_tuned


def _validation_basis(setup: Any, account: Account, validation: Scored) -> str:
    split: Split = setup.dataset.split
    scans, benefit = whom(validation.cases), account.benefit
    choices = [*account.chosen, *["the stage to keep"] * bool(benefit)]
    chosen = " and ".join(filter(None, [", ".join(choices[:-1]), *choices[-1:]]))
    caveat = f" They chose {chosen}, so their score is optimistic." if chosen else ""
    caveat += _tuning_caveat(setup)
    if not split.drawn:
        return f"The final model, on the validation split, not trained on: {scans}.{caveat}"
    if benefit and benefit.is_harm:
        return f"The kept stage, on {scans}, drawn by seed and held out from it.{caveat}"
    return (
        f"The model at {RELEASE:.0%} of its training, on {scans}, drawn by seed and held out "
        f"until then.{caveat} The final model went on to learn from them too."
    )


def _closing(request: Request, setup: Any, account: Account, scoring: str) -> list[Section]:
    saved, dataset, history = setup.saved, setup.dataset, account.history
    labelled = count(len(dataset.labelled(dataset.split.final_train)), "labelled scan")
    story = (
        f"Method {saved.method}, seed {saved.seed}: {history.step} steps in "
        f"{account.seconds / 60:.1f} minutes on {setup.model.hardware}, with "
        f"{labelled} and {account.unlabelled} unlabelled."
    )
    caption = "The loss on augmented training samples. It shows progress, not performance."
    curves = Picture(loss_curves(history.losses), caption)
    values = {key.split(".")[1]: decision.value for key, decision in saved.settings.items()}
    names = (values.get(key) for key in ("encoder", "probe", "judge_encoder"))
    encoders = [name for name in names if name and values["pretrained"]]
    is_taught = saved.method == "auto" and account.unlabelled
    weights = f"pretrained weights ({', '.join(encoders)})" if encoders else "random weights"
    methods = (
        f"We trained a model to {request.task} scans with fewscan {__version__} (method "
        f"{saved.method}), on {labelled} and {account.unlabelled} unlabelled, starting from "
        f"{'an earlier model' if request.from_model else weights}. "
        f"{task_module(request.task, 'held_out').describe(setup.plan)} Intensities were normalised "
        f"by the rule '{values['normalisation']}'. Training took {history.step} steps of "
        f"{values['batch']} augmented samples, with the {values['optimiser']} optimiser at a peak "
        f"rate of {values['rate']:g} and seed {saved.seed}. "
        f"{'Unlabelled scans were labelled by the model itself, in rounds. ' * bool(is_taught)}"
        f"{scoring}"
    )
    used = [saved.method, *["pseudo-labels"] * bool(is_taught)]
    used += [values.get(key) for key in ("architecture", "optimiser", "normalisation")]
    return [
        Section("Training", [story, *account.remarks], pictures=[curves]),
        plan_section(saved.settings),
        *request.reporting.sections(methods.strip(), used, encoders),
    ]
