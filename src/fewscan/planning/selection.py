"""Choosing the scans whose labels would teach most."""

from collections.abc import Sequence

import numpy as np

from fewscan.planning.ridge import standardising

_MOST_CANDIDATES = 4000


def choose_to_label(
    features: np.ndarray,
    doubts: np.ndarray,
    patients: Sequence[str],
    is_open: np.ndarray,
    is_labelled: np.ndarray,
    count: int,
) -> list[int]:
    """Up to `count` open rows, each of another patient, the most useful first.

    Each scan is as well covered as it is like a labelled one. Every pick adds the most cover,
    weighted by the scans' `doubts` (greedy facility location). So picks are doubtful and unlike
    each other, yet stand for many scans, as an outlier would not.
    """
    mean, factor = standardising(features)
    scaled = ((features - mean) * factor).astype(np.float32)
    order = np.random.default_rng(0).permutation(np.flatnonzero(is_open))
    rows = order[np.argsort(-doubts[order], kind="stable")][:_MOST_CANDIDATES]
    apart = _squared_distances(scaled[rows], scaled[rows])
    # A label reaches about as far as the scans that fall to each pick.
    reach = np.quantile(apart, min(0.5, 1 / (count + is_labelled.sum()) + 1 / len(rows))) + 1e-9
    likeness = np.exp(-apart / reach)
    known = scaled[is_labelled][:_MOST_CANDIDATES]
    cover = np.exp(-_squared_distances(scaled[rows], known) / reach).max(axis=1, initial=0)
    # Ranks, as the scale of a doubt differs from task to task.
    ranks = np.searchsorted(np.sort(doubts[rows]), doubts[rows], "right") / len(rows)
    owners, chosen = np.take(patients, rows), list[int]()
    is_free = np.ones(len(rows), dtype=bool)
    is_new = ~np.isin(owners, np.compress(is_labelled, patients))
    while len(chosen) < count and is_free.any():
        gains = ranks * ((likeness - cover).clip(0) @ ranks**2)
        allowed = is_free & is_new if (is_free & is_new).any() else is_free
        best = int(np.where(allowed, gains, -1).argmax())
        chosen.append(int(rows[best]))
        cover, is_free = np.maximum(cover, likeness[best]), is_free & (owners != owners[best])
    return chosen


def _squared_distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    lengths = np.square(first).sum(axis=1)[:, None] + np.square(second).sum(axis=1)
    return np.asarray((lengths - 2 * first @ second.T).clip(0))
