"""Exams as training keeps them: framed on disk, with what frozen encoders see in them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from fewscan.cohort.cases import Case
from fewscan.parallel import map_files
from fewscan.preprocessing.cache import CachedArray
from fewscan.progress import progress_bar
from fewscan.tasks.classify.dataset import Dataset
from fewscan.tasks.classify.trainable import TrainableClassifier
from fewscan.team import in_shares
from fewscan.training.hardware import Hardware

_VALUES_AT_ONCE = 2**20


@dataclass(frozen=True, eq=False)
class Example:
    frame: CachedArray
    sizes: np.ndarray


def cache_examples(
    dataset: Dataset, cases: Sequence[Case], model: TrainableClassifier, folder: Path
) -> dict[Case, Example]:
    def prepare(numbered: tuple[int, Case]) -> Example:
        number, case = numbered
        framed = model.frame(dataset.read(case), dataset.files[case.name])
        return Example(CachedArray.store(folder / str(number), framed.frame), framed.sizes)

    examples = map_files(prepare, list(enumerate(cases)), "Preparing scans", model.hardware.threads)
    return dict(zip(cases, examples, strict=True))


def run_on(
    examples: Sequence[Example],
    work: Callable[[Tensor, Tensor], Tensor],
    hardware: Hardware,
    label: str,
) -> np.ndarray:
    """A row for each example, from `work` on batches of frames and their sizes."""
    return np.array(in_shares(partial(_run_on, work, hardware, label), examples))


def _run_on(
    work: Callable[[Tensor, Tensor], Tensor],
    hardware: Hardware,
    label: str,
    examples: Sequence[Example],
) -> list[np.ndarray]:
    rows: dict[int, np.ndarray] = {}
    by_shape = sorted(range(len(examples)), key=lambda index: examples[index].frame.shape)
    with torch.inference_mode(), hardware.autocast(), progress_bar(label, len(examples)) as bar:
        for shape, alike in groupby(by_shape, lambda index: examples[index].frame.shape):
            while batch := list(islice(alike, max(1, _VALUES_AT_ONCE // np.prod(shape)))):
                frames = np.stack([examples[index].frame.open() for index in batch])
                sizes = np.stack([examples[index].sizes for index in batch])
                tensors = (torch.from_numpy(a).to(hardware.device).float() for a in (frames, sizes))
                rows |= zip(batch, work(*tensors).cpu().numpy(), strict=True)
                bar.update(len(batch))
    return [rows[index] for index in range(len(examples))]
