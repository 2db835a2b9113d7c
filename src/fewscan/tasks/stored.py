"""What every trained model has: a description and weights, which a folder holds."""

import hashlib
from pathlib import Path

from torch import nn

from fewscan.errors import InputError
from fewscan.io.outputs import write_json
from fewscan.planning.settings import Settings
from fewscan.tasks.model_folder import DESCRIPTION, TAUGHT, WEIGHTS, read_taught, write_description
from fewscan.training.hardware import Hardware
from fewscan.training.tensors import load_tensors, save_tensors


class StoredModel:
    task: str

    def __init__(self, description: Settings, network: nn.Module, hardware: Hardware) -> None:
        self.description, self.network, self.hardware = description, network, hardware
        self.taught: frozenset[str] = frozenset()
        """Digests of the scans whose labels it learnt, if the owner's list is at hand."""
        self.digest = ""
        """Of the stored model."""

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
        self.digest = hashlib.sha256((folder / DESCRIPTION).read_bytes()).hexdigest()
        self.taught = read_taught(folder)

    def start_from(self, folder: Path) -> None:
        """Take an earlier model's weights, but those whose shape the classes have changed."""
        own, earlier = self.network.state_dict(), load_tensors(folder / WEIGHTS)[0]
        fitting = {k: v for k, v in earlier.items() if k in own and own[k].shape == v.shape}
        if len(fitting) < 0.8 * len(own):
            raise InputError(
                f"{folder}: its network is not this run's. Leave the network's settings be."
            )
        self.network.load_state_dict(fitting, strict=False)
        self.taught |= read_taught(folder)

    def save(self, folder: Path) -> None:
        save_tensors(folder / WEIGHTS, self.network.state_dict())
        write_json(folder / TAUGHT, sorted(self.taught))
        write_description(folder, self.task, self.description.model_dump(mode="json"))
