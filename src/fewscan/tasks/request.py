"""What the user asked of a training run, and how that becomes a plan."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from fewscan.cohort.splits import Fold, Narrowing
from fewscan.errors import InputError, Problems, unknown
from fewscan.io.layouts import Source
from fewscan.planning.draft import Decision, Decisions, Draft, SavedPlan, because, check_overrides
from fewscan.planning.settings import EFFORTS
from fewscan.report.closing import Reporting
from fewscan.tasks.model_folder import read_description, read_taught

if TYPE_CHECKING:
    from fewscan.methods.base import Method
    from fewscan.tasks.training_report import Scored

Kind = TypeVar("Kind", bound="Method")
_INHERITED = "As in the model that this one continues."


@dataclass(frozen=True)
class Request:
    """The arguments of `fewscan.train`, which documents them."""

    task: str
    scans: Path
    labels: Path | None
    output: Path
    cases: Path | None
    method: str | None
    effort: str | None
    minutes: float | None
    spacing: tuple[float, ...] | None
    seed: int | None
    device: str
    threads: int | None
    encoder: str | None
    weights: str | None
    plan: Path | None
    settings: Mapping[str, Any]
    resume: bool
    overwrite: bool
    test_centre: str | None
    own: Mapping[str, Any]
    """The options that only some tasks take, as far as they were given."""
    started: float
    """On `time.monotonic`."""
    reporting: Reporting
    further_labels: tuple[Path, ...] = ()
    """Tables after the first."""
    from_model: Path | None = None
    budget: float | None = None
    """Keep the labels of only this many training patients; or, below 1, of this share."""
    trial_cache: Path | None = None
    """Set for a trial of `tune` or a fold, which scores no test scan. They share this folder."""
    fold: Fold | None = None
    folds: int | None = None
    crossed: "Scored | None" = None
    """The folds' pooled scores, for the final model's report."""

    @property
    def labels_or_scans(self) -> Path:
        """Without --labels, the scans' own folder may hold them."""
        return self.labels or self.scans

    @property
    def all_labels(self) -> Source:
        first = self.labels_or_scans
        return (first, *self.further_labels) if self.further_labels else first

    @property
    def narrowing(self) -> Narrowing:
        learnt = read_taught(self.from_model) if self.from_model else frozenset()
        return Narrowing(self.fold, self.budget, learnt)

    def check_own(self, *allowed: str) -> None:
        if unfit := sorted(self.own.keys() - set(allowed)):
            option = unfit[0].replace("_", "-")
            raise InputError(f"--{option} does not apply to the task {self.task}. Leave it out.")


@dataclass(frozen=True)
class Choices(Generic[Kind]):
    """A request's method, effort, seed and settings, checked."""

    name: str
    method: type[Kind]
    effort: str
    seed: int
    fixed: Decisions
    room: int = 1
    """How many of a CPU's batches the device holds."""
    speed: float = 1.0
    """The device's, as a share of what plans are sized for."""
    run: str = ""
    """The digest by which a run is recognised when it is resumed."""
    begun: Decisions | None = None
    """The plan of the unfinished run that this one carries on."""

    def draft(self, planner: Callable[[str, Decisions], Draft]) -> Draft:
        """The user's settings come first, then the method's, then the planner's."""
        if self.begun:
            return Draft(self.begun)
        effort = self.effort if self.effort in EFFORTS else "standard"
        planned = planner(effort, self.fixed).finish(self.method.Plan)
        own = self.method.settings(planned, self.effort)
        for key in ("network.architecture", "network.judge"):
            given = self.fixed.get(key)
            if (
                given
                and given.reason == _INHERITED
                and key in own
                and own[key].value != given.value
            ):
                raise InputError(
                    f"The model of --from has another network than {self.name} trains. "
                    "Give its own method, or leave --from out."
                )
        if effort == "thorough" and self.room > 1 and not self.method.has_paper_schedule:
            reason = "A GPU has room for larger batches, at the same steps."
            roomy = because(reason, "sampling", batch=self.room * planned.sampling.batch)
            own = roomy | because(reason, "schedule", steps=planned.schedule.steps) | own
        return planner(effort, own | self.fixed)


def check_choices(request: Request, methods: Mapping[str, type[Kind]]) -> Choices[Kind]:
    saved = SavedPlan.load(request.plan) if request.plan else None
    name = (request.method or (saved.method if saved else "auto")).lower()
    if name not in methods:
        raise unknown("method", name, methods)
    if saved and (saved.task, saved.method) != (request.task, name):
        raise InputError(
            f"{request.plan}: this plan is for the task {saved.task} and the method "
            f"{saved.method}. Use those, or leave the plan out."
        )
    method, effort = methods[name], (request.effort or "standard").lower()
    seed = request.seed if request.seed is not None else saved.seed if saved else 0
    problems = Problems()
    efforts = [*EFFORTS, *(["paper"] if method.has_paper_schedule else [])]
    if effort not in efforts:
        problems.add(str(unknown(f"effort of {name} called", effort, efforts)))
    if request.minutes is not None and not 0 < request.minutes < math.inf:
        problems.add(f"--minutes must be above 0, not {request.minutes:g}.")
    if not 0 < (share := request.own.get("sensitivity", 1)) <= 1:
        problems.add(f"--sensitivity is a share, such as 0.9, and cannot be {share:g}.")
    if seed < 0:
        problems.add(f"--seed must be 0 or more, not {seed}.")

    fixed = dict(saved.settings) if saved else {}
    if request.effort:
        fixed.pop("schedule.steps", None)
    if request.from_model:
        fixed |= _inherited(request.from_model, request.task)
    given = dict(request.settings)
    if request.encoder:
        given["network.encoder"] = request.encoder
    if request.weights:
        given["network.pretrained"] = request.weights != "none"
    with problems.gather():
        fixed = check_overrides(fixed, method.Plan, method.Options)
    with problems.gather():
        mine = {key: Decision(value, "Set by you.") for key, value in given.items()}
        fixed |= check_overrides(mine, method.Plan, method.Options)
    problems.raise_any()
    return Choices(name, method, effort, seed, fixed)


def _inherited(folder: Path, task: str) -> Decisions:
    """An earlier model's weights suit only its own network, and its own view of the scans."""
    own_task, content = read_description(folder)
    if own_task != task:
        raise InputError(f"{folder}: this model's task is {own_task}, not {task}. Give another.")
    return {
        f"{group}.{name}": Decision(value, _INHERITED)
        for group in ("preprocessing", "network")
        for name, value in content.get(group, {}).items()
    }
