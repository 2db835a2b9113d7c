"""prediction.json: what `predict` did, so that `evaluate` can find the scans and the failures."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from fewscan.errors import InputError
from fewscan.io.formats import image_suffix
from fewscan.io.outputs import read_json, write_json

RECORD = "prediction.json"
TABLE = "predictions.csv"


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
    is_table = results.is_file() and not image_suffix(results)
    return "classify" if is_table or (results / TABLE).is_file() else "segment"


def relative_path(target: Path, start: Path) -> str:
    """Relative, so that both can move together; absolute across Windows drives."""
    target, start = target.resolve(), start.resolve()
    return os.path.relpath(target, start) if target.drive == start.drive else str(target)
