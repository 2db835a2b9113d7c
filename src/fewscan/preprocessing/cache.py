"""Prepared arrays on disk. Each is mapped only while it is read, so memory stays flat."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np


@dataclass(frozen=True)
class CachedArray:
    path: Path
    shape: tuple[int, ...]
    dtype: str

    @classmethod
    def store(cls, path: Path, array: np.ndarray) -> "CachedArray":
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(np.ascontiguousarray(array).data)
        return cls(path, array.shape, array.dtype.str)

    def open(self) -> np.ndarray:
        with self.path.open("rb") as file:
            return np.asarray(np.memmap(file, self.dtype, mode="r", shape=self.shape))
