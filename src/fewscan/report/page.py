"""report.html: one self-contained page. All text is escaped."""

import base64
import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from jinja2 import Environment, StrictUndefined

from fewscan.io.outputs import write_text
from fewscan.version import __version__

if TYPE_CHECKING:
    from fewscan.report.viewer import Viewer


@dataclass(frozen=True)
class Cell:
    text: str
    detail: str = ""
    """Shown smaller, beneath."""


@dataclass(frozen=True)
class Table:
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


@dataclass(frozen=True)
class Picture:
    uri: str
    caption: str
    wide: bool = False


@dataclass(frozen=True)
class Section:
    title: str
    paragraphs: Sequence[str] = ()
    table: Table | None = None
    pictures: Sequence[Picture] = ()
    key: Sequence[tuple[str, str]] = ()
    """(colour, meaning) for the pictures."""
    viewers: Sequence["Viewer"] = ()
    tiles: Literal["small", "medium", "large"] = "medium"
    items: Sequence[str] = ()
    code: str = ""
    folded: str = ""
    """What to click on to see the table, if it is hidden at first."""
    is_private: bool = False
    """Whether it shows or names scans."""


@dataclass(frozen=True)
class Page:
    title: str
    verdict: str
    """A line for each leading score."""
    basis: str
    sections: Sequence[Section]
    remarks: Sequence[str] = ()

    def write(self, path: Path, *, images: bool = True) -> None:
        """Without `images`, the private sections are left out."""
        template, style, script = (
            (files("fewscan.report") / f"page.{kind}").read_text("utf-8")
            for kind in ("html", "css", "js")
        )
        sections = [section for section in self.sections if images or not section.is_private]
        lines = (re.fullmatch(r"(?s)(.*?)(?: (\([^(]*\)))?", s) for s in self.verdict.split("\n"))
        environment = Environment(autoescape=True, undefined=StrictUndefined)
        text = environment.from_string(template).render(
            page=self,
            verdicts=[line.groups() for line in lines if line],
            sections=sections,
            is_private=any(section.is_private for section in sections),
            style=style,
            script=script,
            script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            version=__version__,
        )
        write_text(path, text)
