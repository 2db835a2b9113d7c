"""The commands and their options."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Context, Exit, Option, Typer, echo

import fewscan
from fewscan.cli import options as o
from fewscan.cli.teams import as_a_team
from fewscan.errors import FewscanError

app = Typer(
    help="Train models for medical scans from a few labels. For research, not diagnosis.",
    no_args_is_help=True,
    rich_markup_mode=None,  # Rich alone would triple the time of --help
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _examples(*commands: str) -> str:
    """The \\b keeps each on a line of its own."""
    return "\n".join(
        ["\b", "Examples:" if commands[1:] else "Example:", *(f"  fewscan {c}" for c in commands)]
    )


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


@app.command(epilog=_examples("demo grade"))
def demo(
    task: o.Task = "segment",
    output: o.Output = Path("fewscan-demo"),
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Train on generated phantoms in about a minute, with no download."""
    report = fewscan.demo(task, output=output, overwrite=overwrite)
    if as_json:
        o.show({"report": report})


@app.command(epilog=_examples("check segment scans/ --labels masks/ -o checked"))
def check(
    context: Context,
    task: o.Task,
    scans: o.Scans,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FOLDER", help="For the contact sheet.")
    ] = None,
    labels: o.Labels = None,
    cases: o.Cases = None,
    target: o.Target = None,
    ignore: o.Ignore = None,
    order: o.Order = None,
    series: o.Series = None,
    coordinates: o.Coordinates = None,
    test_centre: o.TestCentre = None,
    effort: o.Effort = None,
    spacing: o.Spacing = None,
    seed: o.Seed = None,
    threads: o.Threads = None,
    images: o.Images = True,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Say what the data holds, and what training would do."""
    findings = fewscan.check(**o.for_python(context.params))
    if as_json:
        o.show(vars(findings))


@app.command(
    epilog=_examples(
        "train segment scans/ --labels masks/ -o model",
        "train classify scans/ --labels labels.csv --target tear -o model",
        "train grade scans/ --labels labels.csv --order none,mild,severe -o model",
        "train detect scans/ --labels points.csv -o model",
    )
)
def train(
    context: Context,
    task: o.Task,
    scans: o.Scans,
    output: o.Output,
    labels: o.Labels = None,
    cases: o.Cases = None,
    target: o.Target = None,
    ignore: o.Ignore = None,
    order: o.Order = None,
    series: o.Series = None,
    coordinates: o.Coordinates = None,
    hit_radius: o.HitRadius = None,
    positive: o.Positive = None,
    sensitivity: o.Sensitivity = None,
    folds: Annotated[
        int | None, Option(metavar="K", help="Cross-validate by patient first.")
    ] = None,
    test_centre: o.TestCentre = None,
    method: o.Method = None,
    effort: o.Effort = None,
    minutes: o.Minutes = None,
    spacing: o.Spacing = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    encoder: o.Encoder = None,
    weights: o.Weights = None,
    plan: o.Plan = None,
    settings: o.Settings = None,
    from_model: Annotated[
        Path | None,
        Option(
            "--from", metavar="MODEL", help="Continue this model, with new labels or more effort."
        ),
    ] = None,
    images: o.Images = True,
    gpus: o.Gpus = 1,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Train a model. A scan with no label is used as unlabelled data."""
    with _resumable(), as_a_team(gpus, device):
        fewscan.train(**o.for_python(context.params))
    if as_json:
        o.show(json.loads((output.expanduser() / "metrics.json").read_bytes()))


