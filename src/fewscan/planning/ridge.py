"""Ridge regression whose cross-validation costs no more than one fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

_PENALTIES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_CLEAR = 2.0  # standard errors


@dataclass(frozen=True, eq=False)
class Ridge:
    coefficients: np.ndarray
    """(scans, outputs). A new scan's outputs are (its kernel row + 1) times these."""
    held_out: np.ndarray
    """(scans, outputs): each scan's outputs from the fit that leaves its patient out."""
    errors: np.ndarray
    """Each scan's squared error in `held_out`."""


def fit_ridge(kernel: np.ndarray, targets: np.ndarray, patients: Sequence[str]) -> Ridge:
    """The fit with the least error on held-out patients. `kernel` has a diagonal of about 1.

    With G = (K + 1 + λI)⁻¹ and c = Gy, leaving out the scans g makes their residuals
    (G_gg)⁻¹ c_g (An, Liu and Venkatesh, 2007). One eigendecomposition serves every λ.
    """
    values, vectors = np.linalg.eigh(kernel.astype(np.float64) + 1)
    groups = np.unique(patients, return_inverse=True)[1]
    members = np.split(np.argsort(groups, kind="stable"), np.bincount(groups).cumsum()[:-1])
    projected, fits = vectors.T @ targets, []
    for penalty in _PENALTIES:
        inverse = 1 / (values.clip(0) + penalty)
        coefficients = vectors @ (inverse[:, None] * projected)
        residuals = np.empty_like(coefficients)
        for rows in members:
            block = (vectors[rows] * inverse) @ vectors[rows].T
            residuals[rows] = np.linalg.solve(block, coefficients[rows])
        fits.append(Ridge(coefficients, targets - residuals, np.square(residuals).sum(axis=1)))
    return min(fits, key=lambda fit: fit.errors.sum())


def is_clear(gains: np.ndarray) -> bool:
    """Whether one fit's errors are lower than another's by more than chance."""
    return bool(gains.mean() > _CLEAR * gains.std() / np.sqrt(len(gains)))


def standardising(features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean to subtract and the factor to apply, for a kernel with a diagonal of about 1."""
    deviation = features.std(axis=0)
    floor = 1e-2 * deviation.mean() + 1e-4
    return features.mean(axis=0), 1 / ((deviation + floor) * np.sqrt(features.shape[1]))
