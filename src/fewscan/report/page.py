"""report.html: one self-contained page. All text is escaped."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from fewscan.io.outputs import write_text
from fewscan.version import __version__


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


def write_page(
    path: Path, title: str, verdict: str, basis: str, sections: Sequence[Section]
) -> None:
    environment = Environment(
        loader=PackageLoader("fewscan.report", "."), autoescape=True, undefined=StrictUndefined
    )
    page = environment.get_template("page.html").render(
        title=title, verdict=verdict, basis=basis, sections=sections, version=__version__
    )
    write_text(path, page)