@app.command(epilog=_examples("tune classify scans/ --method vgg-transfer -o search"))
def tune(
    context: Context,
    task: o.Task,
    scans: o.Scans,
    output: o.Output,
    search: Annotated[
        str,
        Option(
            metavar="NAME",
            autocompletion=o.one_of("stepwise", "optuna", "random"),
            help="stepwise, optuna or random.",
        ),
    ] = "stepwise",
    vary: o.Vary = None,
    trials: Annotated[
        int | None,
        Option(metavar="N", help="For optuna and random. Default: as many as stepwise needs."),
    ] = None,
    labels: o.Labels = None,
    cases: o.Cases = None,
    target: o.Target = None,
    ignore: o.Ignore = None,
    order: o.Order = None,
    series: o.Series = None,
    coordinates: o.Coordinates = None,
    hit_radius: o.HitRadius = None,
    test_centre: o.TestCentre = None,
    method: o.Method = None,
    effort: o.Effort = None,
    minutes: o.Minutes = None,
    spacing: o.Spacing = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    encoder: o.Encoder = None,
    weights: o.Weights = None,
    plan: o.Plan = None,
    settings: o.Settings = None,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Search settings on the validation scans.

    The best are written as plan.json, for train --plan.
    """
    with _resumable():
        best = fewscan.tune(**o.for_python(context.params))
    if as_json:
        o.show({"plan": best})


@app.command(epilog=_examples("compare segment scans/ --labels masks/ --budget 3 -o compared"))
def compare(
    context: Context,
    task: o.Task,
    scans: o.Scans,
    output: o.Output,
    methods: Annotated[
        list[str] | None,
        Option("--method", metavar="NAME", help="Repeat it. Default: supervised and auto."),
    ] = None,
    vary: o.Vary = None,
    budgets: Annotated[
        list[str] | None,
        Option("--budget", metavar="N", help="Labelled patients: 3, 20% or all. Repeat it."),
    ] = None,
    repeats: Annotated[int, Option(metavar="N", help="Seeds for each.")] = 3,
    labels: o.Labels = None,
    cases: o.Cases = None,
    target: o.Target = None,
    ignore: o.Ignore = None,
    order: o.Order = None,
    series: o.Series = None,
    coordinates: o.Coordinates = None,
    hit_radius: o.HitRadius = None,
    test_centre: o.TestCentre = None,
    effort: o.Effort = None,
    minutes: o.Minutes = None,
    spacing: o.Spacing = None,
    seed: o.Seed = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    encoder: o.Encoder = None,
    weights: o.Weights = None,
    plan: o.Plan = None,
    settings: o.Settings = None,
    resume: o.Resume = False,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Compare methods or settings over seeds and label budgets.

    Every run is scored on the same patients.
    """
    with _resumable():
        rows = fewscan.compare(**o.for_python(context.params))
    if as_json:
        o.show(rows)


@app.command(epilog=_examples("suggest model scans/ -n 5 -o next"))
def suggest(
    context: Context,
    paths: Annotated[
        list[Path],
        Argument(metavar="[MODEL] SCANS", help="Without a model, it picks the first to label."),
    ],
    n: Annotated[int, Option("-n", metavar="N", help="How many.")] = 5,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="For the list and draft masks."),
    ] = None,
    cases: o.Cases = None,
    spacing: o.Spacing = None,
    device: o.Device = "auto",
    threads: o.Threads = None,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Print the scans to label next."""
    if len(paths) > 2:
        raise BadParameter("give a model and a folder of scans, or only the folder.")
    given = {k: v for k, v in context.params.items() if k not in ("paths", "device", "threads")}
    model = fewscan.load(paths[0], device=device, threads=threads) if paths[1:] else None
    names = fewscan.suggest(model, paths[-1], **o.for_python(given))
    if as_json:
        o.show(names)
    else:
        echo("\n".join(names))


@app.command(epilog=_examples("predict model new_scans/ -o results"))
def predict(
    context: Context,
    model: Annotated[Path, Argument(help="The folder that train wrote, or an ONNX export.")],
    scans: o.Scans,
    output: o.Output,
    spacing: o.Spacing = None,
    uncertainty: Annotated[
        bool, Option("--uncertainty", help="With masks, write uncertainty maps too.")
    ] = False,
    saliency: Annotated[
        bool, Option("--saliency", help="With classes or grades, write saliency maps too.")
    ] = False,
    device: o.Device = "auto",
    threads: o.Threads = None,
    gpus: o.Gpus = 1,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Write a result for each scan."""
    with _resumable("repeat the command"), as_a_team(gpus, device):
        record = fewscan.predict(**o.for_python(context.params))
    if as_json:
        o.show(record.model_dump(include={"written", "failed", "warnings"}))
    if failed := record.failed:
        heading = f"{len(failed)} scan(s) failed; the rest were written."
        raise FewscanError("\n  - ".join([heading, *failed.values()]))


@app.command(epilog=_examples("evaluate results --labels truth/ -o scores"))
def evaluate(
    context: Context,
    results: Annotated[
        Path, Argument(help="Masks, a predictions.csv or a detections.csv, from any tool.")
    ],
    labels: Annotated[
        list[Path],
        Option(
            metavar="PATH",
            help="True masks; a table of classes or points; or folders named by class.",
        ),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FOLDER", help="For the scores and the report."),
    ] = None,
    cases: o.Cases = None,
    scans: Annotated[
        Path | None,
        Option(
            metavar="FOLDER", help="The scans, for pictures. Default: where predict found them."
        ),
    ] = None,
    spacing: o.Spacing = None,
    tolerance: Annotated[
        float | None, Option(metavar="MM", help="Of surface Dice. Default 2.")
    ] = None,
    target: o.Target = None,
    ignore: o.Ignore = None,
    order: o.Order = None,
    hit_radius: o.HitRadius = None,
    coordinates: o.Coordinates = None,
    score: Annotated[
        str | None, Option(metavar="COLUMN", help="What ranks the detections: first_score.")
    ] = None,
    images: o.Images = True,
    overwrite: o.Overwrite = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Score predictions, with 95% intervals by patient."""
    o.once("labels", labels)
    metrics = fewscan.evaluate(**o.for_python(context.params))
    if as_json:
        o.show(metrics)


@app.command(epilog=_examples("export model -o heart.onnx"))
def export(
    context: Context,
    model: Annotated[Path, Argument(help="The folder that train wrote.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Default: model.onnx in that folder."),
    ] = None,
    int8: Annotated[
        Path | None,
        Option(metavar="SCANS", help="For masks: use 8-bit integers, set on these scans."),
    ] = None,
    spacing: o.Spacing = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace that file.")] = False,
    quiet: o.Quiet = False,
    as_json: o.Json = False,
) -> None:
    """Write a model as one ONNX file, which predicts without PyTorch."""
    file = fewscan.export(**o.for_python(context.params))
    if as_json:
        o.show({"export": file})


@contextmanager
def _resumable(how: str = "repeat the command with --resume") -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise FewscanError(f"Interrupted. To carry on, {how}.") from None
