"""What `compare` and `tune` share: many runs in one folder, and a record to resume them from."""

from pathlib import Path
from typing import ClassVar, Self

from pydantic import BaseModel

from fewscan.errors import InputError
from fewscan.io.outputs import check_format, check_output, read_json, write_json
from fewscan.tasks.model_folder import (
    DESCRIPTION,
    check_one_way,
    other_run,
    parse_description,
)
from fewscan.tasks.request import Request

_FORMAT = 1


class Study(BaseModel):
    FILE: ClassVar[str]
    NOUN: ClassVar[str]
    """For messages."""

    format: int = _FORMAT
    run: str
    """The digest of the data and of all the settings that a resumed study must share."""

    @classmethod
    def check_folder(cls, request: Request) -> bool:
        """Returns whether an earlier study is to be resumed."""
        folder, has_begun = request.output, (request.output / cls.FILE).exists()
        check_one_way(resume=request.resume, overwrite=request.overwrite)
        hint = f", or --resume to carry on with the {cls.NOUN}" * has_begun
        resumes = request.resume and has_begun
        check_output(folder, overwrite=request.overwrite or resumes, hint=hint)
        if (folder / DESCRIPTION).exists():
            raise InputError(
                f"{folder}: it holds a model. Give the {cls.NOUN} a folder of its own."
            )
        return resumes

    @classmethod
    def load(cls, folder: Path) -> Self:
        content = read_json(path := folder / cls.FILE)
        if isinstance(content, dict):
            check_format(content.get("format", _FORMAT), _FORMAT, path, cls.NOUN)
        return parse_description(cls, path, content)

    def resumed(self, folder: Path) -> Self:
        """This same study, as far as it got in `folder`."""
        if (earlier := self.load(folder)).run != self.run:
            raise other_run(folder, self.NOUN)
        return earlier

    def save(self, folder: Path) -> None:
        write_json(folder / self.FILE, self.model_dump(mode="json"))
