"""Options that several commands share, and turning their text into values."""

import json
import logging
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option, echo

from fewscan.tasks import TASKS


def _be_quiet(asked: bool) -> None:
    if asked:
        logging.getLogger("fewscan").setLevel(logging.WARNING)


def _not_a_path(task: str | None) -> str | None:
    """Without a task the scans take its place, and would be the ones reported missing."""
    if task and task not in TASKS and Path(task).exists():
        raise BadParameter(f"name the task first: {', '.join(TASKS)}.")
    return task


def one_of(*choices: str) -> Callable[[str], list[str]]:
    """Completes a value in the shell. The Python functions check it, and suggest the nearest."""
    return lambda incomplete: [choice for choice in choices if choice.startswith(incomplete)]


Quiet = Annotated[
    bool, Option("--quiet", "-q", callback=_be_quiet, help="Show only warnings and errors.")
]
Json = Annotated[bool, Option("--json", help="Print the result as JSON, on standard output.")]
Task = Annotated[
    str,
    Argument(
        callback=_not_a_path,
        autocompletion=one_of(*TASKS),
        help="segment, classify, grade or detect.",
    ),
]
Scans = Annotated[Path, Argument(help="A folder of scans, or one scan.")]
Output = Annotated[Path, Option("--output", "-o", metavar="FOLDER", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results in that folder.")]
Resume = Annotated[bool, Option("--resume", help="Carry on with an interrupted run.")]
Images = Annotated[
    bool, Option("--images/--no-images", help="Whether the report may show and name scans.")
]
Labels = Annotated[
    list[Path] | None,
    Option(
        metavar="PATH",
        help="A folder of masks, named like the scans; or a table of classes, grades or points. "
        "Repeat it for several tables. Leave it out if the scans' folder holds the labels.",
    ),
]
Cases = Annotated[
    list[Path] | None,
    Option(metavar="TABLE", help="Each scan's patient, centre and split (train, val, test)."),
]
Target = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="A column of the labels, or a named segment of the masks. Repeat it for several.",
    ),
]
Ignore = Annotated[
    str | None,
    Option(metavar="VALUE", help="The masks' value, or segment, for voxels that nobody labelled."),
]
Order = Annotated[
    list[str] | None,
    Option(
        metavar="GRADES", help="Least severe first: none,mild,severe; or TARGET=none,mild for each."
    ),
]
Series = Annotated[
    str | None, Option(metavar="NAMES", help="The series of each exam: axial,coronal,sagittal.")
]
Positive = Annotated[
    str | None, Option(metavar="CLASS", help="The class that is the finding; a grade, or above.")
]
Sensitivity = Annotated[
    float | None,
    Option(metavar="SHARE", help="Set the threshold to reach this on validation scans: 0.9."),
]
Coordinates = Annotated[
    str | None,
    Option(
        metavar="KIND",
        autocompletion=one_of("pixels", "lps", "ras"),
        help="Of the labelled points: pixels, or mm as lps or ras.",
    ),
]
HitRadius = Annotated[
    float | None,
    Option(metavar="SIZE", help="How near a detection must be: pixels, or mm in a volume."),
]
TestCentre = Annotated[
    list[str] | None, Option(metavar="NAME", help="Hold this centre out as the test split.")
]
Method = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="auto (default), supervised, or a published one, such as mcnet+, mrssl, or-dgn or "
        "asn-fpr.",
    ),
]
Effort = Annotated[
    str | None,
    Option(
        metavar="LEVEL",
        autocompletion=one_of("quick", "standard", "thorough", "paper"),
        help="quick, standard (default), thorough; or paper, for a published method.",
    ),
]
Minutes = Annotated[
    float | None, Option(metavar="N", help="Fit each training into this time, not an effort.")
]
Spacing = Annotated[
    str | None, Option(metavar="MM", help="For files that carry none: 0.5, or 0.5x0.5x2.")
]
Seed = Annotated[int | None, Option(metavar="N", help="Of every random choice. Default 0.")]
Device = Annotated[
    str,
    Option(
        metavar="NAME",
        autocompletion=one_of("auto", "cpu", "cuda", "mps"),
        help="auto, cpu, cuda, cuda:N or mps.",
    ),
]
Gpus = Annotated[
    int,
    Option(metavar="N", min=1, help="Use this many GPUs; with --device cpu, this many processes."),
]
Threads = Annotated[
    int | None, Option(metavar="N", help="CPU threads. Default: the cores granted.")
]
Encoder = Annotated[str | None, Option(metavar="NAME", help="A timm model, or none.")]
Weights = Annotated[
    str | None,
    Option(metavar="FOLDER", help="A folder with the encoder's model.safetensors, or none."),
]
Plan = Annotated[Path | None, Option(metavar="FILE", help="Start from a saved plan.json.")]
Vary = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUES", help="A setting to try: rate=0.001,0.01. Repeat it for several."),
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a setting of the plan.")
]


def for_python(given: dict[str, Any]) -> dict[str, Any]:
    """A command's options as the keywords of its Python function."""
    readers: dict[str, Callable[[Any], Any]] = {
        **{name: partial(once, name) for name in ("cases", "test_centre")},
        "labels": lambda paths: paths if paths[1:] else paths[0],
        "spacing": _spacing,
        "order": _order,
        "series": lambda text: [name.strip() for name in text.split(",") if name.strip()],
        "settings": lambda texts: dict(map(_setting, texts)),
        "vary": lambda texts: dict(map(_candidates, texts)),
    }
    return {
        name: readers[name](value) if name in readers else value
        for name, value in given.items()
        if value not in (None, (), []) and name not in ("quiet", "as_json", "gpus")
    }


def show(result: Any) -> None:
    echo(json.dumps(result, indent=2, default=str))


def once(name: str, values: list[Any]) -> Any:
    """Options are read as lists, so that a second one does not silently replace the first."""
    if len(values) > 1:
        raise BadParameter("give it once.", param_hint=f"--{name.replace('_', '-')}")
    return values[0]


def _spacing(text: str) -> list[float]:
    # Commas separate only where there are decimal points: "0,5" is a half to many.
    parts = re.split(r"[x×,\s]+" if "." in text else r"[x×\s]+", text.strip().lower())
    try:
        return [float(part) for part in parts]
    except ValueError:
        raise BadParameter(
            f"'{text}' is not like 0.5 or 0.5x0.5x2.", param_hint="--spacing"
        ) from None


def _order(texts: list[str]) -> str | dict[str, str]:
    named = [re.fullmatch(r"([^,=<>]+)=(.*)", text) for text in texts]
    if len(texts) > 1 and not all(named):
        raise BadParameter("give each its target, as in oedema=no,yes.", param_hint="--order")
    return {match[1].strip(): match[2] for match in named if match} or texts[0]


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise BadParameter(f"'{text}' is not like steps=500.", param_hint="--set or --vary")
    return key.strip(), _value(value)


def _candidates(text: str) -> tuple[str, Any]:
    """1,2 and [1,2] are two values; [1,2],[3] and [[1,2],[3]] are two lists."""
    key, values = _setting(text)
    if isinstance(values, str):
        listed = _value(f"[{values}]")
        return key, listed if isinstance(listed, list) else list(map(_value, values.split(",")))
    return key, values if isinstance(values, list) else [values]


def _value(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text.strip()
