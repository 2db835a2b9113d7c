"""Writing a mask for each scan."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from fewscan.cohort.files import DRAFT, Images
from fewscan.inference.blocks import Segmented
from fewscan.io.formats import image_suffix, read_scan, result_name, without_suffix, write_like
from fewscan.io.scan import Scan
from fewscan.tasks.batch import Job, Writer, as_dicom, run_job, scans_for
from fewscan.tasks.journal import Result, Row
from fewscan.tasks.results import Prediction
from fewscan.tasks.segment.conventions import size_unit
from fewscan.tasks.segment.model import SegmentationModel

UNCERTAINTY = "uncertainty"
_SIZE_COLUMNS = {"mL": "volume_ml", "mm²": "area_mm2", "px": "pixels"}


def write_mask(
    model: SegmentationModel, name: str, scan: Scan, found: Segmented, dicom: bool, folder: Path
) -> Result:
    file = result_name(name, scan)
    names, (unit, size) = model.description.legend.names, size_unit(scan.grid)
    write_like(folder / file, found.mask, scan, names)
    result = Result(rows=[], confidence=found.confidence, mask=file)
    for value in model.classes[1:]:
        row = {"image": name, "class": value} | ({"name": names.get(value)} if names else {})
        row[_SIZE_COLUMNS[unit]] = np.count_nonzero(found.mask == value) * size
        result.rows.append(row | {"confidence": found.confidence})
    for doubt in found.maps:
        write_like(folder / UNCERTAINTY / file, doubt, scan)
        result.extras.append(f"{UNCERTAINTY}/{file}")
    if dicom:
        from fewscan.io.dicom.results import write_segmentation

        segments = {value: names.get(value, f"Label {value}") for value in model.classes[1:]}
        with as_dicom(result, name, folder) as path:
            write_segmentation(path, found.mask, scan, segments)
    return result


def predict(
    model: SegmentationModel,
    scans: Path,
    output: Path,
    *,
    overwrite: bool,
    spacing: tuple[float, ...] | None = None,
    uncertainty: bool = False,
) -> Prediction:
    images = scans_for(model, scans)

    def predict_scan(name: str, read: Sequence[Scan]) -> Writer:
        found = model.segment(read[0], images[name], uncertainty=uncertainty)
        return partial(write_mask, model, name, read[0], found, images[name].is_dicom)

    job = Job(
        exams={name: (origin,) for name, origin in images.items()},
        predict=predict_scan,
        tables=_tables,
        planned=[result_name(name) for name in images],
        extras=[f"{UNCERTAINTY}/{result_name(name)}" for name in images if uncertainty],
        options=uncertainty,
        record={"classes": model.classes, "legend": model.description.legend},
    )
    return run_job(model, job, scans, output, overwrite=overwrite, spacing=spacing)


def write_drafts(
    model: SegmentationModel, images: Images, folder: Path, spacing: tuple[float, ...] | None
) -> None:
    """Under names that match no scan, so that none is taken for a label."""
    for name, origin in images.items():
        scan = read_scan(origin, spacing)
        file = result_name(name, scan)
        draft = folder / f"{without_suffix(file)}{DRAFT}{image_suffix(file)}"
        write_like(draft, model.segment(scan, origin).mask, scan, model.description.legend.names)


def _tables(results: Mapping[str, Result]) -> dict[str, tuple[Sequence[str], list[Row]]]:
    rows = [row for result in results.values() for row in result.rows]
    return {"volumes.csv": (list({key: None for row in rows for key in row}), rows)}
