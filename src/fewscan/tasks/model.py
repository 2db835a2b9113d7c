"""What every model has, whether PyTorch or ONNX Runtime runs its networks."""

from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

Arrays = Mapping[str, np.ndarray]


class Engine(Protocol):
    def run(self, inputs: Arrays, *, uncertainty: bool = False) -> Arrays:
        """From float32 inputs to float32 outputs, by the names that an exported model uses."""


class Model:
    task: str

    def __init__(self, description: Any, engine: Engine, stride: int = 1) -> None:
        self.description, self.engine = description, engine
        self.stride = stride
        """The network pads an image's sides to multiples of this."""
        self.taught: frozenset[str] = frozenset()
        """Digests of the scans whose labels it learnt, if the owner's list is at hand."""
        self.digest = ""
        """Of the stored model."""
