"""The demo's phantoms, and how to train on them."""

from pathlib import Path
from typing import Any

from fewscan.tasks.classify.phantoms import GRADES, write_phantoms


def prepare(folder: Path, task: str) -> dict[str, Any]:
    """Write phantoms into `folder`, and return the arguments of `fewscan.train` for them."""
    write_phantoms(folder, labelled=30, unlabelled=90, test=60)
    target = {"target": "severity", "order": GRADES} if task == "grade" else {"target": "finding"}
    return target | {
        "scans": folder / "scans",
        "labels": folder / "labels.csv",
        "encoder": "none",
        "settings": {"steps": 500},
    }
