"""The commands and their options."""

import json
import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option, Typer, echo

import fewscan
from fewscan.errors import FewscanError

app = Typer(
    help="Train models for medical scans from a few labels. For research, not diagnosis.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,  # Rich alone would triple the time of --help
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

Task = Annotated[str, Argument(help="segment")]
Scans = Annotated[Path, Argument(help="A folder of scans, or one scan.")]
Output = Annotated[Path, Option("--output", "-o", help="The folder to write.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the results in that folder.")]
Cases = Annotated[
    Path | None, Option(help="A table of each scan's patient, centre and split (train, val, test).")
]
Spacing = Annotated[
    str | None, Option(metavar="MM", help="For files that carry none: 0.5, or 0.5x0.5x2.")
]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Threads = Annotated[int | None, Option(help="CPU threads. Default: the cores granted.")]


def _show_version(asked: bool) -> None:
    if asked:
        echo(f"fewscan {fewscan.__version__}")
        raise Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command(epilog="Example: fewscan demo")
def demo(
    task: Task = "segment", output: Output = Path("fewscan-demo"), overwrite: Overwrite = False
) -> None:
    """Train on generated phantoms in about a minute, with no download."""
    fewscan.demo(task, output=output, overwrite=overwrite)


@app.command(epilog="Example: fewscan train segment scans/ --labels masks/ -o model")
def train(
    task: Task,
    scans: Scans,
    output: Output,
    labels: Annotated[Path | None, Option(help="A folder of masks, named like the scans.")] = None,
    cases: Cases = None,
    method: Annotated[
        str | None,
        Option(help="auto (default), supervised, mcnet+, mean-teacher, unimatch or bcp."),
    ] = None,
    effort: Annotated[
        str | None,
        Option(help="quick, standard (default), thorough; or paper, for a published method."),
    ] = None,
    minutes: Annotated[
        float | None, Option(help="Instead, fit the command into this time.")
    ] = None,
    spacing: Spacing = None,
    seed: Annotated[int | None, Option(help="Default 0.")] = None,
    device: Device = "auto",
    threads: Threads = None,
    encoder: Annotated[str | None, Option(help="A convolutional timm model, or none.")] = None,
    weights: Annotated[
        str | None, Option(help="A folder with the encoder's model.safetensors, or none.")
    ] = None,
    plan: Annotated[Path | None, Option(help="Start from a saved plan.json.")] = None,
    settings: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Override a setting of the plan."),
    ] = None,
    resume: Annotated[bool, Option("--resume", help="Carry on with an interrupted run.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Train a model. A scan with no label is used as unlabelled data."""
    try:
        fewscan.train(
            task,
            scans,
            labels=labels,
            output=output,
            cases=cases,
            method=method,
            effort=effort,
            minutes=minutes,
            spacing=_spacing(spacing),
            seed=seed,
            device=device,
            threads=threads,
            encoder=encoder,
            weights=weights,
            plan=plan,
            settings=dict(map(_setting, settings or [])),
            resume=resume,
            overwrite=overwrite,
        )
    except KeyboardInterrupt:
        raise FewscanError("Interrupted. To carry on, repeat the command with --resume.") from None


@app.command(epilog="Example: fewscan predict model new_scans/ -o results")
def predict(
    model: Annotated[Path, Argument(help="The folder that train wrote.")],
    scans: Scans,
    output: Output,
    spacing: Spacing = None,
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="Write uncertainty maps too.")
    ] = False,
    device: Device = "auto",
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Write a result for each scan."""
    record = fewscan.predict(
        fewscan.load(model, device=device, threads=threads),
        scans,
        output=output,
        spacing=_spacing(spacing),
        uncertainty=uncertainty,
        overwrite=overwrite,
    )
    if record.failed:
        heading = f"{len(record.failed)} scan(s) failed; the rest were written."
        raise FewscanError("\n  - ".join([heading, *record.failed.values()]))


@app.command(epilog="Example: fewscan evaluate results --labels truth/ -o scores")
def evaluate(
    results: Annotated[
        Path, Argument(help="A folder of masks, or a predictions.csv, from any tool.")
    ],
    labels: Annotated[
        Path, Option(help="True masks; or a table of classes, or folders named by class.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The folder for the scores and the report.")
    ] = None,
    cases: Cases = None,
    scans: Annotated[
        Path | None, Option(help="The scans, for pictures. Default: where predict found them.")
    ] = None,
    spacing: Spacing = None,
    tolerance: Annotated[float | None, Option(help="Of surface Dice, in mm. Default 2.")] = None,
    target: Annotated[list[str] | None, Option(help="A column to score. Default: all.")] = None,
    order: Annotated[
        str | None, Option(help="Grades, least severe first: none,mild,severe.")
    ] = None,
    overwrite: Overwrite = False,
) -> None:
    """Score predictions, with 95% intervals by patient."""
    fewscan.evaluate(
        results,
        labels=labels,
        output=output,
        cases=cases,
        scans=scans,
        spacing=_spacing(spacing),
        tolerance=tolerance,
        target=target or None,
        order=order.split(",") if order else None,
        overwrite=overwrite,
    )


def _spacing(text: str | None) -> list[float] | None:
    if text is None:
        return None
    # Commas separate only where there are decimal points: "0,5" is a half to many.
    parts = re.split(r"[x×,\s]+" if "." in text else r"[x×\s]+", text.strip().lower())
    try:
        return [float(part) for part in parts]
    except ValueError:
        raise BadParameter(
            f"'{text}' is not like 0.5 or 0.5x0.5x2.", param_hint="--spacing"
        ) from None


def _setting(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise BadParameter(f"'{text}' is not like steps=500.", param_hint="--set")
    try:
        return key.strip(), json.loads(value)
    except ValueError:
        return key.strip(), value.strip()
