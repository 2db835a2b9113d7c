"""Writing detections.csv and clusters.csv."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fewscan.io.scan import Scan
from fewscan.tasks.batch import Job, as_dicom, run_job, scans_for
from fewscan.tasks.detect.model import DetectionModel, Detections
from fewscan.tasks.journal import Result, Row
from fewscan.tasks.results import DETECTIONS, Prediction

_CLUSTERS = "clusters.csv"


def predict(
    model: DetectionModel,
    scans: Path,
    output: Path,
    *,
    overwrite: bool,
    spacing: tuple[float, ...] | None = None,
) -> Prediction:
    images = scans_for(model, scans)

    def write(name: str, read: Sequence[Scan], found: Detections, folder: Path) -> Result:
        rows = found.rows(2 + (read[0].grid.shape[2] > 1))
        result = Result(rows=rows, confidence=found.confidence)
        if images[name].is_dicom:
            from fewscan.io.dicom.results import write_points

            with as_dicom(result, name, folder) as path:
                write_points(path, read[0], [row for row in found.rows(3) if row["accepted"]])
        return result

    job = Job(
        exams={name: (origin,) for name, origin in images.items()},
        predict=lambda name, read: partial(write, name, read, model.detect(read[0], images[name])),
        tables=partial(_tables, ["first_score", "second_score"] * model.description.network.judge),
        planned=[DETECTIONS],
        record={"hit_radius": model.description.hit_radius},
    )
    return run_job(model, job, scans, output, overwrite=overwrite, spacing=spacing)


def _tables(
    stages: Sequence[str], results: Mapping[str, Result]
) -> dict[str, tuple[Sequence[str], list[Row]]]:
    axes = "xyz" if any("z" in row for r in results.values() for row in r.rows[:1]) else "xy"
    found = {name: [{"z": 0.0} | row for row in result.rows] for name, result in results.items()}
    points = [{"image": name} | row for name, rows in found.items() for row in rows]
    groups = [{"image": name} | row for name, rows in found.items() for row in _clusters(rows)]
    return {
        DETECTIONS: (["image", *axes, "score", "accepted", "cluster", *stages], points),
        _CLUSTERS: (["image", "cluster", *axes, "detections", "score"], groups),
    }


def _clusters(rows: Sequence[Row]) -> Iterator[Row]:
    for number in sorted({row["cluster"] for row in rows} - {0}):
        members = [row for row in rows if row["cluster"] == number]
        centre = {axis: round(float(np.mean([m[axis] for m in members])), 2) for axis in "xyz"}
        yield centre | {"cluster": number, "detections": len(members), "score": members[0]["score"]}
