"""fewscan: models for medical scans from a few labels. For research, not diagnosis."""

from typing import TYPE_CHECKING, Any

from fewscan.errors import FewscanError, InputError
from fewscan.version import __version__

if TYPE_CHECKING:
    from fewscan.api import (
        check,
        compare,
        demo,
        evaluate,
        export,
        find,
        load,
        predict,
        read,
        suggest,
        train,
        tune,
    )

__all__ = [
    "FewscanError",
    "InputError",
    "__version__",
    "check",
    "compare",
    "demo",
    "evaluate",
    "export",
    "find",
    "load",
    "predict",
    "read",
    "suggest",
    "train",
    "tune",
]


def __dir__() -> list[str]:
    return __all__


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `fewscan --help` loads nothing heavy.
    if name not in __all__:
        raise AttributeError(f"module 'fewscan' has no attribute {name!r}")
    from fewscan import api

    return getattr(api, name)
