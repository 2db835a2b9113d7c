"""Writing predictions.csv, and saliency maps on request."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

import numpy as np

from fewscan.cohort.series import group_exams
from fewscan.io.formats import result_name, write_like
from fewscan.io.outputs import protect_inputs
from fewscan.io.scan import Scan
from fewscan.tasks.batch import Job, Writer, as_dicom, run_job, scans_for
from fewscan.tasks.classify.model import ClassificationModel, Framed
from fewscan.tasks.journal import Result, Row
from fewscan.tasks.results import TABLE, Prediction

SALIENCY = "saliency"


def predict(
    model: ClassificationModel,
    scans: Path,
    output: Path,
    *,
    overwrite: bool,
    spacing: tuple[float, ...] | None = None,
    saliency: bool = False,
) -> Prediction:
    images = scans_for(model, scans)
    exams, failed = group_exams(images, model.description.preprocessing.series)
    protect_inputs([scans] * saliency, [output / SALIENCY])
    names = {origin: name for name, origin in images.items()}

    def predict_exam(exam: str, read: Sequence[Scan]) -> Writer:
        framed = model.frame(read, exams[exam])
        row, targets = model.row(framed), enumerate(model.classes)
        maps = {target: model.salient(framed, index) for index, target in targets if saliency}

        def write(folder: Path) -> Result:
            result = Result(rows=[{"image": exam} | row], confidence=model.confidence(row))
            own = {names[origin]: scan for origin, scan in zip(exams[exam], read, strict=True)}
            result.extras += _write_maps(maps, framed, own, folder)
            if all(origin.is_dicom for origin in exams[exam]):
                with as_dicom(result, exam, folder) as path:
                    _write_report(path, read, row, model.classes)
            return result

        return write

    record = {"grades": model.classes if model.task == "grade" else {}}
    job = Job(exams, predict_exam, _tables, [TABLE], saliency, record, failed)
    return run_job(model, job, scans, output, overwrite=overwrite, spacing=spacing)


def _tables(results: Mapping[str, Result]) -> dict[str, tuple[Sequence[str], list[Row]]]:
    rows = [result.rows[0] for result in results.values()]
    return {TABLE: (list(rows[0]), rows)}


def _write_maps(
    by_target: Mapping[str, np.ndarray], framed: Framed, scans: Mapping[str, Scan], folder: Path
) -> Iterator[str]:
    for target, frames in by_target.items():
        maps = zip(scans.items(), framed.placements, frames, strict=True)
        for (name, scan), placement, frame in maps:
            file = saliency_file(target, name, scan)
            write_like(folder / file, placement.leave(frame).clip(0, 1), scan)
            yield file


def _write_report(
    path: Path, scans: Sequence[Scan], row: Row, classes: Mapping[str, Sequence[str]]
) -> None:
    from fewscan.io.dicom.results import write_classes

    found = {
        target: {"class": row[target], "probabilities": {c: row[f"{target}_p_{c}"] for c in own}}
        for target, own in classes.items()
    }
    write_classes(path, scans, found)


def saliency_file(target: str, name: str, scan: Scan) -> str:
    """A target's name is the user's text, and must not lead to another folder."""
    return "/".join(
        [SALIENCY, quote(target, safe=" ").replace(".", "%2E"), result_name(name, scan)]
    )
