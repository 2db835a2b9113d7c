"""The training loop."""

import json
import math
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils.tensorboard import SummaryWriter

from fewscan import team
from fewscan.errors import DivergedError
from fewscan.methods.base import Method, Stage
from fewscan.progress import log, progress_bar
from fewscan.training.hardware import Hardware, keep_freed_memory
from fewscan.training.learner import Learner, learning_rate
from fewscan.training.pace import STEPS_A_RECORD, Pace
from fewscan.training.stepper import Batch, Stepper
from fewscan.training.tensors import load_tensors, save_tensors

Draw = Callable[[np.random.Generator], Batch]
"""Makes one batch, with no source of chance but the generator."""


@dataclass
class History:
    step: int = 0
    progress: float = 0.0
    seconds: float = 0.0
    """Spent by the command until the last checkpoint."""
    losses: dict[str, list[tuple[int, float]]] = field(default_factory=dict)


class Trainer:
    """Trains a network stage by stage, and carries on from its checkpoint if there is one.

    Each step's chance comes from the seed and the step's number alone. So a checkpoint needs no
    random state, and a resumed run repeats the unbroken one exactly.
    """

    def __init__(
        self,
        network: nn.Module,
        method: Method,
        hardware: Hardware,
        *,
        seed: int,
        checkpoint: Path,
        logs: Path,
        started: float,
        minutes: float | None,
    ) -> None:
        keep_freed_memory()
        self.learner = Learner(network, method.plan.schedule, bfloat16=hardware.bfloat16)
        self.history = History()
        if checkpoint.exists():
            state, note = load_tensors(checkpoint)
            self.learner.restore(state)
            self.history = History(**json.loads(note))
            log.info("Resuming from step %d.", self.history.step)
        self._started = started - self.history.seconds
        deadline = None if minutes is None else self._started + 60 * minutes
        self.pace = Pace(method.plan.schedule.steps, deadline)
        self._method, self._hardware, self._seed = method, hardware, seed
        self._checkpoint, self._logs, self._writes = checkpoint, logs, team.leads()

    def run(self, stage: Stage, draw: Draw, label: str) -> None:
        """Train to the end of `stage`."""
        history, pace = self.history, self.pace
        if history.progress >= self.learner.schedule.freeze_norms:
            self.learner.freeze_norms()
        stepper = Stepper(self.learner, self._method, stage, self._hardware)
        saved = last = time.monotonic()
        with self._board() as board, progress_bar(label, pace.steps, done=history.step) as bar:
            while history.progress < stage.end:
                # A rank of 0 leaves the seed as it is in one process.
                rng = np.random.default_rng([self._seed, history.step, 0, team.current().rank])
                self._hardware.seed(int(rng.integers(2**62)))
                losses = stepper(draw(rng), history.progress)
                self.learner.update_average(history.step)
                history.step += 1
                now = time.monotonic()
                history.progress = pace.advance(history.step, history.progress, now - last)
                last = now
                if history.step % STEPS_A_RECORD == 0 or history.progress >= stage.end:
                    bar.set_postfix_str(f"loss {self._record(losses, board):.3f}", refresh=False)
                    if now - saved >= self.learner.schedule.checkpoint_seconds:
                        self.save()
                        saved = now
                bar.total = pace.steps
                bar.update()

    @property
    def seconds(self) -> float:
        """Spent by the command, and by any that it resumes."""
        return time.monotonic() - self._started

    def save(self) -> None:
        self.history.seconds = self.seconds
        if self._writes:
            save_tensors(self._checkpoint, self.learner.state(), json.dumps(asdict(self.history)))

    def _board(self) -> AbstractContextManager[SummaryWriter | None]:
        if not self._writes:
            return nullcontext()
        return SummaryWriter(str(self._logs), purge_step=self.history.step + 1, flush_secs=10)

    def _record(self, losses: dict[str, Tensor], board: SummaryWriter | None) -> float:
        step = self.history.step
        values = {name: loss.item() for name, loss in losses.items()}
        total = sum(values.values())
        weights = torch.nn.utils.get_total_norm(self.learner.network.parameters()).item()
        if not math.isfinite(total + weights):
            raise DivergedError(
                f"Training diverged: the loss or a weight is not finite at step {step}. "
                "Train again with --overwrite and a lower rate, such as "
                f"--set rate={self.learner.schedule.rate / 5:g}."
            )
        for name, value in values.items():
            self.history.losses.setdefault(name, []).append((step, round(value, 5)))
            if board:
                board.add_scalar(f"loss/{name}", value, step)
        if board:
            rate = learning_rate(self.learner.schedule, self.history.progress)
            board.add_scalar("rate", rate, step)
        return total
