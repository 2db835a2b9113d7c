"""Batches for the false-positive stage: true lesions and hits against false candidates."""

from collections.abc import Sequence

import numpy as np

from fewscan.inference.candidates import Candidates
from fewscan.tasks.detect.examples import Prepared
from fewscan.tasks.detect.model import patch_at

_BATCH = 32


class PatchSampler:
    def __init__(
        self, scans: Sequence[Prepared], found: Sequence[Candidates], across: float, side: int
    ) -> None:
        true, false, tissue = [], [], []
        for scan, own in zip(scans, found, strict=True):
            image, hits = scan.example.image, scan.claims(own, across) >= 0
            true += [(image, place) for place in (*scan.lesions, *own[0][hits])]
            false += [(image, place) for place in own[0][~hits]]
            tissue += [(image, place) for place in scan.tissue]
        self._kinds, self._side = (false or tissue, true), side

    def __call__(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        truths, patches = np.arange(_BATCH, dtype=np.int64) % 2, []
        for kind in (self._kinds[truth] for truth in truths):
            image, place = kind[rng.integers(len(kind))]
            patch = np.rot90(
                patch_at(image.open(), place, self._side), int(rng.integers(4)), (1, 2)
            )
            patches.append(patch[..., :: rng.choice([-1, 1])])
        return {"patches": np.array(patches), "true": truths}
