"""Fitting the probe's linear layer in closed form, and blending it with the fine-tuned network."""

from collections.abc import Sequence
from itertools import product

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from fewscan.planning.ridge import Ridge, fit_ridge, is_clear, standardising

_MIXES = ((1.0, 0.0, 0.0), (0.3, 0.7, 0.0), (0.7, 0.0, 0.3))
"""Shares of the kernel for what is there, where it is, and the scan's size."""
_OF_SPOTS = 0.85
_EVEN, _LEEWAY = 0.55, 0.4  # a member's expected weight, and how far it usually lies from that


def scan_weights(labels: np.ndarray, balance: float) -> np.ndarray:
    """From one-hot (scans, classes). Their mean is 1; at a `balance` of 1 classes weigh alike."""
    weights = labels @ labels.sum(axis=0).clip(1) ** -balance
    return np.asarray(weights / weights.mean())


def fit_linear(
    features: np.ndarray,
    blocks: Sequence[int],
    labels: np.ndarray,
    patients: Sequence[str],
    *,
    graded: bool,
    balance: float,
    keeps_size: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The weight, (classes, features), and bias that give logits.

    Leaving out each patient in turn chooses the mix of blocks and the penalty, and calibrates.
    """
    parts = np.split(features, np.cumsum(blocks)[:-1], axis=1)
    means, factors = zip(*map(standardising, parts), strict=True)
    scaled = [(part - m) * f for part, m, f in zip(parts, means, factors, strict=True)]
    kernels = [part @ part.T for part in scaled]
    steps = np.linspace(-1, 1, labels.shape[1])
    goals = labels @ steps[:, None] if graded and len(steps) > 2 else labels[:, :0]
    # The grade itself counts for most in choosing, but each grade's own output is fitted too.
    goals = np.hstack([labels, 4 * goals])
    mix, fit = _best_mix(kernels, goals, patients, keeps_size=keeps_size)
    link, offsets = _calibrate(fit.held_out, labels, steps, scan_weights(labels, balance))
    dual = fit.coefficients @ link
    weight = np.vstack(
        [s * f[:, None] * (x.T @ dual) for s, f, x in zip(mix, factors, scaled, strict=True)]
    )
    return weight.T, offsets + dual.sum(axis=0) - np.concatenate(means) @ weight


def _best_mix(
    kernels: Sequence[np.ndarray], goals: np.ndarray, patients: Sequence[str], *, keeps_size: bool
) -> tuple[Sequence[float], Ridge]:
    """A fourth kernel is that of the spots."""
    fits = {
        mix: fit_ridge(np.tensordot(mix, kernels[:3], 1), goals, patients)
        for mix in _MIXES
        if keeps_size or not mix[2]
    }
    mix, fit = min(fits.items(), key=lambda item: item[1].errors.sum())
    if len(kernels) == len(mix):
        return mix, fit
    spotted = (*np.multiply(mix, 1 - _OF_SPOTS), _OF_SPOTS)
    rival = fit_ridge(np.tensordot(spotted, kernels, 1), goals, patients)
    gains = np.bincount(np.unique(patients, return_inverse=True)[1], fit.errors - rival.errors)
    # Among few scans, a few features often win by chance.
    return (spotted, rival) if is_clear(gains) else ((*mix, 0.0), fit)


def _calibrate(
    outputs: np.ndarray, labels: np.ndarray, steps: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """From ridge outputs to logits: a·(the class's own) + b·(its step)·(the grade's) + c."""
    classes, columns = labels.shape[1], outputs.shape[1]
    own, along = np.eye(columns, classes), np.zeros((columns, classes))
    along[classes:] = steps

    def cost(values: np.ndarray) -> float:
        logs = log_softmax(outputs @ (values[0] * own + values[1] * along) + values[2:], axis=1)
        prior = 0.01 * np.square(values[:2] - (4, 0)).sum() + 0.02 * np.square(values[2:]).sum()
        return float(prior - weights @ (logs * labels).sum(axis=1))

    bounds = [(0, None)] * 2 + [(None, None)] * classes
    best = minimize(cost, np.r_[4.0, 0.5, np.zeros(classes)], bounds=bounds).x
    return best[0] * own + best[1] * along, best[2:]


def choose_blend(members: np.ndarray, labels: np.ndarray, balance: float) -> tuple[float, ...]:
    """The likeliest weights for two members' log-probabilities, (2, scans, classes).

    The scans must be held out from both. A few say little, so the weights then stay near even.
    """
    weights = scan_weights(labels, balance) if len(labels) else np.zeros(0)

    def cost(blend: tuple[float, ...]) -> float:
        logs = log_softmax(np.tensordot(blend, members, 1), axis=1)
        prior = np.square(np.subtract(blend, _EVEN)).sum() / (2 * _LEEWAY**2)
        return float(prior - weights @ (logs * labels).sum(axis=1))

    steps = [0.0, *np.arange(0.15, 1.6, 0.1).round(2).tolist()]
    return min(filter(any, product(steps, repeat=2)), key=cost)
