"""Drawing batches of whole exams, or of their cached features."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from fewscan.augmentation.spatial import draw_lattices
from fewscan.cohort.cases import Case
from fewscan.methods.probe import scan_weights
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.preprocessing.framing import centre_in
from fewscan.tasks.classify.examples import Example
from fewscan.training.shelf import Shelf
from fewscan.training.stepper import Batch

Inputs = Callable[[Sequence[Case], np.random.Generator], Batch]


@dataclass(frozen=True, eq=False)
class Pool:
    cases: Sequence[Case]
    labels: Sequence[np.ndarray]
    """For each target, (cases, classes): one-hot, soft, or all zero."""

    def chances(self, balance: float) -> np.ndarray:
        """Every target gets the same attention, however few scans are labelled for it."""
        total = sum(scan_weights(each, balance) for each in self.labels if each.any())
        weights = np.zeros(len(self.cases)) + total + 1e-12
        return np.asarray(weights / weights.sum())


class Sampler:
    """Each batch has `labelled_rows` from the first pool, and the rest from the second."""

    def __init__(
        self, plan: ClassificationPlan, pools: Sequence[Pool], labelled_rows: int, inputs: Inputs
    ) -> None:
        counts = (labelled_rows, plan.sampling.batch - labelled_rows)
        self._inputs = inputs
        self._parts = [
            (
                pool.cases,
                np.hstack(pool.labels, dtype=np.float32),
                pool.chances(plan.sampling.balance),
                count,
            )
            for pool, count in zip(pools, counts, strict=True)
            if count
        ]

    def __call__(self, rng: np.random.Generator) -> Batch:
        cases, labels = [], []
        for known, answers, chances, count in self._parts:
            rows = rng.choice(len(known), count, p=chances)
            cases += [known[row] for row in rows]
            labels.append(answers[rows])
        return self._inputs(cases, rng) | {"labels": np.vstack(labels)}


def posed_exams(
    plan: ClassificationPlan, examples: dict[Case, Example], device: torch.device
) -> Inputs:
    shelf = Shelf.holding((example.frame for example in examples.values()), device)
    framing, settings = plan.preprocessing, plan.augmentation
    in_plane = settings.model_copy(update={"mirror": tuple(a for a in settings.mirror if a)})
    reach = np.subtract(framing.size, plan.crop) / 2 + np.multiply(settings.shift, plan.crop)

    def inputs(cases: Sequence[Case], rng: np.random.Generator) -> Batch:
        shape = (framing.series_count, framing.channels, framing.slices, *framing.size)
        exams = shelf.zeros((len(cases), *shape), "float16")
        for exam, case in zip(exams, cases, strict=True):
            centre_in(exam, shelf.open(examples[case].frame))
        if 0 in settings.mirror:
            for row in np.flatnonzero(rng.random(len(cases)) < 0.5):
                exams[row] = shelf.flip(exams[row], 2)
        lattices = draw_lattices(rng, len(cases), plan.crop, (1.0, 1.0), in_plane)
        lattices += (rng.uniform(-1, 1, (len(cases), 2)) * reach)[..., None, None]
        return {"exams": exams, "lattices": lattices}

    return inputs
