"""The demo's phantoms, and how to train on them."""

from pathlib import Path
from typing import Any

from fewscan.tasks.segment.phantoms import write_phantoms


def prepare(folder: Path, task: str) -> dict[str, Any]:
    """Write phantoms into `folder`, and return the arguments of `fewscan.train` for them."""
    write_phantoms(folder, labelled=3, unlabelled=30, test=12)
    return {
        "scans": folder / "scans",
        "labels": folder / "masks",
        "cases": folder / "cases.csv",
        "weights": "none",
        "settings": {"steps": 1200, "crop": (64, 64), "batch": 8},
    }
