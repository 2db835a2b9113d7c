"""The Python interface. The command line is a thin shell over it."""

import inspect
import time
from collections.abc import Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewscan.errors import InputError, count
from fewscan.io.formats import read_scan
from fewscan.io.outputs import check_output
from fewscan.io.scan import Scan, as_spacing
from fewscan.progress import log
from fewscan.tasks import task_module
from fewscan.tasks.model_folder import read_description
from fewscan.tasks.request import Request
from fewscan.tasks.results import Prediction, task_of

if TYPE_CHECKING:
    from fewscan.tasks.segment.model import SegmentationModel as Model

Location = str | PathLike[str]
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

    A scan with no mask in `labels` is unlabelled data. The arguments are the options of
    `fewscan train`; `settings` is its `--set`. Bad input raises `InputError` before any training.
    """
    request = Request(
        task=task,
        scans=Path(scans),
        labels=_path(labels),
        output=Path(output),
        cases=_path(cases),
        method=method,
        effort=effort,
        minutes=minutes,
        spacing=as_spacing(spacing),
        seed=seed,
        device=device,
        threads=threads,
        encoder=encoder,
        weights=None if weights is None else str(weights),
        plan=_path(plan),
        settings=settings or {},
        resume=resume,
        overwrite=overwrite,
        started=time.monotonic(),
    )
    model: Model = task_module(task, "train").train(request)
    log.info("Model: %s\nReport: %s", request.output, request.output / "report.html")
    return model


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
    overwrite: bool = False,
) -> Prediction:
    """Write a result for each scan in the file or folder `scans`.

    A scan that cannot be used does not stop the others: it is listed in the result's `failed`.
    """
    loaded = load(model) if isinstance(model, str | PathLike) else model
    record: Prediction = task_module(loaded.task, "predict").predict(
        loaded,
        Path(scans),
        Path(output),
        spacing=as_spacing(spacing),
        uncertainty=uncertainty,
        overwrite=overwrite,
    )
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
    target: str | Sequence[str] | None = None,
    order: Sequence[str] | None = None,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a folder of masks, or a predictions.csv, against `labels`.

    Returns the content of metrics.json.
    """
    given = {
        "cases": _path(cases),
        "scans": _path(scans),
        "spacing": as_spacing(spacing),
        "tolerance": tolerance,
        "target": [target] if isinstance(target, str) else target,
        "order": None if order is None else [str(grade).strip() for grade in order],
    }
    options = {name: value for name, value in given.items() if value is not None}
    score = task_module(task_of(Path(results)), "evaluate").evaluate
    if unfit := sorted(options.keys() - inspect.signature(score).parameters.keys()):
        raise InputError(
            f"{results}: --{unfit[0]} does not apply to these predictions. Leave it out."
        )
    metrics: dict[str, Any] = score(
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
    train(
        task, **phantoms.prepare(folder / "phantoms"), output=folder / "model", overwrite=overwrite
    )
    return folder / "model" / "report.html"


def _path(location: Location | None) -> Path | None:
    return None if location is None else Path(location)
