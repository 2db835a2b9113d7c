"""Compare fewscan's segmentation scores with MONAI's, in value and in time.

    pip install ".[benchmark]"
    python benchmarks/metrics_against_monai.py DATA

Real ACDC masks are scored against displaced copies of themselves. Exits with 1 if they disagree.
"""

import sys
import time
import warnings
from pathlib import Path

import numpy as np
import torch
from monai import metrics
from scipy import ndimage

from fewscan.io.masks import read_mask
from fewscan.io.origin import Origin
from fewscan.metrics.segmentation import agreement

NAMES = ("dice", "jaccard", "hd95", "asd", "surface_dice")


def ours(predicted, truth, spacing):
    scores = agreement(predicted, truth, spacing, tolerance=2)
    return [getattr(scores, name) for name in NAMES]


def monai(predicted, truth, spacing):
    pair = [torch.from_numpy(mask.copy())[None, None].float() for mask in (predicted, truth)]
    in_mm = {"include_background": True, "spacing": spacing}
    scores = (
        metrics.compute_dice(*pair),
        metrics.compute_iou(*pair),
        metrics.compute_hausdorff_distance(*pair, percentile=95, **in_mm),
        metrics.compute_average_surface_distance(*pair, **in_mm),
        metrics.compute_surface_dice(*pair, class_thresholds=[2], **in_mm),
    )
    return [score.item() for score in scores]


def main():
    warnings.simplefilter("ignore", FutureWarning)
    rng, pairs = np.random.default_rng(0), []
    for path in sorted(Path(sys.argv[1], "acdc", "labels").iterdir())[::5]:
        mask = read_mask(Origin(path))
        moved = ndimage.rotate(mask.values, rng.uniform(-6, 6), reshape=False, order=0)
        moved = np.roll(moved, rng.integers(2), axis=2)
        pairs += [(moved == value, mask.values == value, mask.grid.spacing) for value in (1, 2, 3)]
    values = []
    for score in (ours, monai):
        began = time.perf_counter()
        values.append([score(*pair) for pair in pairs])
        print(f"{score.__name__}: {time.perf_counter() - began:.2f} s for {len(pairs)} structures")
    differences = np.abs(np.subtract(*values)).max(axis=0)
    print(
        *(f"{n}: differs by at most {d:.1e}" for n, d in zip(NAMES, differences, strict=True)),
        sep="\n",
    )
    sys.exit(not (differences < 1e-4).all())


if __name__ == "__main__":
    main()
