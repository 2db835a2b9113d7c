"""Whether probabilities mean what they say, and ranges of grades that hold the truth."""

import math

import numpy as np
from scipy.special import log_softmax

COVERAGE = 0.9
_BINS = 10
_LEEWAY = 0.7  # how far the log of a temperature usually lies from 0


def tempered(probabilities: np.ndarray, temperature: float) -> np.ndarray:
    """Along the last axis. The order of the classes stays as it is."""
    return np.asarray(np.exp(log_softmax(np.log(probabilities + 1e-30) / temperature, axis=-1)))


def fit_temperature(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """The likeliest, given held-out (scans, classes) and their true indices (Guo et al., 2017).

    A few scans say little, so it then stays near 1.
    """

    def cost(log_temperature: float) -> float:
        chances = tempered(probabilities, math.exp(log_temperature))[np.arange(len(truth)), truth]
        return float(log_temperature**2 / (2 * _LEEWAY**2) - np.log(chances + 1e-12).sum())

    return round(math.exp(min(np.linspace(-2, 2, 161), key=cost)), 3)


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(bins, 3): the scans, their top label's mean probability, and how often that is right."""
    top, is_right = probabilities.max(axis=1), probabilities.argmax(axis=1) == truth
    bins = np.clip(np.ceil(top * _BINS).astype(int) - 1, 0, _BINS - 1)
    sizes, *sums = (np.bincount(bins, each, _BINS) for each in (None, top, is_right))
    return np.column_stack([sizes, *(each / sizes.clip(1) for each in sums)])[sizes > 0]


def calibration_error(probabilities: np.ndarray, truth: np.ndarray) -> float:
    sizes, claimed, right = reliability(probabilities, truth).T
    return float(sizes @ np.abs(claimed - right) / sizes.sum())


def outlying(probabilities: np.ndarray) -> np.ndarray:
    """For each grade, the probability of all grades on its likelier side."""
    reached = probabilities.cumsum(axis=-1)
    return np.asarray(np.maximum(reached - probabilities, 1 - reached))


def fit_reach(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """How `outlying` a grade in the range may be: split conformal prediction (Vovk, 2005).

    With too few held-out scans to promise the coverage, the range holds every grade.
    """
    scores = np.sort(outlying(probabilities)[np.arange(len(truth)), truth])
    rank = math.ceil((len(scores) + 1) * COVERAGE - 1e-9)
    return float(scores[rank - 1]) if rank <= len(scores) else 1.0
