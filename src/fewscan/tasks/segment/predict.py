"""Writing a mask for each scan."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fewscan.cohort.files import find_images, name_clashes
from fewscan.cohort.fingerprint import scan_digest
from fewscan.errors import InputError, some
from fewscan.io.formats import read_scan, result_name, write_like
from fewscan.io.outputs import check_output, claim, protect_inputs, write_csv
from fewscan.progress import progress_bar
from fewscan.tasks.results import RECORD, Prediction, relative_path
from fewscan.tasks.segment.conventions import size_unit

if TYPE_CHECKING:
    from fewscan.tasks.segment.model import SegmentationModel

UNCERTAINTY = "uncertainty"
_SIZE_COLUMNS = {"mL": "volume_ml", "mm²": "area_mm2", "px": "pixels"}


@dataclass(frozen=True)
class Written:
    mask: str
    sizes: list[dict[str, Any]]
    taught: bool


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
    return Written(result, sizes, bool(model.taught) and scan_digest(scan) in model.taught)


def predict(
    model: "SegmentationModel",
    scans: Path,
    output: Path,
    *,
    overwrite: bool,
    spacing: tuple[float, ...] | None = None,
    uncertainty: bool = False,
) -> Prediction:
    images = find_images(scans)
    if clashes := name_clashes(images):
        raise InputError(*clashes)
    planned = [result_name(name) for name in images]
    protect_inputs((output / name for name in planned), [scans, *images.values()])
    check_output(output, overwrite=overwrite)
    previous = Prediction.find(output)
    earlier = _earlier_results(output, previous, planned)
    record = Prediction(
        task=model.task,
        scans=relative_path(scans if scans.is_dir() else scans.parent, output),
        spacing=spacing,
        written={},
        failed={},
        classes=model.classes,
        earlier=tuple(sorted({*earlier, *planned})),
    )
    results = {}
    with claim(output), progress_bar("Predicting", len(images)) as bar:
        record.save(output)  # so that, after a kill, the masks are known to be fewscan's
        for name, path in images.items():
            try:
                results[name] = predict_file(
                    model, name, path, output, spacing, uncertainty=uncertainty
                )
            except InputError as error:
                record.failed[name] = str(error)
            bar.update()
        if not results:
            if previous:
                previous.save(output)
            else:
                (output / RECORD).unlink()
            raise InputError(*record.failed.values())
        rows = [row for result in results.values() for row in result.sizes]
        write_csv(output / "volumes.csv", list({key: None for row in rows for key in row}), rows)
        record.written = {name: result.mask for name, result in results.items()}
        record.taught = tuple(name for name, result in results.items() if result.taught)
        record.earlier = tuple(sorted(earlier - set(record.written.values())))
        record.save(output)
    return record


def _earlier_results(output: Path, record: Prediction | None, planned: list[str]) -> set[str]:
    """The masks that fewscan wrote here. Others, which someone may have drawn, are spared."""
    ours = {*record.written.values(), *record.earlier} if record else set()
    if foreign := [name for name in planned if name not in ours and (output / name).exists()]:
        raise InputError(
            f"{output}: fewscan did not write {some(foreign)}, so it will not replace them. "
            "Choose another folder."
        )
    return ours
