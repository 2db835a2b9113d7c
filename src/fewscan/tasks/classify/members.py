"""What the network and the probe say of the training scans, and how the two are weighed."""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import torch
from scipy.special import softmax
from torch import Tensor

from fewscan.cohort.cases import Case
from fewscan.io.outputs import atomic
from fewscan.methods.probe import choose_blend, fit_linear
from fewscan.planning.classification import MOST_PROBED
from fewscan.planning.classification_settings import ClassificationPlan
from fewscan.tasks.classify.dataset import Dataset, exam_digest
from fewscan.tasks.classify.examples import Example, run_on
from fewscan.tasks.classify.trainable import TrainableClassifier
from fewscan.team import by_leader


class Members:
    """Frozen features are computed once, and kept in `cache` for resumed runs and later trials."""

    def __init__(
        self,
        model: TrainableClassifier,
        plan: ClassificationPlan,
        dataset: Dataset,
        examples: dict[Case, Example],
        cache: Path,
        seed: int,
    ) -> None:
        self.model, self.plan, self.dataset, self.examples = model, plan, dataset, examples
        self._cache, self._fitted_to = cache, tuple[Case, ...]()
        self._tuned: dict[tuple[Case, ...], np.ndarray] = {}
        self._edges = np.cumsum([len(target.classes) for target in dataset.targets])[:-1]
        self._features: dict[Case, np.ndarray] = {}
        self.frozen: dict[Case, np.ndarray] = {}
        network = plan.network
        weights = "pretrained" if network.pretrained else seed
        if (probe := model.network.probe) is not None:
            cases = self._sample_for_the_probe()
            identity: tuple[object, ...] = (network.probe, weights, network.spots)
            self._features = self._cached(cases, probe.features, identity)
        if network.frozen:
            identity = (
                network.encoder,
                weights if network.encoder else seed,
                network.deepest,
                network.pooling,
            )
            self.frozen = self._cached(list(examples), self._trunk, (*identity, network.separate))

    def forget(self) -> None:
        """Call it when the network's weights change."""
        self._tuned.clear()

    def fit_probe(self, cases: Sequence[Case]) -> None:
        """To the labelled ones among `cases`."""
        probe, chosen = (
            self.model.network.probe,
            [c for c in self.dataset.labelled(cases) if c in self._features],
        )
        if probe is None or tuple(chosen) == self._fitted_to:
            return
        layers = []
        for target, labels in zip(self.dataset.targets, self.dataset.one_hot(chosen), strict=True):
            known = [case for case, row in zip(chosen, labels, strict=True) if row.any()]
            layers.append(
                fit_linear(
                    np.array([self._features[case] for case in known]),
                    probe.blocks,
                    labels[labels.any(axis=1)],
                    [self.dataset.split.units[case.name] for case in known],
                    graded=target.graded,
                    balance=self.plan.sampling.balance,
                    keeps_size=self.plan.preprocessing.pixel is not None,
                )
            )
        for buffer, parts in zip(
            (probe.weight, probe.bias), zip(*layers, strict=True), strict=True
        ):
            buffer.copy_(torch.from_numpy(np.concatenate(parts)))
        self._fitted_to = tuple(chosen)

    def opinions(self, cases: Sequence[Case]) -> list[np.ndarray]:
        """For each target, the two members' log-probabilities: (2, cases, classes)."""
        model, device = self.model.network, self.model.hardware.device
        if self.frozen:
            with torch.inference_mode():
                features = torch.from_numpy(np.array([self.frozen[case] for case in cases]))
                outputs = model.read(model.classifier.heads(features.to(device)))
                tuned = probed = torch.cat(outputs, dim=1).cpu().numpy()
        else:
            if tuple(cases) not in self._tuned:
                self._tuned[tuple(cases)] = run_on(
                    [self.examples[case] for case in cases],
                    lambda exams, _: torch.cat(model.read(model.tuned(exams)), dim=1),
                    self.model.hardware,
                    "Predicting",
                )
            tuned = probed = self._tuned[tuple(cases)]
        if model.probe is not None:
            features = torch.from_numpy(np.array([self._features[case] for case in cases]))
            probed = torch.cat(model.probe.read(features.to(device)), dim=1).cpu().numpy()
        return np.split(np.stack([tuned, probed]), self._edges, axis=2)

    def probabilities(self, cases: Sequence[Case]) -> list[np.ndarray]:
        """The blend's, for each target."""
        if not cases:
            return list(self.dataset.one_hot(cases))
        pairs = zip(self.model.description.blend, self.opinions(cases), strict=True)
        return [softmax(np.tensordot(blend, logs, 1), axis=1) for blend, logs in pairs]

    def weigh(self, held_out: Sequence[Case]) -> None:
        """Set the blend by scans that neither member has learnt from."""
        if self.model.network.probe is not None and held_out:
            pairs = zip(self.opinions(held_out), self.dataset.one_hot(held_out), strict=True)
            blend = tuple(
                choose_blend(logs[:, known], labels[known], self.plan.sampling.balance)
                for logs, labels in pairs
                for known in [labels.any(axis=1)]
            )
            self.model.weigh(blend)

    def _sample_for_the_probe(self) -> list[Case]:
        """Where the labelled training scans are too many, each class keeps its first ones."""
        labelled = self.dataset.labelled(self.dataset.split.train)
        order = np.random.default_rng(0).permutation(len(labelled))
        labels = np.hstack(self.dataset.one_hot(labelled))[order]
        ranks = np.where(labels > 0, labels.cumsum(axis=0), np.inf).min(axis=1)
        spare = {labelled[row] for row in order[np.argsort(ranks, kind="stable")[MOST_PROBED:]]}
        return [case for case in self.examples if case not in spare]

    def _trunk(self, exams: Tensor, _: Tensor) -> Tensor:
        return self.model.network.classifier.features(self.model.network.cropped(exams))

    def _cached(
        self, cases: Sequence[Case], work: Callable[[Tensor, Tensor], Tensor], encoder: object
    ) -> dict[Case, np.ndarray]:
        scans = [exam_digest(self.dataset.exams[case]) for case in cases]
        identity = encoder, self.plan.preprocessing, self.plan.crop, self.plan.schedule.precision
        path = self._cache / f"{hashlib.sha256(repr((identity, scans)).encode()).hexdigest()}.npy"
        if not by_leader(path.exists):
            examples = [self.examples[case] for case in cases]
            features = run_on(examples, work, self.model.hardware, "Computing frozen features")
            by_leader(lambda: _save(path, features))
        return dict(zip(cases, np.load(path, mmap_mode="r"), strict=True))


def _save(path: Path, features: np.ndarray) -> None:
    with atomic(path) as draft:
        np.save(draft, features)
