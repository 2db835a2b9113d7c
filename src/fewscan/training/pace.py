"""How far each step moves through the schedule: by count, or by the clock."""

import time
from collections import deque
from dataclasses import dataclass, field
from statistics import median_low

import numpy as np

from fewscan import team

STEPS_A_RECORD = 10
_FEWEST_STEPS = 30  # however late it is, the rate still falls gradually


@dataclass
class Pace:
    steps: int
    """The plan's. With a deadline, the latest estimate of how many will have been done by then."""
    deadline: float | None = None
    """On `time.monotonic`."""
    reserve: float = 0.0
    """Seconds to leave before the deadline, for the work that follows training."""
    _durations: deque[float] = field(default_factory=lambda: deque(maxlen=5 * STEPS_A_RECORD))

    def advance(self, steps_done: int, progress: float, seconds: float) -> float:
        """The progress, from 0 to 1, after a step that took `seconds`."""
        if self.deadline is None:
            return steps_done / self.steps
        self._durations.append(seconds)
        affordable = max(0, int((self.deadline - self.reserve - time.monotonic()) / self._typical))
        progress = min(1.0, progress + min((1 - progress) / (affordable + 1), 1 / _FEWEST_STEPS))
        steps = steps_done + (max(affordable, 1) if progress < 1 else 0)
        progress, self.steps = team.by_leader(lambda: (progress, steps))  # whose clock counts
        return progress

    @property
    def _typical(self) -> float:
        """A median passes over the first steps, which are slow while kernels are chosen."""
        durations = list(self._durations)
        if len(durations) == self._durations.maxlen:
            # A GPU's steps return at once, and are waited for together at each record.
            durations = np.reshape(durations, (-1, STEPS_A_RECORD)).mean(axis=1).tolist()
        return median_low(durations)
