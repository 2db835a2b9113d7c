"""Scans as training keeps them: prepared on disk, with target maps and places worth a crop."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from scipy.special import expit

from fewscan.cohort.cases import Case
from fewscan.inference.candidates import Candidates
from fewscan.io.formats import read_scan
from fewscan.io.points import xyz_axes
from fewscan.methods.detection import DetectionMethod
from fewscan.metrics.detection import Froc, match
from fewscan.parallel import map_files
from fewscan.preprocessing.cache import CachedArray
from fewscan.tasks.crops import Example
from fewscan.tasks.detect.dataset import Dataset
from fewscan.tasks.detect.trainable import TrainableDetector

_TISSUE_PLACES = 400
_FEWEST_LOOK_ALIKES = 30
_DOUBT = 0.1  # of a score; this far from the threshold, a pseudo-label is about three quarters sure


@dataclass(frozen=True, eq=False)
class Prepared:
    """Positions are (slice, row, column) in working pixels."""

    example: Example
    steps: np.ndarray
    """A voxel's lengths, over a working pixel's."""
    lesions: np.ndarray
    radii: np.ndarray
    tissue: np.ndarray

    def claims(self, found: Candidates, across: float) -> np.ndarray:
        reach = np.maximum(self.radii, across)
        return match(found[0] * self.steps, found[1], self.lesions * self.steps, reach)

    def aimed_at(self, *kinds: np.ndarray) -> Example:
        """Each kind of place gets the same share of the crops."""
        places = {n: kind.round().astype(int) for n, kind in enumerate(kinds) if len(kind)}
        return replace(self.example, places=places)


def cache_examples(
    dataset: Dataset,
    cases: Sequence[Case],
    model: TrainableDetector,
    method: DetectionMethod,
    folder: Path,
) -> dict[Case, Prepared]:
    def prepare(numbered: tuple[int, Case]) -> Prepared:
        number, case = numbered
        scan, lesions = read_scan(case.origin, dataset.spacing), dataset.surveys[case].lesions
        (image, frame), axes = model.prepared(scan, case.origin), xyz_axes(scan.grid)
        lengths = (
            np.multiply(frame.orientation.arrange(scan.spacing), frame.native_shape) / frame.shape
        )
        drawn = np.random.default_rng(number).integers(frame.shape, size=(_TISSUE_PLACES, 3))
        found = Prepared(
            Example(CachedArray.store(folder / str(number), image)),
            lengths / lengths[1],
            np.zeros((0, 3)),
            np.zeros(0),
            drawn[image[:, *drawn.T].any(axis=0) | (not method.plan.preprocessing.skip_background)],
        )
        if lesions is None:
            return found
        radii = lesions.radii * scan.spacing[axes[0]] / lengths[1]
        radii = np.nan_to_num(radii, nan=model.description.pixels_across / 2)
        found = replace(found, lesions=frame.enter_places(lesions.places[:, axes]), radii=radii)
        return _with_target(found, method, np.ones(len(radii)))

    examples = map_files(prepare, list(enumerate(cases)), "Preparing scans", model.hardware.threads)
    return dict(zip(cases, examples, strict=True))


def propose(model: TrainableDetector, scans: Sequence[Prepared]) -> list[Candidates]:
    def seek(scan: Prepared) -> Candidates:
        return model.candidates(model.heat(scan.example.image.open(), one_view=True))

    return map_files(seek, scans, "Seeking candidates", threads=1)


def froc_of(scans: Sequence[Prepared], found: Sequence[Candidates], across: float) -> Froc:
    hits = [scan.claims(own, across) >= 0 for scan, own in zip(scans, found, strict=True)]
    return Froc([scores for _, scores in found], hits, [len(scan.lesions) for scan in scans])


def look_alikes(scan: Prepared, found: Candidates, across: float) -> np.ndarray:
    """The false positives that score highest."""
    return found[0][scan.claims(found, across) < 0][: max(_FEWEST_LOOK_ALIKES, len(scan.lesions))]


def pseudo_labelled(
    scan: Prepared, found: Candidates, threshold: float, method: DetectionMethod, across: float
) -> Example:
    """Each candidate is drawn as a lesion, as strongly as it is likely to be one."""
    places, strengths = found[0], expit((found[1] - threshold) / _DOUBT)
    strengths = (strengths - expit(-threshold / _DOUBT)).clip(0)
    guessed = replace(scan, lesions=places, radii=np.full(len(places), across / 2))
    sure = strengths > 0.5
    rest = places[~sure][: max(_FEWEST_LOOK_ALIKES, sure.sum())]
    return _with_target(guessed, method, strengths).aimed_at(
        places[sure], places[sure], rest, rest, scan.tissue
    )


def _with_target(scan: Prepared, method: DetectionMethod, strengths: np.ndarray) -> Prepared:
    image = scan.example.image
    target = np.zeros(image.shape[1:], dtype=np.uint8)
    for place, radius, strength in zip(scan.lesions, scan.radii, strengths, strict=True):
        reach = (2 * radius + 10) / scan.steps
        low, high = (np.clip(place + way * reach, 0, target.shape).astype(int) for way in (-1, 1))
        box = tuple(map(slice, low, np.minimum(high + 1, target.shape)))
        # Among thick slices, the nearest must still show the lesion in full.
        middle = np.where(scan.steps > 1.5, place.round(), place)
        offsets = np.ix_(
            *(
                (np.arange(b.start, b.stop) - m) * s
                for b, m, s in zip(box, middle, scan.steps, strict=True)
            )
        )
        distances = np.sqrt(offsets[0] ** 2 + offsets[1] ** 2 + offsets[2] ** 2)
        target[box] = np.maximum(
            target[box], np.rint(255 * strength * method.target(distances, radius))
        )
    stored = CachedArray.store(image.path.with_suffix(".target"), target)
    return replace(scan, example=replace(scan.example, classes=stored))
