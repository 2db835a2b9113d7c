"""Writing a mask for each scan."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewscan.cohort.files import find_images
from fewscan.errors import InputError
from fewscan.io.formats import read_scan, result_name, write_like
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv
from fewscan.progress import progress_bar
from fewscan.tasks.results import Prediction
from fewscan.tasks.segment.scores import size_unit

if TYPE_CHECKING:
    from fewscan.tasks.segment.model import SegmentationModel

UNCERTAINTY = "uncertainty"
_SIZE_COLUMNS = {"mL": "volume_ml", "mm²": "area_mm2", "px": "pixels"}


@dataclass(frozen=True)
class Written:
    mask: str
    sizes: list[dict[str, Any]]


def predict_file(
    model: "SegmentationModel",
    name: str,
    path: Path,
    folder: Path,
    spacing: tuple[float, ...] | None,
    *,
    uncertainty: bool = False,
) -> Written:
    scan = read_scan(path, spacing)
    mask, *maps = model.segment(scan, path, uncertainty=uncertainty)
    result = result_name(name, scan)
    write_like(folder / result, mask, scan)
    for doubt in maps:
        write_like(folder / UNCERTAINTY / result, doubt, scan)
    unit, size = size_unit(scan.grid)
    sizes = [
        {"image": name, "class": value, _SIZE_COLUMNS[unit]: np.count_nonzero(mask == value) * size}
        for value in model.classes[1:]
    ]
    return Written(result, sizes)


def predict(
    model: "SegmentationModel",
    scans: Path,
    output: Path,
    *,
    spacing: tuple[float, ...] | None,
    uncertainty: bool,
    overwrite: bool,
) -> Prediction:
    images = find_images(scans)
    protect_inputs((output / result_name(name) for name in images), [scans, *images.values()])
    check_output(output, overwrite=overwrite)
    written, failed = {}, {}
    with claim(output), progress_bar("Predicting", len(images)) as bar:
        for name, path in images.items():
            try:
                written[name] = predict_file(
                    model, name, path, output, spacing, uncertainty=uncertainty
                )
            except InputError as error:
                failed[name] = str(error)
            bar.update()
        if not written:
            raise InputError(*failed.values())
        rows = [row for result in written.values() for row in result.sizes]
        write_csv(output / "volumes.csv", list({key: None for row in rows for key in row}), rows)
        source = (scans if scans.is_dir() else scans.parent).resolve()
        record = Prediction(
            task=model.task,
            scans=os.path.relpath(source, output.resolve())
            if source.drive == output.resolve().drive
            else str(source),
            spacing=spacing,
            written={name: result.mask for name, result in written.items()},
            failed=failed,
        )
        record.save(output)
    return record
