"""Checking a model against the labelled scans, and correcting its bias in size.

A model that draws outlines slightly too wide teaches that to its successor through pseudo-labels,
and the error grows with each round. Offsets to the logits that make the sizes come out right on
the labelled scans stop this.
"""

from collections.abc import Sequence

import numpy as np
import torch
from scipy import ndimage

from fewscan.tasks.crops import Example
from fewscan.tasks.segment.examples import within_allowance
from fewscan.tasks.segment.trainable import TrainableSegmenter

_NEAR = 4  # voxels around a structure in which its outline is judged
_MOST_SCANS, _MOST_VOXELS = 16, 8_000_000
_VOXELS_A_SCAN = 100_000
_LARGEST_OFFSET = 3.0
_CONTESTED = 0.04  # a lower probability cannot win, even with the largest offset


def size_offsets(logs: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Offsets to `logs`, (classes, voxels), with which each class wins as often as in `truth`."""
    offsets = np.zeros(len(logs), dtype=np.float32)
    shares = np.bincount(truth, minlength=len(logs)) / len(truth)
    for index in [index for index in range(1, len(logs)) if shares[index]] * 3:
        rivals = np.delete(logs + offsets[:, None], index, axis=0).max(axis=0)
        needed = np.quantile(rivals - logs[index], shares[index])
        offsets[index] = np.clip(needed, -_LARGEST_OFFSET, _LARGEST_OFFSET)
    return offsets


def calibrate(model: TrainableSegmenter, labelled: Sequence[Example]) -> float:
    """Set the model's offsets. Returns its Dice on its weakest class."""
    reach = (1, 2 * _NEAR + 1, 2 * _NEAR + 1)
    if model.description.preprocessing.dimensions == 3:
        reach = (2 * _NEAR + 1,) * 3
    seen, true = [], []
    for example in _sample(labelled):
        assert example.classes
        classes = example.classes.open()
        maps = model.maps(example.image.open())
        known = classes < len(model.classes)
        judged = ndimage.maximum_filter((classes > 0) & known, reach)
        # Distant false finds count too, unless the clean-up will remove them.
        for index, value in enumerate(model.classes[1:], start=1):
            if value not in model.description.inference.keep_largest:
                judged |= maps[index] > _CONTESTED
        places = np.flatnonzero(judged & known)
        if len(places) > _VOXELS_A_SCAN:
            places = np.random.default_rng(0).choice(places, _VOXELS_A_SCAN, replace=False)
        seen.append(np.log(maps.reshape(len(maps), -1)[:, places] + 1e-9))
        true.append(classes.ravel()[places])
    if not any(classes.any() for classes in true):
        return 0.0
    logs, truth = np.concatenate(seen, axis=1), np.concatenate(true)
    offsets = size_offsets(logs, truth)
    model.network.offsets.copy_(torch.from_numpy(offsets))
    found = (logs + offsets[:, None]).argmax(axis=0)
    return min(
        2 * np.sum((found == index) & (truth == index)) / np.sum([found == index, truth == index])
        for index in np.unique(truth[truth > 0])
    )


def _sample(labelled: Sequence[Example]) -> list[Example]:
    """Scans with and without foreground are drawn apart, so that neither crowds the other out."""
    chosen = []
    for part in ([e for e in labelled if e.places], [e for e in labelled if not e.places]):
        chosen += within_allowance(part, _MOST_VOXELS, np.random.default_rng(0))[:_MOST_SCANS]
    return chosen
