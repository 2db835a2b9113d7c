"""The Python interface. The command line is a thin shell over it."""

import inspect
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fewscan.cohort.cases import remark_on_unused_table
from fewscan.cohort.files import find_images, locate
from fewscan.errors import InputError, count, unknown
from fewscan.io.formats import read_scan
from fewscan.io.layouts import tables_in
from fewscan.io.origin import Origin
from fewscan.io.outputs import check_output
from fewscan.io.scan import Scan, as_spacing
from fewscan.progress import log
from fewscan.report.closing import Reporting
from fewscan.tasks import loading, task_module
from fewscan.tasks.arguments import (
    Location,
    Names,
    Order,
    Spacing,
    as_budget,
    as_names,
    as_order,
    as_path,
    as_request,
    only_given,
)
from fewscan.tasks.batch import DICOM
from fewscan.tasks.exported import OnnxEngine
from fewscan.tasks.model_folder import EXPORT
from fewscan.tasks.request import Request
from fewscan.tasks.results import Prediction, task_of

if TYPE_CHECKING:
    from fewscan.tasks.checkup import Findings
    from fewscan.tasks.classify.model import ClassificationModel
    from fewscan.tasks.detect.model import DetectionModel
    from fewscan.tasks.segment.model import SegmentationModel

    Model = SegmentationModel | ClassificationModel | DetectionModel


def read(path: Location | Origin, spacing: Spacing = None) -> Scan:
    """Read a file, a folder with one DICOM series, or a scan that `find` lists.

    `spacing`, in mm, serves files that carry none.
    """
    return read_scan(
        path if isinstance(path, Origin) else locate(as_path(path)), as_spacing(spacing)
    )


def find(folder: Location) -> dict[str, Origin]:
    """The scans in a folder, by the names that tables and results give them."""
    return find_images(as_path(folder))


def train(
    task: str,
    scans: Location,
    *,
    labels: Location | Sequence[Location] | None = None,
    output: Location,
    cases: Location | None = None,
    target: Names = None,
    ignore: int | str | None = None,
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
    from_model: Location | None = None,
    images: bool = True,
    resume: bool = False,
    overwrite: bool = False,
) -> "Model":
    """Train a model into the folder `output`, and return it.

    A scan with no label is unlabelled data. The arguments are the options of
    `fewscan train`; `settings` is its `--set`, and `from_model` its `--from`. Bad input raises
    `InputError` before any training.
    """
    request = as_request(locals())
    _begin(request)
    from fewscan.tasks import training_run
    from fewscan.tasks.folds import train_with_folds

    model: Model = (
        training_run.train(request) if folds is None else train_with_folds(request, folds)
    )
    if minutes and (taken := (time.monotonic() - request.started) / 60) > 1.2 * minutes:
        log.info("It took %.1f minutes: reading and scoring the scans cannot be shortened.", taken)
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
    request = _request_like_train("tune", task, scans, output, options)
    from fewscan.tasks import tune as searching

    return searching.tune(request, search.lower(), vary or {}, trials)


def check(
    task: str, scans: Location, *, output: Location | None = None, **options: Any
) -> "Findings":
    """Read every file as `train` would with these `options`, and say what was found.

    With an `output` folder, it writes a page with a contact sheet, and a table of the scans.
    """
    from fewscan.tasks import checkup

    return checkup.check(
        _request_like_train("check", task, scans, output or "", options), as_path(output)
    )


def compare(
    task: str,
    scans: Location,
    *,
    output: Location,
    methods: Sequence[str] = (),
    vary: Mapping[str, Sequence[Any]] | None = None,
    budgets: Sequence[int | str] = (),
    repeats: int = 3,
    **options: Any,
) -> list[dict[str, Any]]:
    """Train and score each method with each of `vary`'s values, at each budget, over seeds.

    A budget is a number of labelled patients, a share such as "20%", or "all". `options` are
    `train`'s. Returns the rows of summary.csv.
    """
    request = _request_like_train("compare", task, scans, output, options)
    from fewscan.tasks import compare as comparing

    methods = as_names(methods or request.method) or (["auto"] if vary else ["supervised", "auto"])
    own = {"methods": methods, "vary": vary, "budgets": budgets, "repeats": repeats}
    given = {"task": task, "scans": scans, "output": output, "images": True} | options | own
    request = replace(request, reporting=Reporting.of("compare", ["task", "scans"], given))
    sizes = list(dict.fromkeys(map(as_budget, budgets or ["all"])))
    return comparing.compare(request, methods, vary or {}, sizes, repeats)


def suggest(
    model: "Model | Location | None",
    scans: Location,
    n: int = 5,
    *,
    output: Location | None = None,
    cases: Location | None = None,
    spacing: Spacing = None,
    overwrite: bool = False,
) -> list[str]:
    """The names of `n` scans to label next, of different patients, the most useful first.

    Without a model, they are the first to label. With `output`, it writes draft masks too.
    """
    from fewscan.tasks import suggest as suggesting

    return suggesting.suggest(
        load(model) if isinstance(model, str | PathLike) else model,
        as_path(scans),
        n,
        as_path(output),
        cases=as_path(cases),
        spacing=as_spacing(spacing),
        overwrite=overwrite,
    )


