"""The tasks, and what they share. A task is the only place that knows its kind of label."""

from importlib import import_module
from types import ModuleType

from fewscan.errors import unknown

_PACKAGES = {"segment": "segment", "classify": "classify", "grade": "classify", "detect": "detect"}
TASKS = tuple(_PACKAGES)


def task_module(task: str, part: str) -> ModuleType:
    """One of the modules that every task has, such as its setup, model, held_out or summary."""
    if task not in _PACKAGES:
        raise unknown("such task as", task, _PACKAGES)
    return import_module(f"fewscan.tasks.{_PACKAGES[task]}.{part}")
