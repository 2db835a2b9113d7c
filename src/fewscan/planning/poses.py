"""Which mirrors and turns leave a scan's class as it is, and the scan a likely one."""

from collections.abc import Sequence

import numpy as np

from fewscan.planning.ridge import fit_ridge, is_clear, standardising

_MOST_SCANS = 600
_USUAL = 0.25  # of the scans' own spread


def tells_classes(
    sketches: np.ndarray, classes: np.ndarray, patients: Sequence[str], pose: int
) -> bool:
    """Whether classes are clearly harder to tell apart for one who is blind to this pose.

    `sketches` is (scans, poses, features), and `classes` one-hot.
    """
    some = np.linspace(0, len(classes) - 1, min(len(classes), _MOST_SCANS)).astype(int)
    plain, posed = (sketches[some, each].astype(np.float32) for each in (0, pose))
    mean, factor = standardising(np.concatenate([plain, posed]))
    seeing, blind = (
        fit_ridge(scaled @ scaled.T, classes[some], np.take(patients, some).tolist()).errors
        for scaled in ((each - mean) * factor for each in (plain, (plain + posed) / 2))
    )
    gain = blind - seeing
    return is_clear(gain) and bool(gain.mean() > 0.05 * blind.mean())


def is_usual(sketches: np.ndarray, pose: int) -> bool:
    """Whether the cohort as a whole looks the same in this pose, as nodules do and knees don't."""
    plain, posed = (sketches[:, each].astype(np.float32) for each in (0, pose))
    spread = np.sqrt((plain.var(axis=0) + posed.var(axis=0)) / 2) + 1e-3
    by_chance = 2 / len(plain)
    return bool(np.mean(((plain - posed).mean(axis=0) / spread) ** 2) < _USUAL + by_chance)
