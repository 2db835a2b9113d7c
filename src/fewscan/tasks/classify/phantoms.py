"""Generated scans of an organ with spots, whose number is the grade."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

from fewscan.io.outputs import write_csv

GRADES = ("none", "mild", "severe")
_SPOTS = ((0, 0), (1, 2), (5, 7))
_SIDE = 64


def spotted_organ(rng: np.random.Generator, spots: int) -> tuple[np.ndarray, np.ndarray]:
    """A uint8 image, and the (row, column) of each spot."""
    grid = np.moveaxis(np.mgrid[:_SIDE, :_SIDE], 0, -1)
    middle, radii = rng.normal(_SIDE / 2, 1.5, 2), rng.uniform(0.34, 0.44, 2) * _SIDE
    organ = np.linalg.norm((grid - middle) / radii, axis=-1) < 1
    texture = gaussian_filter(rng.normal(size=organ.shape), 2.5)
    image = 0.1 + gaussian_filter(organ * (0.35 + 0.4 * texture), 0.8)
    angles = 2 * np.pi * (rng.random() + np.arange(spots) / max(spots, 1))
    places = (
        middle + radii * rng.uniform(0.3, 0.7, (spots, 1)) * np.c_[np.sin(angles), np.cos(angles)]
    )
    for place in places:
        image += rng.uniform(0.3, 0.45) * np.exp(-np.square(grid - place).sum(axis=-1) / 7)
    image = image * rng.uniform(0.85, 1.1) + rng.normal(0, 0.025, organ.shape)
    return (255 * image.clip(0, 1)).astype(np.uint8), places


def write_phantoms(folder: Path, *, labelled: int, unlabelled: int, test: int) -> None:
    """scans/ and labels.csv, with the columns finding (clear, spots) and severity."""
    rng, rows = np.random.default_rng(0), []
    (folder / "scans").mkdir(parents=True, exist_ok=True)
    for number in range(labelled + unlabelled + test):
        grade, name = number % len(GRADES), f"phantom_{number:03}.png"
        image, _ = spotted_organ(rng, int(rng.integers(*_SPOTS[grade], endpoint=True)))
        Image.fromarray(image).save(folder / "scans" / name)
        split = "test" if number >= labelled + unlabelled else "train"
        rows.append({"image": name, "patient": f"p{number}", "split": split})
        if number < labelled or split == "test":
            rows[-1] |= {"finding": "spots" if grade else "clear", "severity": GRADES[grade]}
    write_csv(folder / "labels.csv", ("image", "patient", "split", "finding", "severity"), rows)
