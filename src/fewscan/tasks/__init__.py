"""The tasks, and what they share. A task is the only place that knows its kind of label."""

from importlib import import_module
from types import ModuleType

from fewscan.errors import unknown

_PARTS = {
    "segment": ("train", "model", "predict", "evaluate", "demo"),
    "classify": ("evaluate",),
}


def task_module(task: str, part: str) -> ModuleType:
    """One part of a task, imported on first use, as only some need PyTorch."""
    able = [name for name, parts in _PARTS.items() if part in parts]
    if task not in able:
        raise unknown("such task as", task, able)
    return import_module(f"fewscan.tasks.{task}.{part}")
