"""The tasks, and what they share. A task is the only place that knows its kind of label."""

from importlib import import_module
from types import ModuleType

from fewscan.errors import unknown

TASKS = ("segment",)


def task_module(task: str, part: str) -> ModuleType:
    """A task's `train`, `model`, `predict`, `evaluate` or `demo`. Only some import PyTorch."""
    if task not in TASKS:
        raise unknown("task", task, TASKS)
    return import_module(f"fewscan.tasks.{task}.{part}")
