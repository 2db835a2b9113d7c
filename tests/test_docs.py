"""What the manual shows, works."""

import re
import shutil
from functools import partial
from pathlib import Path

from conftest import SMALL

import fewscan
from fewscan.methods import SEGMENTATION
from fewscan.planning.segmentation_settings import SegmentationPlan

DOCS = Path(__file__).parents[1] / "docs"


def test_the_python_example_runs(rings, tmp_path, monkeypatch):
    for name, source in {
        "scans": "scans",
        "new": "scans",
        "masks": "masks",
        "truth": "masks",
    }.items():
        shutil.copytree(rings / source, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    brief = partial(fewscan.train, encoder="none", settings=SMALL | {"steps": 10})
    monkeypatch.setattr(fewscan, "train", brief)
    names = {}
    exec(re.search(r"```python\n(.*?)```", (DOCS / "python.md").read_text(), re.S)[1], names)
    assert names["mask"].shape == names["scan"].voxels.shape[1:]
    assert (tmp_path / "scores" / "report.html").exists()


def test_every_setting_is_documented():
    groups = [
        field.annotation
        for name, field in SegmentationPlan.model_fields.items()
        if name != "method"
    ]
    groups += [method.Options for method in SEGMENTATION.values()]
    found_in_the_data = {
        "channels",
        "colour",
        "unit",
        "array_order",
        "array_flipped",
        "architecture",
    }
    text = (DOCS / "segmentation.md").read_text() + (DOCS / "methods.md").read_text()
    names = {name for group in groups for name in group.model_fields}
    assert {name for name in names if f"`{name}`" not in text} == found_in_the_data
