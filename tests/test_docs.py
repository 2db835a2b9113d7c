"""What the manual shows, works."""

import inspect
import json
import re
import shlex
import shutil
from contextlib import nullcontext
from pathlib import Path

import pytest
from conftest import SMALL

import fewscan
from fewscan.cli.commands import app
from fewscan.cli.options import for_python
from fewscan.methods import CLASSIFICATION, DETECTION, SEGMENTATION
from fewscan.planning.draft import Decision, check_overrides

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture
def run_example(rings, tmp_path, monkeypatch):
    """A page's first Python example, briefly, among the folders that it names."""
    for name, source in {
        "scans": "scans",
        "new": "scans",
        "masks": "masks",
        "truth": "masks",
    }.items():
        shutil.copytree(rings / source, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    train = fewscan.train

    def briefly(*arguments, settings=None, **options):
        settings = SMALL | {"steps": 10} | (settings or {})
        return train(*arguments, encoder="none", settings=settings, **options)

    def run(page):
        exec(re.search(r"```python\n(.*?)```", (DOCS / page).read_text(), re.S)[1], names := {})
        return names

    monkeypatch.setattr(fewscan, "train", briefly)
    return run


def test_the_python_example_runs(run_example, tmp_path):
    names = run_example("python.md")
    assert names["mask"].shape == names["scan"].voxels.shape[1:]
    assert (tmp_path / "scores" / "report.html").exists()


def test_a_method_is_added_from_outside(run_example, tmp_path):
    try:
        run_example("architecture.md")
    finally:
        SEGMENTATION.pop("low-entropy", None)
    plan = json.loads((tmp_path / "model" / "plan.json").read_text())
    assert (plan["method"], plan["settings"]["method.weight"]["value"]) == ("low-entropy", 0.2)
    assert b"loss/entropy" in next((tmp_path / "model" / "logs").rglob("events*")).read_bytes()
    assert fewscan.load(tmp_path / "model").classes == (0, 1, 2)


def commands():
    for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]:
        shown = "".join(re.findall(r"```sh\n(.*?)```", page.read_text(), re.S))
        yield from re.findall(r"(?:^|/|-m )fewscan (\w[^#\n]*)", shown, re.M)
    for each in app.registered_commands:
        examples = re.findall(r"  fewscan (.*)", each.epilog)
        assert examples
        yield from examples


@pytest.mark.parametrize("command", sorted(set(commands())))
def test_each_command_that_is_shown_reaches_its_function(command, monkeypatch):
    class ReachedError(Exception):
        pass

    name, *words = shlex.split(command)
    signature = inspect.signature(getattr(fewscan, name))

    def reached(*arguments, **options):
        signature.bind(*arguments, **options)
        raise ReachedError

    monkeypatch.setattr(fewscan, "load", lambda *_, **__: None)
    monkeypatch.setattr(fewscan, name, reached)
    monkeypatch.setattr("fewscan.cli.commands.as_a_team", lambda *_: nullcontext())
    with pytest.raises(ReachedError):
        app([name, *words], standalone_mode=False)


ABLATIONS = re.findall(r"\| `(\w+)` \| `(--method .*?)`", (DOCS / "trust.md").read_text())


@pytest.mark.parametrize(("task", "options"), ABLATIONS)
def test_each_ablation_names_settings_and_values_that_exist(task, options):
    methods = {"segment": SEGMENTATION, "detect": DETECTION}.get(task, CLASSIFICATION)
    vary = for_python({"vary": re.findall(r"--vary (\S+)", options)}).get("vary", {})
    for method in (methods[name] for name in re.findall(r"--method (\S+)", options)):
        for key, value in ((key, value) for key, values in vary.items() for value in values):
            assert check_overrides({key: Decision(value, "")}, method.Plan, method.Options)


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
        automatic |= {"resize", "keep_largest", "joined", "look_alikes", "focus"}
        automatic |= {"decoders", "identical_decoders", "multi_scale"}
    text = "".join(
        (DOCS / f"{page}.md").read_text() for page in ("training", task, f"{task}-methods")
    )
    names = {name for group in groups for name in group.model_fields} | set(methods)
    assert {name for name in names if f"`{name}`" not in text} <= automatic
