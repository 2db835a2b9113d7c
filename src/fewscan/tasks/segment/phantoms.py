"""Phantoms: generated images with known masks. They are not scans of anyone."""

import csv
from collections.abc import Callable
from pathlib import Path

import nibabel
import numpy as np
from scipy import ndimage

from fewscan.preprocessing.resample import resize

Phantom = tuple[np.ndarray, np.ndarray]
"""An image and its mask, both (i, j, k)."""

RING_SPACING = (1.5, 1.5, 8.0)


def smooth_noise(rng: np.random.Generator, shape: tuple[int, ...], nodes: int) -> np.ndarray:
    coarse = rng.normal(size=[min(nodes, size) for size in shape]).astype(np.float32)
    return resize(coarse, shape, cubic=True)


def rings(rng: np.random.Generator, shape: tuple[int, ...] = (88, 80, 4)) -> Phantom:
    """Thick slices through a bright chamber (2) in a dark wall (1), among decoys.

    The decoys are as bright as the chamber or as dark as the wall, and contrast, shading and
    noise vary, so no threshold finds the target: only its shape does.
    """
    i, j, k = np.indices(shape, dtype=np.float32)
    i, j = (axis + 1.5 * smooth_noise(rng, shape, 6) for axis in (i, j))
    taper = 1 - 0.35 * k / shape[2]
    image = 0.45 + 0.07 * smooth_noise(rng, shape, 10)
    bright, dark = rng.uniform(0.65, 1.0), rng.uniform(0.12, 0.3)

    def distance(margin: float) -> np.ndarray:
        row, column = rng.uniform(margin, np.subtract(shape[:2], margin))
        return np.asarray(np.hypot(i - row, (j - column) * rng.uniform(0.85, 1.15)) / taper)

    for value in (bright, dark) * 3:
        image[distance(4) < rng.uniform(5, 12)] = value
    from_centre, inner = distance(20), rng.uniform(7, 12)
    mask = (from_centre < inner + rng.uniform(3.5, 6)).astype(np.uint8) + (from_centre < inner)
    image = ndimage.gaussian_filter(np.choose(mask, [image, dark, bright]), (0.8, 0.8, 0))
    image *= np.exp(0.2 * smooth_noise(rng, shape, 3))
    image += rng.normal(0, rng.uniform(0.03, 0.09), shape)
    return (image.clip(0) * rng.uniform(200, 2000)).astype(np.int16), mask


def write_phantoms(
    folder: Path,
    *,
    labelled: int,
    unlabelled: int,
    test: int,
    make: Callable[[np.random.Generator], Phantom] = rings,
    spacing: tuple[float, ...] = RING_SPACING,
) -> None:
    """Write scans/, masks/ (for the labelled and the test phantoms) and cases.csv."""
    roles = ["labelled"] * labelled + ["unlabelled"] * unlabelled + ["test"] * test
    rows = [("image", "patient", "split")]
    for part in ("scans", "masks"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    for number, role in enumerate(roles, start=1):
        name, (image, mask) = f"phantom_{number:03}.nii.gz", make(np.random.default_rng(number))
        for part, array in [("scans", image), ("masks", mask)][: 1 if role == "unlabelled" else 2]:
            nibabel.Nifti1Image(array, np.diag([*spacing, 1.0])).to_filename(folder / part / name)
        rows.append((name, str(number), "test" if role == "test" else "train"))
    with (folder / "cases.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
