"""Encoders from timm, and their pretrained weights."""

import logging
from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from torch import Tensor, nn

from fewscan.errors import InputError, unknown

_WEIGHTS_FILE = "model.safetensors"  # never a pickle


def find_weights(encoder: str, folder: Path | None) -> Path:
    """The encoder's weights in `folder`, or else from the Hugging Face hub, downloaded once."""
    if folder is not None:
        file = folder / _WEIGHTS_FILE if folder.is_dir() else folder
        if not file.is_file() or file.suffix != ".safetensors":
            raise InputError(
                f"{folder}: no {_WEIGHTS_FILE} is here. Copy it from "
                f"https://huggingface.co/timm/{encoder}, or give --weights none."
            )
        return file
    repository = _configuration(encoder).hf_hub_id or f"timm/{encoder}"
    if isinstance(cached := try_to_load_from_cache(repository, _WEIGHTS_FILE), str):
        return Path(cached)
    try:
        return Path(hf_hub_download(repository, _WEIGHTS_FILE))
    except Exception as error:
        raise InputError(
            f"The weights of {encoder} could not be downloaded ({type(error).__name__}). Connect "
            f"to the internet; or copy {_WEIGHTS_FILE} from https://huggingface.co/{repository} "
            "into a folder and give that as --weights; or give --weights none."
        ) from error


class TimmEncoder(nn.Module):
    """The features of a timm model down to `deepest` stride, for images valued from 0 to 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, channels: int, deepest: int, weights: Path | None) -> None:
        super().__init__()
        configuration = _configuration(name)
        # timm warns of each pretrained layer that lies beyond the deepest level.
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
        try:
            with torch.device("meta"):
                levels: Any = timm.create_model(name, features_only=True).feature_info
            strides = [stride for stride in levels.reduction() if stride <= deepest]
            self.model: Any = timm.create_model(
                name,
                features_only=True,
                out_indices=levels.out_indices[: len(strides)],
                in_chans=channels,
                pretrained=weights is not None,
                pretrained_cfg_overlay={"file": str(weights), "custom_load": False},
            )
        except Exception as error:
            raise InputError(
                f"The encoder {name} cannot be built from {weights or 'random weights'} "
                f"({str(error)[:150]}). Give a convolutional timm model, with its own weights."
            ) from error
        if len(strides) < 2 or strides != [strides[0] * 2**n for n in range(len(strides))]:
            raise InputError(f"The encoder {name} has no feature pyramid. Use a convolutional one.")
        self.strides: list[int] = strides
        self.widths: list[int] = levels.channels()[: len(strides)]
        for label, values in (("mean", configuration.mean), ("deviation", configuration.std)):
            self.register_buffer(label, torch.tensor(values).mean())

    def forward(self, images: Tensor) -> list[Tensor]:
        return list(self.model((images - self.mean) / self.deviation))


def _configuration(name: str) -> Any:
    if not timm.is_model(name):
        raise unknown("timm encoder", name, timm.list_models("*res*18*") or [name])
    try:
        return timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        raise unknown("timm encoder", name, timm.list_pretrained(name.split(".")[0])) from None
