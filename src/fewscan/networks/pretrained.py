"""Encoders from timm, and their pretrained weights."""

import logging
import math
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from huggingface_hub import hf_hub_download, try_to_load_from_cache
from safetensors.torch import load_file
from torch import Tensor, nn

from fewscan.errors import InputError, unknown

_WEIGHTS_FILE = "model.safetensors"  # never a pickle
Levels = Callable[[list[int]], list[int]]
"""Chooses among a model's levels, given their strides."""


def find_weights(encoder: str, folder: Path | None) -> Path:
    """The encoder's weights in `folder`, or else from the Hugging Face hub, downloaded once."""
    repository = _configuration(encoder).hf_hub_id or f"timm/{encoder}"
    if folder is not None:
        folder = folder / encoder if (folder / encoder).is_dir() else folder
        file = folder / _WEIGHTS_FILE if folder.is_dir() else folder
        if not file.is_file() or file.suffix != ".safetensors":
            raise InputError(
                f"{folder}: no {_WEIGHTS_FILE} is here. Copy it from "
                f"https://huggingface.co/{repository}, or give --weights none."
            )
        return file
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


class TimmFeatures(nn.Module):
    """Feature maps of any timm model, channels first, for images valued from 0 to 1."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, name: str, channels: int, levels: Levels, weights: Path | None) -> None:
        super().__init__()
        configuration = _configuration(name)
        # timm warns of each pretrained layer that lies beyond the deepest level.
        logging.getLogger("timm.models._builder").setLevel(logging.ERROR)
        any_size = timm.models.is_model_in_modules(name, ["vision_transformer"])
        options: Any = {"dynamic_img_size": True, "dynamic_img_pad": True} if any_size else {}
        try:
            with torch.device("meta"):
                every: Any = timm.create_model(name, features_only=True, **options).feature_info
            chosen = levels([level["reduction"] for level in every.info])
            model: Any = timm.create_model(
                name,
                features_only=True,
                out_indices=tuple(chosen),
                in_chans=channels,
                pretrained=weights is not None,
                pretrained_cfg_overlay={"file": str(weights), "custom_load": False},
                **options,
            )
        except Exception as error:
            raise InputError(
                f"The encoder {name} cannot be built from {weights or 'random weights'} "
                f"({str(error)[:150]}). Give a timm model, with its own weights."
            ) from error
        if weights and not _has_loaded(model, weights):
            raise InputError(
                f"{weights}: these are not the weights of {name}. Give --weights a folder that "
                f"holds its own {_WEIGHTS_FILE} in a subfolder called {name}."
            )
        self.model = model
        self.strides: list[int] = model.feature_info.reduction()
        self.widths: list[int] = model.feature_info.channels()
        is_fixed = configuration.fixed_input_size and not any_size
        self._size = configuration.input_size[1:] if is_fixed else None
        self._channels_last = getattr(self.model, "output_fmt", None) == "NHWC"
        self._register_scale(configuration, channels)

    def _register_scale(self, configuration: Any, channels: int) -> None:
        for label, values in (("mean", configuration.mean), ("deviation", configuration.std)):
            own = torch.tensor(values)
            self.register_buffer(label, own if channels == len(own) else own.mean())

    def forward(self, images: Tensor) -> list[Tensor]:
        if self._size:
            images = F.interpolate(images, self._size, mode="bilinear")
        shape = (-1, *[1] * (images.ndim - 2))
        maps = self.model((images - self.mean.view(shape)) / self.deviation.view(shape))
        return [each.movedim(-1, 1) if self._channels_last else each for each in maps]


class TimmEncoder(TimmFeatures):
    """The feature pyramid of a convolutional model, down to the `deepest` stride."""

    def __init__(self, name: str, channels: int, deepest: int, weights: Path | None) -> None:
        super().__init__(name, channels, partial(levels_down_to, deepest), weights)
        strides = self.strides
        is_pyramid = strides == [strides[0] * 2**n for n in range(len(strides))]
        if len(strides) < 2 or not is_pyramid or self._size:
            raise InputError(f"The encoder {name} has no feature pyramid. Use a convolutional one.")

    def _register_scale(self, configuration: Any, channels: int) -> None:
        super()._register_scale(configuration, 1)  # three channels may be three slices


def levels_down_to(deepest: int, strides: list[int]) -> list[int]:
    return [level for level, stride in enumerate(strides) if stride <= deepest] or [0]


def middle_levels(strides: list[int]) -> list[int]:
    """The last layers serve the pretraining's own task; earlier ones carry over better."""
    return sorted({math.ceil(len(strides) * sixths / 6) - 1 for sixths in (3, 4, 5)})


def _has_loaded(model: nn.Module, weights: Path) -> bool:
    """For features, timm leaves at random whichever layers the file lacks, and says nothing.

    It renames and reshapes what it takes, so a layer is known by its first value. A few, such as
    the first, are adapted.
    """
    stored = {each.flatten()[0].item() for each in load_file(weights).values() if each.numel()}
    found = [each.flatten()[0].item() in stored for each in model.parameters() if each.ndim > 1]
    return sum(found) >= 0.8 * len(found) - 1


def _configuration(name: str) -> Any:
    if not timm.is_model(name):
        raise unknown("timm encoder", name, timm.list_models("*res*18*") or [name])
    try:
        return timm.models.get_pretrained_cfg(name)
    except RuntimeError:
        raise unknown("timm encoder", name, timm.list_pretrained(name.split(".")[0])) from None
