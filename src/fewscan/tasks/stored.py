"""A model whose networks are in PyTorch: it can learn, and a folder holds it."""

from pathlib import Path
from typing import Any

from torch import nn

from fewscan.errors import InputError
from fewscan.io.outputs import write_json
from fewscan.tasks.model import Model
from fewscan.tasks.model_folder import (
    DESCRIPTION,
    TAUGHT,
    WEIGHTS,
    file_digest,
    read_taught,
    write_description,
)
from fewscan.training.hardware import Hardware
from fewscan.training.runner import TorchEngine
from fewscan.training.tensors import load_tensors, save_tensors

Shape = tuple[int | tuple[str, int], ...]
"""An axis of any length has a name, and a usual length."""


class StoredModel(Model):
    engine: TorchEngine

    def __init__(
        self,
        description: Any,
        network: nn.Module,
        graph: nn.Module,
        hardware: Hardware,
        stride: int = 1,
    ) -> None:
        """`network` holds the stored weights. `graph` predicts with them, and is exported."""
        super().__init__(description, TorchEngine(graph.eval(), hardware), stride)
        self.network = network.eval()

    @property
    def hardware(self) -> Hardware:
        return self.engine.hardware

    def input_shapes(self) -> dict[str, Shape]:
        """Of the graph."""
        raise NotImplementedError

    def use_weights(self, path: Path) -> None:
        try:
            self.network.load_state_dict(load_tensors(path)[0])
        except RuntimeError as error:
            raise InputError(
                f"{path}: these weights do not fit the network in {DESCRIPTION}. "
                "Restore both files from a copy."
            ) from error

    def restore(self, folder: Path) -> None:
        self.use_weights(folder / WEIGHTS)
        self.digest = file_digest(folder / DESCRIPTION)
        self.taught = read_taught(folder)

    def start_from(self, folder: Path) -> None:
        """Take an earlier model's weights, but those whose shape the classes have changed."""
        own, earlier = self.network.state_dict(), load_tensors(folder / WEIGHTS)[0]
        fitting = {k: v for k, v in earlier.items() if k in own and own[k].shape == v.shape}
        if len(fitting) < 0.8 * len(own):
            raise InputError(
                f"{folder}: its network is not this run's. Leave the network's settings be."
            )
        fitting.pop("offsets", None)  # they are measured afresh, from none
        self.network.load_state_dict(fitting, strict=False)
        self.taught |= read_taught(folder)

    def save(self, folder: Path) -> None:
        save_tensors(folder / WEIGHTS, self.network.state_dict())
        write_json(folder / TAUGHT, sorted(self.taught))
        write_description(folder, self.task, self.description.model_dump(mode="json"))
