"""What every trained model has: a description and weights, which a folder holds."""

from pathlib import Path

from torch import nn

from fewscan.errors import InputError
from fewscan.io.outputs import read_json, write_json
from fewscan.planning.settings import Settings
from fewscan.tasks.model_folder import DESCRIPTION, TAUGHT, WEIGHTS, write_description
from fewscan.training.hardware import Hardware
from fewscan.training.tensors import load_tensors, save_tensors


class StoredModel:
    task: str

    def __init__(self, description: Settings, network: nn.Module, hardware: Hardware) -> None:
        self.description, self.network, self.hardware = description, network, hardware
        self.taught: frozenset[str] = frozenset()
        """Digests of the scans whose labels it learnt, if the owner's list is at hand."""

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
        if (folder / TAUGHT).exists():
            self.taught = frozenset(read_json(folder / TAUGHT))

    def save(self, folder: Path) -> None:
        save_tensors(folder / WEIGHTS, self.network.state_dict())
        write_json(folder / TAUGHT, sorted(self.taught))
        write_description(folder, self.task, self.description.model_dump(mode="json"))
