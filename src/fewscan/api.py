"""The Python interface. The command line is a thin shell over it."""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewscan.errors import InputError, count
from fewscan.io.formats import read_scan
from fewscan.io.outputs import check_output
from fewscan.io.scan import Scan, as_spacing
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.folds import train_with_folds
from fewscan.tasks.model_folder import read_description
from fewscan.tasks.request import Request
from fewscan.tasks.results import Prediction, task_of

if TYPE_CHECKING:
    from fewscan.tasks.classify.model import ClassificationModel
    from fewscan.tasks.detect.model import DetectionModel
    from fewscan.tasks.segment.model import SegmentationModel

    Model = SegmentationModel | ClassificationModel | DetectionModel

Location = str | PathLike[str]
Names = str | Sequence[str] | None
Order = str | Sequence[Any] | Mapping[str, str | Sequence[Any]]
Spacing = float | Sequence[float] | None


def read(path: Location, spacing: Spacing = None) -> Scan:
    """Read one scan. `spacing`, in mm, serves files that carry none."""
    return read_scan(Path(path), as_spacing(spacing))


def train(
    task: str,
    scans: Location,
    *,
    labels: Location | None = None,
    output: Location,
    cases: Location | None = None,
    target: Names = None,
    order: Order | None = None,
    series: Names = None,
    positive: str | int | None = None,
    sensitivity: float | None = None,
    coordinates: str | None = None,
    hit_radius: float | None = None,
    folds: int | None = None,
    test_centre: str | None = None,
    method: str | None = None,
    effort: str | None = None,
    minutes: float | None = None,
    spacing: Spacing = None,
    seed: int | None = None,
    device: str = "auto",
    threads: int | None = None,
    encoder: str | None = None,
    weights: Location | None = None,
    plan: Location | None = None,
    settings: Mapping[str, Any] | None = None,
    resume: bool = False,
    overwrite: bool = False,
) -> "Model":
    """Train a model into the folder `output`, and return it.

    A scan with no label is unlabelled data. The arguments are the options of
    `fewscan train`; `settings` is its `--set`. Bad input raises `InputError` before any training.
    """
    request = _request(locals())
    training = task_module(task, "train")
    model: Model = training.train(request) if folds is None else train_with_folds(request, folds)
    log.info("Model: %s\nReport: %s", request.output, request.output / "report.html")
    return model


def tune(
    task: str,
    scans: Location,
    *,
    output: Location,
    search: str = "stepwise",
    vary: Mapping[str, Sequence[Any]] | None = None,
    trials: int | None = None,
    **options: Any,
) -> Path:
    """Search settings on the validation scans. Returns the best plan's path, for `train`.

    `vary` holds each setting's candidates; by default, the method's. `options` are `train`'s.
    """
    from fewscan.tasks import tune as searching

    arguments = inspect.signature(train).bind(task, scans, output=output, **options)
    arguments.apply_defaults()
    if options.get("folds"):
        raise InputError("--folds does not apply to tune. Leave it out.")
    return searching.tune(_request(arguments.arguments), search.lower(), vary or {}, trials)


def load(folder: Location, *, device: str = "auto", threads: int | None = None) -> "Model":
    """Open a trained model. It needs no network, and runs no code from the folder."""
    task, content = read_description(Path(folder))
    model: Model = task_module(task, "model").load(Path(folder), content, device, threads)
    return model


def predict(
    model: "Model | Location",
    scans: Location,
    *,
    output: Location,
    spacing: Spacing = None,
    uncertainty: bool = False,
    saliency: bool = False,
    overwrite: bool = False,
) -> Prediction:
    """Write a result for each scan in the file or folder `scans`.

    A scan that cannot be used does not stop the others: it is listed in the result's `failed`.
    """
    loaded = load(model) if isinstance(model, str | PathLike) else model
    write = task_module(loaded.task, "predict").predict
    options = _given(
        spacing=as_spacing(spacing), uncertainty=uncertainty or None, saliency=saliency or None
    )
    _check_fit(write, options, f"a model of the task {loaded.task}")
    record: Prediction = write(loaded, Path(scans), Path(output), overwrite=overwrite, **options)
    log.info("Results for %s: %s", count(len(record.written), "scan"), output)
    return record


def evaluate(
    results: Location,
    *,
    labels: Location,
    output: Location | None = None,
    cases: Location | None = None,
    scans: Location | None = None,
    spacing: Spacing = None,
    tolerance: float | None = None,
    target: Names = None,
    order: Order | None = None,
    hit_radius: float | None = None,
    coordinates: str | None = None,
    score: str | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a folder of masks, a predictions.csv or a detections.csv against `labels`.

    Returns the content of metrics.json.
    """
    options = _given(
        cases=_path(cases),
        scans=_path(scans),
        spacing=as_spacing(spacing),
        tolerance=tolerance,
        target=_names(target),
        order=_order(order),
        hit_radius=hit_radius,
        coordinates=coordinates and coordinates.lower(),
        score=score,
    )
    scorer = task_module(task_of(Path(results)), "evaluate").evaluate
    _check_fit(scorer, options, f"these predictions, {results}")
    metrics: dict[str, Any] = scorer(
        Path(results), Path(labels), _path(output), overwrite=overwrite, **options
    )
    if output is not None:
        log.info("Report: %s", Path(output, "report.html"))
    return metrics


def demo(
    task: str = "segment", *, output: Location = "fewscan-demo", overwrite: bool = False
) -> Path:
    """Train on generated phantoms, with no download. Returns the report's path."""
    folder, phantoms = Path(output), task_module(task, "demo")
    check_output(folder, overwrite=overwrite)
    log.info("Generating phantoms in %s.", folder / "phantoms")
    arguments = phantoms.prepare(folder / "phantoms", task)
    train(task, **arguments, output=folder / "model", overwrite=overwrite)
    return folder / "model" / "report.html"


def _request(given: Mapping[str, Any]) -> Request:
    """From the arguments of `train`."""
    plain = "task method effort minutes seed device threads encoder resume overwrite test_centre"
    return Request(
        **{name: given[name] for name in plain.split()},
        scans=Path(given["scans"]),
        labels=_path(given["labels"]),
        output=Path(given["output"]),
        cases=_path(given["cases"]),
        spacing=as_spacing(given["spacing"]),
        weights=None if given["weights"] is None else str(given["weights"]),
        plan=_path(given["plan"]),
        settings=given["settings"] or {},
        own=_given(
            target=_names(given["target"]),
            order=_order(given["order"]),
            series=_names(given["series"]),
            positive=given["positive"],
            sensitivity=given["sensitivity"],
            coordinates=given["coordinates"] and given["coordinates"].lower(),
            hit_radius=given["hit_radius"],
        ),
        started=time.monotonic(),
    )


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)


def _names(given: Names) -> list[str] | None:
    return [given] if isinstance(given, str) else list(given or ()) or None


def _order(given: Order | None) -> Any:
    if isinstance(given, Mapping):
        return {target: _order(grades) for target, grades in given.items()}
    grades = given.split(",") if isinstance(given, str) else given
    return [name for grade in grades or () if (name := str(grade).strip())] or None


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _check_fit(function: Callable[..., Any], options: Mapping[str, Any], subject: str) -> None:
    if unfit := sorted(options.keys() - inspect.signature(function).parameters.keys()):
        option = unfit[0].replace("_", "-")
        raise InputError(f"--{option} does not apply to {subject}. Leave it out.")
