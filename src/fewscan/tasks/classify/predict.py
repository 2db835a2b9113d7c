"""Writing predictions.csv, and saliency maps on request."""

from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from fewscan.cohort.files import find_images, name_clashes
from fewscan.cohort.fingerprint import scan_digest
from fewscan.cohort.series import group_exams
from fewscan.errors import InputError
from fewscan.io.formats import read_scan, result_name, write_like
from fewscan.io.outputs import claim, protect_inputs, write_csv
from fewscan.progress import progress_bar
from fewscan.tasks.results import TABLE, Prediction, check_table_output, relative_path

if TYPE_CHECKING:
    from fewscan.tasks.classify.model import ClassificationModel

SALIENCY = "saliency"


def predict(
    model: "ClassificationModel",
    scans: Path,
    output: Path,
    *,
    overwrite: bool,
    spacing: tuple[float, ...] | None = None,
    saliency: bool = False,
) -> Prediction:
    images = find_images(scans)
    if clashes := name_clashes(images):
        raise InputError(*clashes)
    exams, failed = group_exams(images, model.description.preprocessing.series)
    protect_inputs([scans] * saliency, [output / SALIENCY])
    previous = check_table_output(output, [TABLE], scans, overwrite=overwrite)
    names = {path: name for name, path in images.items()}
    rows: list[dict[str, Any]] = []
    taught, maps_written = [], set()
    with claim(output), progress_bar("Predicting", len(exams)) as bar:
        for exam, paths in exams.items():
            try:
                read = [read_scan(path, spacing) for path in paths]
                framed = model.frame(read, paths)
            except InputError as error:
                failed[exam] = str(error)
                continue
            finally:
                bar.update()
            rows.append({"image": exam} | model.row(framed))
            if model.taught and "".join(map(scan_digest, read)) in model.taught:
                taught.append(exam)
            for index, target in enumerate(model.classes if saliency else ()):
                folder = output / SALIENCY / _folder_name(target)
                maps = zip(
                    paths, read, framed.placements, model.salient(framed, index), strict=True
                )
                for path, scan, placement, frame in maps:
                    result = folder / result_name(names[path], scan)
                    write_like(result, placement.leave(frame).clip(0, 1), scan)
                    maps_written.add(result.relative_to(output).as_posix())
        if not rows:
            raise InputError(*failed.values())
        record = Prediction(
            task=model.task,
            scans=relative_path(scans if scans.is_dir() else scans.parent, output),
            spacing=spacing,
            written={row["image"]: TABLE for row in rows},
            failed=failed,
            maps=tuple(sorted(maps_written)),
            taught=tuple(taught),
            grades=model.classes if model.task == "grade" else {},
        )
        stale = set(previous.maps if previous else ()) - maps_written
        for path in (output / SALIENCY).rglob("*"):
            if path.relative_to(output).as_posix() in stale:
                path.unlink()  # beside these predictions, it would pass for theirs
        record.save(output)
        write_csv(output / TABLE, list(rows[0]), rows)
    return record


def _folder_name(target: str) -> str:
    """A target's name is the user's text, and must not lead to another folder."""
    return quote(target, safe=" ").replace(".", "%2E")
