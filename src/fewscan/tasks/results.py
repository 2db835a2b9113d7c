"""prediction.json: what `predict` did, so that `evaluate` can find the scans and the failures."""

import os
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fewscan.cohort.cases import IMAGE_HEADINGS
from fewscan.errors import InputError
from fewscan.io.formats import image_suffix
from fewscan.io.outputs import check_output, protect_inputs, read_json, write_json
from fewscan.io.points import POINT_COLUMNS
from fewscan.io.tables import read_table

RECORD = "prediction.json"
TABLE, DETECTIONS = "predictions.csv", "detections.csv"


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
    classes: tuple[int, ...] = ()
    """The model's."""
    grades: dict[str, tuple[str, ...]] = {}
    """Each graded target's, least severe first."""
    maps: tuple[str, ...] = ()
    """The saliency maps that belong to these predictions."""
    hit_radius: float | None = None
    """A detector's own."""
    taught: tuple[str, ...] = ()
    """The scans whose labels the model was trained on."""
    earlier: tuple[str, ...] = ()
    """Results of other runs, or of one that was stopped, that may still be in the folder."""

    def save(self, folder: Path) -> None:
        write_json(folder / RECORD, self.model_dump(mode="json"))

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
        return record.task
    if results.is_file() and not image_suffix(results):
        rows = read_table(results, {"image": IMAGE_HEADINGS} | POINT_COLUMNS, may_be_empty=True)
        return "detect" if not rows or {"x", "y"} <= rows[0].cells.keys() else "classify"
    tables = {DETECTIONS: "detect", TABLE: "classify"}
    return next((task for name, task in tables.items() if (results / name).is_file()), "segment")


def check_table_output(
    output: Path, tables: Sequence[str], scans: Path, *, overwrite: bool
) -> Prediction | None:
    """Refuse a folder that `tables` may not be written to. Returns an earlier run's record."""
    protect_inputs((output / name for name in tables), [scans])
    check_output(output, overwrite=overwrite)
    previous = Prediction.find(output)
    if not previous and (foreign := [name for name in tables if (output / name).exists()]):
        raise InputError(
            f"{output}: fewscan did not write the {foreign[0]} here, so it will not replace it. "
            "Choose another folder."
        )
    return previous


def relative_path(target: Path, start: Path) -> str:
    """Relative, so that both can move together; absolute across Windows drives."""
    target, start = target.resolve(), start.resolve()
    return os.path.relpath(target, start) if target.drive == start.drive else str(target)
