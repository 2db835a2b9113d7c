"""Opening a model's folder or its export. PyTorch is imported only if it is to be used."""

import shutil
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from fewscan.errors import InputError
from fewscan.parallel import check_threads
from fewscan.tasks import task_module
from fewscan.tasks.exported import load_export
from fewscan.tasks.model_folder import (
    DESCRIPTION,
    EXPORT,
    file_digest,
    parse_description,
    read_description,
    read_taught,
)

_FEW_FILES = 20


def load(path: Path, device: str, threads: int | None) -> Any:
    check_threads(threads)
    if path.suffix.lower() != ".onnx" or path.is_dir():
        return load_trainable(path, device, threads)
    if device.lower() not in ("auto", "cpu"):
        raise InputError(
            f"{path}: an exported model runs on the CPU. For {device}, give its folder."
        )
    return load_export(path, threads)


def load_soonest(path: Path, device: str, threads: int | None, scans: Path) -> Any:
    """A folder's own export starts seconds sooner than PyTorch, which wins in the long run."""
    on_cpu = device.lower() == "cpu" or (
        device.lower() == "auto" and not shutil.which("nvidia-smi")
    )
    is_brief = next(islice(scans.rglob("*"), _FEW_FILES, None), None) is None
    if on_cpu and (is_brief or not find_spec("torch")) and (path / EXPORT).is_file():
        read_description(path)  # which refuses a damaged folder
        try:
            model = load(path / EXPORT, device, threads)
        except InputError:
            pass  # the weights serve as well
        else:
            if model.digest == file_digest(path / DESCRIPTION):
                model.taught = read_taught(path)
                return model
    return load(path, device, threads)


def load_trainable(folder: Path, device: str, threads: int | None, precision: str = "auto") -> Any:
    task, content = read_description(folder)
    if not find_spec("torch"):
        raise InputError(
            f"{folder}: a model's folder needs PyTorch. Install it, or give an export."
        )
    import torch

    from fewscan.training.hardware import choose_hardware

    kind = task_module(task, "model").Description
    description = parse_description(kind, folder / DESCRIPTION, content)
    hardware = choose_hardware(device, threads, precision)
    with torch.random.fork_rng(devices=[]):
        model = task_module(task, "trainable").build(description, hardware)
    model.restore(folder)
    return model
