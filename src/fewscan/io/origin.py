"""Where an image is stored, and what its files say of it."""

import re
from dataclasses import dataclass, field
from pathlib import Path

_NOBODY = re.compile(r"(?i)anon|anonym[a-z]*|removed|unknown|none|n/?a|no ?id|[-*?#]*")


@dataclass(frozen=True)
class Origin:
    """A file, a part of one, or several files."""

    path: Path
    """Names it in messages. Of several files, it is their folder or the first."""
    several: tuple[Path, ...] = field(default=(), hash=False, repr=False)
    """The slices of a DICOM series, or a file for each channel."""
    part: str = ""
    """An array's name within the file; after a slash, an index along its first axis."""
    is_dicom: bool = False
    is_drawing: bool = False
    """A DICOM segmentation or structure set."""
    spacing: tuple[float, ...] | None = None
    """From a file beside it."""
    patient: str = ""
    split: str = ""
    aliases: tuple[str, ...] = ()
    """Other names that a table or a mask may give it, such as its series' UID."""
    drawn_on: tuple[str, ...] = ()
    """Of a mask: names or aliases of its scan, the most exact first."""

    def __str__(self) -> str:
        return f"{self.path} ({self.part})" if "/" in self.part else str(self.path)

    @property
    def files(self) -> tuple[Path, ...]:
        return self.several or (self.path,)


class Alias(str):
    """A table's name for a scan that is, by its heading, an ID and no file's name."""


def known_patient(text: str) -> str:
    """Blank for what anonymisers put in every patient's place."""
    return "" if _NOBODY.fullmatch(text) else text


def stamp(path: Path) -> tuple[int, ...]:
    """Changes with the file's content, even where a copy keeps the time of modification."""
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
