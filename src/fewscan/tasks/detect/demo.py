"""The demo's phantoms, and how to train on them."""

from pathlib import Path
from typing import Any

from fewscan.tasks.detect.phantoms import write_phantoms


def prepare(folder: Path, task: str) -> dict[str, Any]:
    """Write phantoms into `folder`, and return the arguments of `fewscan.train` for them."""
    write_phantoms(folder, labelled=6, unlabelled=8, test=10, shape=(640, 480))
    return {
        "scans": folder / "scans",
        "labels": folder / "points.csv",
        "cases": folder / "cases.csv",
        "encoder": "none",
        "settings": {"steps": 600, "crop": (32, 32)},
    }