def load(folder: Location, *, device: str = "auto", threads: int | None = None) -> "Model":
    """Open a model's folder, or an exported file. It needs no network, and runs no code from it."""
    loaded: Model = loading.load(as_path(folder), device, threads)
    return loaded


def export(
    model: Location,
    *,
    output: Location | None = None,
    int8: Location | None = None,
    spacing: Spacing = None,
    overwrite: bool = False,
) -> Path:
    """Write a model's folder as one ONNX file: by default, `model.onnx` in that folder.

    With `int8`, a folder of scans to calibrate on, a segmentation model is made faster and smaller.
    """
    folder = as_path(model)
    log.info("Converting %s to ONNX, which may take a minute.", folder)
    from fewscan.tasks import export as exporting

    path = as_path(output) or folder / EXPORT
    exporting.export(
        folder, path, overwrite=overwrite, int8=as_path(int8), spacing=as_spacing(spacing)
    )
    log.info("Exported model: %s", path)
    return path


def predict(
    model: "Model | Location",
    scans: Location,
    *,
    output: Location,
    spacing: Spacing = None,
    uncertainty: bool = False,
    saliency: bool = False,
    device: str = "auto",
    threads: int | None = None,
    overwrite: bool = False,
) -> Prediction:
    """Write a result for each scan in the file or folder `scans`.

    A scan that cannot be used does not stop the others: it is listed in the result's `failed`.
    `device` and `threads` apply if `model` is a path.
    """
    log.info("Predicting the scans in %s.", scans)
    needs_networks = uncertainty or saliency
    opener = loading.load if needs_networks else partial(loading.load_soonest, scans=as_path(scans))
    loaded = opener(as_path(model), device, threads) if isinstance(model, str | PathLike) else model
    if needs_networks and isinstance(loaded.engine, OnnxEngine):
        raise InputError("An exported model gives no uncertainty or saliency. Use its folder.")
    write = task_module(loaded.task, "predict").predict
    options = only_given(
        spacing=as_spacing(spacing), uncertainty=uncertainty or None, saliency=saliency or None
    )
    _check_fit(write, options, f"a model of the task {loaded.task}")
    record: Prediction = write(
        loaded, as_path(scans), as_path(output), overwrite=overwrite, **options
    )
    log.info("Results for %s: %s", count(len(record.written), "scan"), output)
    if any(file.startswith(f"{DICOM}/") for file in record.maps):
        log.info("As DICOM: %s", as_path(output) / DICOM)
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
    ignore: int | str | None = None,
    order: Order | None = None,
    hit_radius: float | None = None,
    coordinates: str | None = None,
    score: str | None = None,
    images: bool = True,
    overwrite: bool = False,
) -> dict[str, Any]:
    """Score a folder of masks, a predictions.csv or a detections.csv against `labels`.

    Returns the content of metrics.json.
    """
    reporting = Reporting.of("evaluate", ["results"], locals())
    options = only_given(
        cases=as_path(cases),
        scans=as_path(scans),
        spacing=as_spacing(spacing),
        tolerance=tolerance,
        target=as_names(target),
        ignore=ignore,
        order=as_order(order),
        hit_radius=hit_radius,
        coordinates=coordinates and coordinates.lower(),
        score=score,
    )
    scorer = task_module(task_of(as_path(results)), "evaluate").evaluate
    _check_fit(scorer, options, f"these predictions, {results}")
    metrics: dict[str, Any] = scorer(
        as_path(results),
        as_path(labels),
        as_path(output),
        overwrite=overwrite,
        reporting=reporting,
        **options,
    )
    if output is not None:
        log.info("Report: %s", as_path(output) / "report.html")
    return metrics


def demo(
    task: str = "segment", *, output: Location = "fewscan-demo", overwrite: bool = False
) -> Path:
    """Train on generated phantoms, with no download. Returns the report's path."""
    folder, phantoms = as_path(output), task_module(task, "demo")
    check_output(folder, overwrite=overwrite)
    log.info("Generating phantoms in %s.", folder / "phantoms")
    arguments = phantoms.prepare(folder / "phantoms", task)
    train(task, **arguments, output=folder / "model", overwrite=overwrite)
    return folder / "model" / "report.html"


def _request_like_train(
    command: str, task: str, scans: Location, output: Location, options: Mapping[str, Any]
) -> Request:
    signature = inspect.signature(train)
    if strays := sorted(options.keys() - signature.parameters.keys()):
        raise unknown("option", strays[0], signature.parameters)
    arguments = signature.bind(task, scans, output=output, **options)
    arguments.apply_defaults()
    if options.get("folds"):
        raise InputError(f"--folds does not apply to {command}. Leave it out.")
    request = as_request(arguments.arguments)
    _begin(request)
    return request


def _begin(request: Request) -> None:
    """What can be said before PyTorch is imported, which takes seconds."""
    task_module(request.task, "dataset")  # refuses an unknown task
    log.info("Checking the scans in %s.", request.scans)
    if not request.cases:
        remark_on_unused_table(request.scans, tables_in(request.all_labels))


def _check_fit(function: Callable[..., Any], options: Mapping[str, Any], subject: str) -> None:
    if unfit := sorted(options.keys() - inspect.signature(function).parameters.keys()):
        option = unfit[0].replace("_", "-")
        raise InputError(f"--{option} does not apply to {subject}. Leave it out.")
