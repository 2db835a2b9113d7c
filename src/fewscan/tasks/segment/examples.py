"""The cached scans of a run, and the labels that the model gives the unlabelled ones."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from fewscan.cohort.cases import Case
from fewscan.parallel import map_files
from fewscan.planning.segmentation_settings import Preprocessing
from fewscan.preprocessing.cache import CachedArray
from fewscan.preprocessing.pipeline import prepare
from fewscan.tasks.crops import Example, find_places
from fewscan.tasks.segment.dataset import Dataset
from fewscan.tasks.segment.model import SegmentationModel

_APART = 11  # voxels across; a false find this near a structure is only a wrong outline
_FADED = 0.25  # of the area in the fuller slice beside it
_RIM = 5  # pixels across, by which a structure may move between slices


def cache_examples(
    dataset: Dataset, cases: Sequence[Case], settings: Preprocessing, folder: Path, threads: int
) -> dict[Case, Example]:
    """Prepare each scan afresh, so that a changed file is never served from an old cache."""
    # Ignored voxels get the index after the last class's.
    ignored = len(dataset.labels)
    indices = np.full(2**16, ignored, dtype=np.uint8)
    indices[list(dataset.labels)] = range(ignored)

    def cache(number: int) -> Example:
        scan, mask = dataset.read(cases[number])
        voxels, frame = prepare(scan, settings, cases[number].origin)
        image = CachedArray.store(folder / f"{number}.image", voxels)
        if mask is None:
            return Example(image)
        classes = frame.enter_classes(indices[mask])
        stored = CachedArray.store(folder / f"{number}.classes", classes)
        return Example(image, stored, find_places(classes % ignored, settings.dimensions))

    return dict(
        zip(cases, map_files(cache, range(len(cases)), "Preparing scans", threads), strict=True)
    )


def within_allowance(
    examples: Sequence[Example], voxels: float, rng: np.random.Generator
) -> list[Example]:
    """A random choice of examples, of about `voxels` in all, and never none."""
    shuffled = [examples[index] for index in rng.permutation(len(examples))]
    sizes = np.cumsum([math.prod(example.image.shape[1:]) for example in shuffled])
    return shuffled[: np.searchsorted(sizes, voxels) + 1]


def beyond_the_ends(found: np.ndarray) -> np.ndarray:
    """Where the structures in `found`, (slice, row, column), might go on in further slices.

    A network that sees slices alone loses whole ones. As background, they would teach that loss.
    """
    areas = found.sum(axis=(1, 2))
    is_faded = areas <= _FADED * ndimage.maximum_filter1d(areas, 3)
    reach = 2 * np.count_nonzero(areas) + 1
    is_near = ndimage.maximum_filter1d(areas > 0, reach)
    footprint = ndimage.maximum_filter(found.any(axis=0), _RIM)
    return np.asarray((is_faded & is_near)[:, None, None] & footprint & ~found)


def pseudo_label(model: SegmentationModel, examples: Sequence[Example]) -> list[Example]:
    settings = model.description.preprocessing

    def label(example: Example) -> Example:
        classes = model.classes_of(example.image.open(), example.image.shape[1:]).mask
        # Places come from before the clean-up, so that crops visit what fooled the model.
        places = find_places(classes, settings.dimensions)
        model.clean(classes)
        if settings.layout == "2d":
            classes[beyond_the_ends(classes > 0)] = len(model.classes)  # ignored
        stored = CachedArray.store(example.image.path.with_suffix(".pseudo"), classes)
        return Example(example.image, stored, places)

    return map_files(label, examples, "Labelling unlabelled scans", threads=1)


def with_look_alikes(model: SegmentationModel, examples: Sequence[Example]) -> list[Example]:
    """Labelled examples whose places include, as class 0, what the model finds where nothing is."""
    dimensions = model.description.preprocessing.dimensions
    reach = (1, _APART, _APART) if dimensions == 2 else _APART

    def seek(example: Example) -> Example:
        assert example.classes
        found = model.classes_of(example.image.open(), example.image.shape[1:]).mask
        false = (found > 0) & ~ndimage.maximum_filter(example.classes.open() > 0, reach)
        places = {0: find_places(false, dimensions)[1]} if false.any() else {}
        return replace(example, places=example.places | places)

    return map_files(seek, examples, "Seeking look-alikes", threads=1)
