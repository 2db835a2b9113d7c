"""What the manual shows, works."""

import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from conftest import SMALL

import fewscan
from fewscan.methods import CLASSIFICATION, DETECTION, SEGMENTATION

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


@pytest.mark.parametrize(
    ("task", "methods"),
    [("segmentation", SEGMENTATION), ("classification", CLASSIFICATION), ("detection", DETECTION)],
)
def test_every_setting_and_method_is_documented(task, methods):
    fields = methods["auto"].Plan.model_fields
    groups = [field.annotation for name, field in fields.items() if name != "method"]
    groups += [method.Options for method in methods.values()]
    automatic = {"channels", "colour", "unit", "array_order", "array_flipped", "architecture"}
    if task == "detection":  # its plan is a segmentation's, but it refuses these
        automatic |= {"resize", "keep_largest", "joined"}
        automatic |= {"decoders", "identical_decoders", "multi_scale"}
    text = "".join(
        (DOCS / f"{page}.md").read_text() for page in ("training", task, f"{task}-methods")
    )
    names = {name for group in groups for name in group.model_fields} | set(methods)
    assert {name for name in names if f"`{name}`" not in text} <= automatic
