"""Taking a trainer through a method's stages, and letting held-out patients in near the end."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fewscan import team
from fewscan.cohort.cases import Case
from fewscan.cohort.splits import Split
from fewscan.methods.base import Method, Stage
from fewscan.training.loop import Draw, Trainer
from fewscan.training.tensors import save_tensors

RELEASE = 0.7
"""The progress at which the model is kept for scoring, and drawn validation patients join in."""
_NAMES = {"none": "labels only", "raw": "with unlabelled scans", "pseudo": "with pseudo-labels"}


@dataclass(frozen=True)
class Round:
    """A stage, with who takes part in it."""

    number: int
    stage: Stage
    start: float
    cases: Sequence[Case]
    weights: Path
    """The averaged model as it was when the round began."""


def plan_rounds(
    method: Method,
    split: Split,
    work: Path,
    is_unlabelled: Callable[[Case], bool],
    stops: Sequence[float] = (),
) -> list[Round]:
    """`stops` are further points of progress at which the weights are kept."""
    rounds: list[Round] = []
    start = 0.0
    stages = method.stages()
    changes = {method.plan.schedule.freeze_norms, RELEASE if split.drawn else 1.0, *stops} - {0}
    for end in sorted({stage.end for stage in stages} | changes):
        stage = replace(next(stage for stage in stages if stage.end >= end), end=end)
        cases = split.final_train if start >= RELEASE else split.train
        if not any(map(is_unlabelled, cases)):
            stage = replace(stage, unlabelled="none")
        rounds.append(Round(len(rounds), stage, start, cases, weights_at(work, start)))
        start = end
    return rounds


def weights_at(work: Path, progress: float) -> Path:
    return work / f"average-at-{progress}.safetensors"


def run_rounds(
    trainer: Trainer, rounds: Sequence[Round], work: Path, batches: Callable[[Round], Draw]
) -> None:
    """`batches` may use a round's `weights`: a resumed run then gets the very same batches."""
    for this in rounds:
        ending = weights_at(work, this.stage.end)
        if trainer.history.progress < this.stage.end:
            label = f"Stage {this.number + 1} of {len(rounds)}, {_NAMES[this.stage.unlabelled]}"
            trainer.run(this.stage, batches(this), label)
        elif team.by_leader(ending.exists):
            continue
        team.by_leader(partial(_keep, trainer, ending))


def _keep(trainer: Trainer, weights: Path) -> None:
    save_tensors(weights, trainer.learner.average.state_dict())
    trainer.save()
