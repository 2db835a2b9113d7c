"""A score over resampled patients, from which its interval and paired differences follow."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr, ndtri, stdtrit

FEWEST_PATIENTS = 10
"""With fewer, intervals miss too often: see benchmarks/intervals.py."""
RESAMPLES = 2000
_MOST_LEFT_OUT = 200  # groups of patients, for the jackknife
_AT_ONCE = 100


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float | None
    """None with fewer than `FEWEST_PATIENTS` patients, or where the method gives no answer."""
    high: float | None
    patients: int
    scans: int


@dataclass(frozen=True, eq=False)
class Draws:
    """The same patients always give the same resamples, so two models' draws are paired."""

    scores: np.ndarray
    """Of all patients; then with each left out in turn; then of each resample. NaN if undefined."""
    patients: int
    scans: int

    @classmethod
    def of(
        cls, score: Callable[[np.ndarray], np.ndarray], patients: Sequence[str] | np.ndarray
    ) -> "Draws":
        """`score` takes (n, scans) weights, which say how often each scan counts."""
        groups = np.unique(patients, return_inverse=True)[1]
        size, rng = int(groups.max()) + 1, np.random.default_rng(0)
        left_out = np.arange(min(size, _MOST_LEFT_OUT) * (size > 1))[:, None]
        parts = [score(np.vstack([np.ones(len(groups)), groups % _MOST_LEFT_OUT != left_out]))]
        for _ in range(RESAMPLES // _AT_ONCE * (size >= FEWEST_PATIENTS)):
            counts = rng.multinomial(size, np.full(size, 1 / size), _AT_ONCE)
            parts.append(score(counts[:, groups]))
        return cls(np.concatenate(parts), size, len(groups))

    @classmethod
    def mean(cls, several: Sequence["Draws"]) -> "Draws":
        first = several[0]
        return cls(np.mean([each.scores for each in several], axis=0), first.patients, first.scans)

    def __sub__(self, other: "Draws") -> "Draws":
        return Draws(self.scores - other.scores, self.patients, self.scans)

    @property
    def value(self) -> float:
        return float(self.scores[0])

    @property
    def reach(self) -> float:
        """Half of Student's interval, by the jackknife. It is rough with few patients."""
        left_out = self.scores[1:][: min(self.patients, _MOST_LEFT_OUT)]
        left_out = left_out[~np.isnan(left_out)]
        free = len(left_out) - 1
        return float(stdtrit(free, 0.975) * np.sqrt(free * left_out.var())) if free > 1 else np.inf

    def estimate(self) -> Estimate:
        """Efron's bias-corrected and accelerated interval, widened for few patients as a t is.

        If every resample gives the same score, as a faultless test does, the method cannot tell
        how far off it may be, and there is no interval.
        """
        value, size = self.value, self.patients
        left_out, drawn = (
            part[~np.isnan(part)] for part in np.split(self.scores[1:], [min(size, _MOST_LEFT_OUT)])
        )
        if np.isnan(value) or not len(drawn) or np.ptp(drawn) < 1e-12:
            return Estimate(value, None, None, size, self.scans)
        below = (np.mean(drawn < value - 1e-12) + np.mean(drawn <= value + 1e-12)) / 2
        bias, influence = ndtri(np.clip(below, 0.05, 0.95)), left_out.mean() - left_out
        skew = (influence**3).sum() / (6 * (influence**2).sum() ** 1.5 + 1e-300)
        ends = bias + np.array([-1, 1]) * stdtrit(size - 1, 0.975) * np.sqrt(size / (size - 1))
        low, high = np.quantile(drawn, ndtr(bias + ends / (1 - skew * ends))).tolist()
        return Estimate(value, min(low, value), max(high, value), size, self.scans)

    def estimate_of_difference(self) -> Estimate:
        """Never narrower than Student's on either side: a difference often rests on a few."""
        found, reach = self.estimate(), self.reach
        if found.low is None or found.high is None:
            return found
        low, high = min(found.low, self.value - reach), max(found.high, self.value + reach)
        return replace(found, low=float(low), high=float(high))
