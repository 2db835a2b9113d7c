"""How far a whole scan's result can be trusted, from 0 to 1, without its labels."""

import numpy as np


def dice_sums(maps: np.ndarray) -> np.ndarray:
    """(classes, 3), from the foreground's probabilities. The sums of a scan's parts add up."""
    sums = []
    for chances in maps:
        possible = chances[chances > 0.05]
        likely = possible[possible > 0.5]
        sums.append((likely.sum(), len(likely), possible.sum()))
    return np.array(sums)


def expected_dice(sums: np.ndarray) -> float:
    """The mean Dice that probabilities expect of their own best classes."""
    shared, found, expected = sums[sums[:, 2] > 0].T
    return float(np.mean(2 * shared / (found + expected))) if len(shared) else 1.0


def expected_f1(scores: np.ndarray, threshold: float) -> float:
    """The same for detections, taking one at the threshold to be true half of the time."""
    odds = (scores / max(threshold, 1e-9)).clip(0, 100) ** 3
    chances, accepted = odds / (1 + odds), scores >= threshold
    return float((2 * chances[accepted].sum() + 1) / (accepted.sum() + chances.sum() + 1))
