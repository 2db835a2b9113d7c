"""Tensors on disk, as safetensors: loading them runs no code."""

from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from fewscan.errors import InputError
from fewscan.io.outputs import atomic


def save_tensors(path: Path, tensors: Mapping[str, Tensor], note: str | None = None) -> None:
    plain = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    with atomic(path) as draft:
        draft.write_bytes(save(plain, None if note is None else {"note": note}))


def load_tensors(path: Path) -> tuple[dict[str, Tensor], str]:
    """The tensors, and the note that was saved with them."""
    try:
        with safe_open(path, framework="pt") as file:
            names, notes = file.keys(), file.metadata() or {}
            return {name: file.get_tensor(name).clone() for name in names}, notes.get("note", "")
    except (OSError, SafetensorError) as error:
        raise InputError(
            f"{path}: cannot be read ({error}). Restore it, or train again."
        ) from error
