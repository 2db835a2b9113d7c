"""A model's folder: its two essential files, and the work of a run that has not finished."""

import hashlib
import shutil
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fewscan.errors import InputError
from fewscan.io.outputs import check_format, check_output, read_json, write_json
from fewscan.planning.draft import SavedPlan
from fewscan.progress import log

Parsed = TypeVar("Parsed", bound=BaseModel)
FORMAT = 1
DESCRIPTION, WEIGHTS, PLAN = "model.json", "weights.safetensors", "plan.json"
TAUGHT, EXPORT = "trained-on.json", "model.onnx"


def write_description(folder: Path, task: str, content: dict[str, Any]) -> None:
    """Write model.json for the weights that are in `folder`."""
    header = {"format": FORMAT, "task": task, "weights_sha256": file_digest(folder / WEIGHTS)}
    write_json(folder / DESCRIPTION, header | content)


def read_description(folder: Path) -> tuple[str, dict[str, Any]]:
    """The model's task, and the rest of model.json."""
    path = folder / DESCRIPTION
    if not path.is_file() or not (folder / WEIGHTS).is_file():
        unfinished = RunFolder(folder).checkpoint.exists()
        fix = (
            "Finish it with train --resume." if unfinished else "Give the folder that train wrote."
        )
        raise InputError(f"{folder}: no {DESCRIPTION} with its {WEIGHTS} is here. {fix}")
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("format"), int):
        raise InputError(f"{path}: this is not a fewscan model. Give the folder that train wrote.")
    check_format(content.pop("format"), FORMAT, path, "model")
    if content.pop("weights_sha256", None) != file_digest(folder / WEIGHTS):
        raise InputError(
            f"{folder / WEIGHTS}: it is damaged, or belongs to another model. Copy it again."
        )
    return str(content.pop("task", "")), content


def read_taught(folder: Path) -> frozenset[str]:
    """Digests of the scans whose labels a model learnt, if the owner's list is at hand."""
    return frozenset(read_json(folder / TAUGHT) if (folder / TAUGHT).exists() else ())


def parse_description(kind: type[Parsed], file: Path, content: dict[str, Any]) -> Parsed:
    try:
        return kind.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(
            f"{file}: {'.'.join(map(str, first['loc']))} is wrong "
            f"({first['msg']}). Restore the file from a copy."
        ) from error


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def check_one_way(*, resume: bool, overwrite: bool) -> None:
    if resume and overwrite:
        raise InputError("--resume and --overwrite contradict each other. Give one of them.")


def other_run(folder: Path, noun: str) -> InputError:
    return InputError(
        f"{folder}: the {noun} here had other scans, labels or settings. Repeat its command to "
        "resume it, or start afresh with --overwrite in place of --resume."
    )


class RunFolder:
    """A run works in a hidden subfolder, so an earlier model stays whole until the new one is."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.work = folder / ".unfinished"
        self.checkpoint = self.work / "checkpoint.safetensors"
        self.results = self.work / "results"
        self._plan = self.work / PLAN

    def check(self, *, resume: bool, overwrite: bool) -> None:
        check_one_way(resume=resume, overwrite=overwrite)
        unfinished = self._plan.exists()
        hint = ", or --resume to carry on with the unfinished run" if unfinished else ""
        resumable = resume and (unfinished or (self.folder / PLAN).exists())
        check_output(self.folder, overwrite=overwrite or resumable, hint=hint)

    def unfinished_plan(self) -> SavedPlan | None:
        return SavedPlan.load(self._plan) if self._plan.exists() else None

    def begin(self, plan: SavedPlan, *, resume: bool) -> bool:
        """Get ready for this run. False if it has already finished."""
        unfinished = self.unfinished_plan() if resume else None
        if resume and (unfinished or (self.folder / PLAN).exists()):
            if (unfinished or SavedPlan.load(self.folder / PLAN)).run != plan.run:
                raise other_run(self.folder, "run")
            if not unfinished:
                log.info("The run in %s has already finished.", self.folder)
                shutil.rmtree(self.work, ignore_errors=True)
            return bool(unfinished)
        self._clear()
        plan.save(self._plan)
        return True

    def publish(self) -> None:
        """Move the results into place, and delete the cached scans and the checkpoint."""
        (self.folder / EXPORT).unlink(missing_ok=True)  # that of the model which is replaced
        for path in sorted(self.results.iterdir(), key=lambda path: path.name == DESCRIPTION):
            path.replace(self.folder / path.name)
        self._clear()

    def _clear(self) -> None:
        self._plan.unlink(missing_ok=True)  # first, so that what remains is never resumed
        if self.work.exists():
            shutil.rmtree(self.work)
