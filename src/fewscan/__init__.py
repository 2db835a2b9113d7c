"""fewscan: models for medical scans from a few labels. For research, not diagnosis."""

from typing import TYPE_CHECKING, Any

from fewscan.errors import FewscanError, InputError

if TYPE_CHECKING:
    from fewscan.api import demo, evaluate, load, predict, read, train

__version__ = "0.1.0"
__all__ = ["FewscanError", "InputError", "demo", "evaluate", "load", "predict", "read", "train"]


def __getattr__(name: str) -> Any:
    # Imported on first use, so that `fewscan --help` loads nothing heavy.
    if name not in __all__:
        raise AttributeError(f"module 'fewscan' has no attribute {name!r}")
    from fewscan import api

    return getattr(api, name)
