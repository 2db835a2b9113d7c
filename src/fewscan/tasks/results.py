"""prediction.json: what `predict` did, so that `evaluate` can find the scans and the failures."""

import os
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fewscan.cohort.cases import IMAGE_HEADINGS
from fewscan.cohort.files import Images, as_named, find_images
from fewscan.errors import InputError
from fewscan.io.formats import image_suffix, is_dicom
from fewscan.io.legend import Legend
from fewscan.io.origin import Origin
from fewscan.io.outputs import read_json, write_json
from fewscan.io.points import POINT_COLUMNS
from fewscan.io.tables import read_table
from fewscan.tasks.model_folder import DESCRIPTION

RECORD = "prediction.json"
TABLE, DETECTIONS = "predictions.csv", "detections.csv"


class Known(BaseModel):
    """What a scan's own files say of it."""

    patient: str = ""
    split: str = ""
    aliases: tuple[str, ...] = ()

    @classmethod
    def of(cls, origin: Origin) -> "Known":
        return cls(patient=origin.patient, split=origin.split, aliases=origin.aliases)


class Prediction(BaseModel):
    format: int = 1
    task: str
    scans: str
    """The scans' folder, relative to the results."""
    spacing: tuple[float, ...] | None
    written: dict[str, str]
    """Each scan's name, and its result's."""
    failed: dict[str, str]
    """Each scan that has no result, and why."""
    warnings: dict[str, str] = {}
    """Each scan whose result needs a look, and why."""
    known: dict[str, Known] = {}
    classes: tuple[int, ...] = ()
    """The model's."""
    legend: Legend = Legend()
    grades: dict[str, tuple[str, ...]] = {}
    """Each graded target's, least severe first."""
    maps: tuple[str, ...] = ()
    """The maps and DICOM objects that belong to these predictions."""
    hit_radius: float | None = None
    """A detector's own."""
    taught: tuple[str, ...] = ()
    """The scans whose labels the model was trained on."""
    earlier: tuple[str, ...] = ()
    """Results of other runs, or of one that was stopped, that may still be in the folder."""

    def __repr__(self) -> str:
        counts = (f"{len(getattr(self, k))} {k}" for k in ("written", "failed", "warnings"))
        return f"<Prediction: {', '.join(counts)}>"

    @property
    def files(self) -> set[str]:
        """The masks and tables in the folder that fewscan wrote."""
        return {*self.written.values(), *self.earlier}

    def save(self, folder: Path) -> None:
        content = self.model_dump(mode="json")
        content["known"] = {
            name: own for name, own in content["known"].items() if any(own.values())
        }
        write_json(folder / RECORD, content)

    def tried(self) -> Images:
        """Each scan with a result or a failure, as far as it is known without its files."""
        names = (*self.written, *self.failed)
        return {n: as_named(n, Origin(Path(n), **dict(self.known.get(n, ())))) for n in names}

    def sources(self, folder: Path) -> Images:
        """Those scans that are still where they were."""
        root, names = folder / self.scans, self.tried()
        files = {name: root / name for name in names if (root / name).is_file()}
        if len(files) < len(names) and root.is_dir():
            found = find_images(root, may_be_empty=True)
            return {name: found[name] for name in names if name in found}
        return {
            n: replace(names[n], path=path, is_dicom=is_dicom(path)) for n, path in files.items()
        }

    @classmethod
    def find(cls, folder: Path) -> "Prediction | None":
        """None for another tool's predictions."""
        if not (folder / RECORD).is_file():
            return None
        try:
            return cls.model_validate(read_json(folder / RECORD))
        except ValidationError as error:
            raise InputError(
                f"{folder / RECORD}: fewscan did not write this. Remove it."
            ) from error


def task_of(results: Path) -> str:
    """The task whose predictions these are, judged by their form if fewscan did not write them."""
    if record := Prediction.find(results):
        if not record.written:
            raise InputError(
                f"{results}: predict was stopped here. To finish it, repeat its command."
            )
        return record.task
    if (results / DESCRIPTION).is_file():
        raise InputError(
            f"{results}: this is a model. Run predict with it, and give those results."
        )
    if results.is_file() and not image_suffix(results):
        rows = read_table(results, {"image": IMAGE_HEADINGS} | POINT_COLUMNS, may_be_empty=True)
        return "detect" if not rows or {"x", "y"} <= rows[0].cells.keys() else "classify"
    tables = {DETECTIONS: "detect", TABLE: "classify"}
    return next((task for name, task in tables.items() if (results / name).is_file()), "segment")


def relative_path(target: Path, start: Path) -> str:
    """Relative, so that both can move together; absolute across Windows drives."""
    target, start = target.resolve(), start.resolve()
    return os.path.relpath(target, start) if target.drive == start.drive else str(target)
