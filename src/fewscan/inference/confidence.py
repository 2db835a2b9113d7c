"""How far a whole scan's result can be trusted, from 0 to 1, without its labels."""

import numpy as np


def expected_dice(maps: np.ndarray) -> float:
    """The mean Dice that (classes, ...) probabilities expect of their own best classes."""
    scores = []
    for chances in maps[1:]:
        likely, possible = chances[chances > 0.5], chances[chances > 0.05]
        if len(possible):
            scores.append(2 * likely.sum() / (len(likely) + possible.sum()))
    return float(np.mean(scores)) if scores else 1.0


def expected_f1(scores: np.ndarray, threshold: float) -> float:
    """The same for detections, taking one at the threshold to be true half of the time."""
    odds = (scores / max(threshold, 1e-9)).clip(0, 100) ** 3
    chances, accepted = odds / (1 + odds), scores >= threshold
    return float((2 * chances[accepted].sum() + 1) / (accepted.sum() + chances.sum() + 1))
