"""Generated mammogram-like images: bright specks in textured tissue, and vessels as look-alikes."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from fewscan.io.outputs import write_csv


def mammogram(
    rng: np.random.Generator, shape: tuple[int, int], lesions: int
) -> tuple[np.ndarray, np.ndarray]:
    """A 12-bit uint16 image, and the (x, y, radius) of each speck."""
    y, x = np.ogrid[: shape[0], : shape[1]]
    depth = 1 - ((y - shape[0] / 2) / (0.48 * shape[0])) ** 2 - (x / (0.85 * shape[1])) ** 2
    texture = sum(gaussian_filter(rng.normal(size=shape), width) * width for width in (2, 6, 14))
    image = np.sqrt(depth.clip(0, 0.3) / 0.3) * (0.45 + 0.1 * texture)
    for _ in range(3):
        path = (
            rng.uniform(0.2, 0.8) * shape[0]
            + rng.normal(0, 0.5) * x
            + 9 * np.sin(x / 17 + rng.random() * 6)
        )
        image += 0.1 * np.exp(-((y - path) ** 2) / 3) * (depth > 0.1)
    inside, specks = np.argwhere(depth > 0.25), np.zeros((0, 3))
    while len(specks) < lesions:
        row, column = inside[rng.integers(len(inside))] + rng.random(2)
        if (np.hypot(specks[:, 0] - column, specks[:, 1] - row) > 12).all():
            radius = rng.uniform(1.5, 3.5)
            image += rng.uniform(0.1, 0.25) * np.exp(
                -((np.hypot(y - row, x - column) / radius) ** 3)
            )
            specks = np.vstack([specks, [column, row, radius]])
    image += 0.03 + rng.normal(0, 0.008, shape)
    return (4095 * image.clip(0, 1)).astype(np.uint16), specks


def write_phantoms(
    folder: Path, *, labelled: int, unlabelled: int, test: int, shape: tuple[int, int] = (320, 240)
) -> None:
    """scans/ as 16-bit PNG, points.csv and cases.csv. Every fourth image has no lesion."""
    rng, cases, points = np.random.default_rng(0), [], list[dict[str, Any]]()
    (folder / "scans").mkdir(parents=True, exist_ok=True)
    for number in range(labelled + unlabelled + test):
        name = f"phantom_{number:03}.png"
        image, specks = mammogram(rng, shape, 0 if number % 4 == 3 else int(rng.integers(6, 14)))
        Image.fromarray(image).save(folder / "scans" / name)
        split = "test" if number >= labelled + unlabelled else "train"
        cases.append({"image": name, "patient": f"p{number}", "split": split})
        if number < labelled or split == "test":
            rows = [
                dict(zip(("x", "y", "radius"), s, strict=True)) for s in specks.round(2).tolist()
            ]
            points += [{"image": name} | row for row in rows or [{}]]
    write_csv(folder / "cases.csv", ("image", "patient", "split"), cases)
    write_csv(folder / "points.csv", ("image", "x", "y", "radius"), points)
