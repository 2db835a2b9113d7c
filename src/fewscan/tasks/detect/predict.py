"""Writing detections.csv and clusters.csv."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewscan.cohort.files import find_images, name_clashes
from fewscan.cohort.fingerprint import scan_digest
from fewscan.errors import InputError
from fewscan.io.formats import read_scan
from fewscan.io.outputs import claim, write_csv
from fewscan.progress import progress_bar
from fewscan.tasks.results import DETECTIONS, Prediction, check_table_output, relative_path

if TYPE_CHECKING:
    from fewscan.tasks.detect.model import DetectionModel

_CLUSTERS = "clusters.csv"
Row = dict[str, Any]


def predict(
    model: "DetectionModel",
    scans: Path,
    output: Path,
    *,
    overwrite: bool,
    spacing: tuple[float, ...] | None = None,
) -> Prediction:
    images = find_images(scans)
    if clashes := name_clashes(images):
        raise InputError(*clashes)
    check_table_output(output, [DETECTIONS, _CLUSTERS], scans, overwrite=overwrite)
    found: dict[str, list[Row]] = {}
    failed, taught, dimensions = {}, [], 2
    with claim(output), progress_bar("Predicting", len(images)) as bar:
        for name, path in images.items():
            try:
                scan = read_scan(path, spacing)
                found[name] = model.detect(scan, path).rows(3)
                dimensions = max(dimensions, 2 + (scan.grid.shape[2] > 1))
                if model.taught and scan_digest(scan) in model.taught:
                    taught.append(name)
            except InputError as error:
                failed[name] = str(error)
            bar.update()
        if not found:
            raise InputError(*failed.values())
        record = Prediction(
            task=model.task,
            scans=relative_path(scans if scans.is_dir() else scans.parent, output),
            spacing=spacing,
            written=dict.fromkeys(found, DETECTIONS),
            failed=failed,
            taught=tuple(taught),
            hit_radius=model.description.hit_radius,
        )
        record.save(output)
        axes, stages = (
            "xyz"[:dimensions],
            ["first_score", "second_score"] * (model.judge is not None),
        )
        write_csv(
            output / DETECTIONS,
            ["image", *axes, "score", "accepted", "cluster", *stages],
            ({"image": name} | row for name, rows in found.items() for row in rows),
        )
        write_csv(
            output / _CLUSTERS,
            ["image", "cluster", *axes, "detections", "score"],
            ({"image": name} | row for name, rows in found.items() for row in _clusters(rows)),
        )
    return record


def _clusters(rows: Sequence[Row]) -> Iterator[Row]:
    for number in sorted({row["cluster"] for row in rows} - {0}):
        members = [row for row in rows if row["cluster"] == number]
        centre = {axis: round(float(np.mean([m[axis] for m in members])), 2) for axis in "xyz"}
        yield centre | {"cluster": number, "detections": len(members), "score": members[0]["score"]}
