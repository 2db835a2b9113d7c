"""Choosing crops, and cutting the windows around them out of cached scans."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from scipy import ndimage

from fewscan.augmentation.spatial import draw_lattices, window_for
from fewscan.cohort.cases import Case
from fewscan.errors import InputError, Problems
from fewscan.metrics.segmentation import bounding_box
from fewscan.planning.segmentation_settings import Preprocessing, SegmentationPlan
from fewscan.preprocessing.cache import CachedArray
from fewscan.preprocessing.pipeline import frame_for, slice_stack
from fewscan.tasks.request import Request
from fewscan.tasks.stored import Shape
from fewscan.training.hardware import Hardware, choose_hardware
from fewscan.training.shelf import Shelf
from fewscan.training.stepper import Batch

_PLACES_A_CLASS = 128
_OFF_CENTRE = 0.3  # of the crop, each way: a structure must be found wherever it lies
_NEXT_SLICE_SHARE = 0.2  # of crops that move on a slice, to learn where a structure ends


@dataclass(frozen=True)
class Example:
    """A prepared scan."""

    image: CachedArray
    classes: CachedArray | None = None
    places: dict[int, np.ndarray] = field(default_factory=dict)
    """For each foreground class that it shows, (n, 3) positions worth cropping around."""


def find_places(classes: np.ndarray, dimensions: int) -> dict[int, np.ndarray]:
    """Positions in each class, drawn so that small parts come up nearly as often as large ones."""
    touching = np.zeros((3, 3, 3), dtype=bool)
    touching[1 if dimensions == 2 else slice(None)] = True  # a 2D network sees each slice alone
    places = {}
    for index in range(1, int(classes.max()) + 1):
        mask = classes == index
        if mask.any():
            box = bounding_box(mask)
            parts = ndimage.label(mask[box], touching)[0]
            inside = np.flatnonzero(parts)
            numbers = parts.ravel()[inside]
            weights = np.bincount(numbers)[numbers] ** -0.75
            chosen = np.random.default_rng(0).choice(
                inside, _PLACES_A_CLASS, p=weights / weights.sum()
            )
            positions = np.transpose(np.unravel_index(chosen, parts.shape)) + [e.start for e in box]
            places[index] = positions.astype(np.int32)
    return places


def check_frames(surveys: Mapping[Case, Any], settings: Preprocessing) -> None:
    """Refuse, all at once, the scans whose `grid` cannot be brought into the network's frame."""
    problems = Problems()
    for case, survey in surveys.items():
        with problems.gather():
            frame_for(survey.grid, settings, case.origin)
    problems.raise_any()


def hardware_for_crops(request: Request, plan: SegmentationPlan, stride: int) -> Hardware:
    """Also refuses a crop that does not suit the network's `stride`."""
    if any(side % stride or side == stride for side in plan.sampling.crop):
        raise InputError(
            f"The crop {list(plan.sampling.crop)} does not suit this network. "
            f"Give multiples of {stride}, from {2 * stride} up."
        )
    hardware = choose_hardware(request.device, request.threads, plan.schedule.precision)
    depth = plan.sampling.crop[0] // stride
    if hardware.device.type == "cpu" and plan.preprocessing.dimensions == 3 and depth == 2:
        # In bfloat16, PyTorch 2.14's CPU conv3d gives wrong gradients for features two slices deep.
        return replace(hardware, bfloat16=False)
    return hardware


def image_shape(settings: Preprocessing, stride: int) -> Shape:
    """Of a batch for a network that draws maps."""
    sides = {"slices": 2 * stride + 3, "rows": 3 * stride + 5, "columns": 4 * stride + 1}
    channels = settings.channels * (2 * settings.neighbours + 1)
    return (("batch", 2), channels, *list(sides.items())[-settings.dimensions :])


class _Pool:
    def __init__(self, examples: Sequence[Example]) -> None:
        self.examples = examples
        showing = defaultdict(list)
        for example in examples:
            for index, places in example.places.items():
                showing[index].append((example, places))
        self.by_class = list(showing.values())


class CropSampler:
    """Draws batches: first `labelled_rows` rows from `labelled`, then the rest from `others`."""

    def __init__(
        self,
        plan: SegmentationPlan,
        labelled: Sequence[Example],
        others: Sequence[Example],
        labelled_rows: int,
        device: torch.device,
    ) -> None:
        arrays = (a for example in (*labelled, *others) for a in (example.image, example.classes))
        self._plan, self._shelf = plan, Shelf.holding(arrays, device)
        crop = plan.sampling.crop
        self._spacing = [step or 1.0 for step in plan.preprocessing.spacing[-len(crop) :]]
        self._window = window_for(crop, self._spacing, plan.augmentation)
        self._crop = np.array((1, *crop)[-3:])
        other_rows = plan.sampling.batch - labelled_rows
        self._rows = [_Pool(labelled)] * labelled_rows + [_Pool(others)] * other_rows

    def __call__(self, rng: np.random.Generator) -> Batch:
        plan, rows = self._plan, len(self._rows)
        channels = plan.preprocessing.channels * (2 * plan.preprocessing.neighbours + 1)
        images = self._shelf.zeros((rows, channels, *self._window), "float16")
        classes = self._shelf.zeros((rows, 1, *self._window), "uint8")
        for row, pool in enumerate(self._rows):
            self._cut(*self._choose(pool, rng), images[row], classes[row, 0])
        lattices = draw_lattices(rng, rows, plan.sampling.crop, self._spacing, plan.augmentation)
        return {"images": images, "classes": classes, "lattices": lattices}

    def _choose(self, pool: _Pool, rng: np.random.Generator) -> tuple[Example, np.ndarray]:
        """An example, and the first voxel of a crop in it."""
        crop, place = self._crop, None
        if pool.by_class and rng.random() < self._plan.sampling.foreground_share:
            showing = pool.by_class[rng.integers(len(pool.by_class))]
            example, places = showing[rng.integers(len(showing))]
            place = places[rng.integers(len(places))]
        else:
            example = pool.examples[int(rng.integers(len(pool.examples)))]
        spare = np.array(example.image.shape[1:]) - crop
        beyond = (self._plan.augmentation.shift * crop).astype(int)
        first = np.minimum(spare // 2, 0) - beyond
        last = np.maximum(spare // 2, spare) + beyond
        if place is None:
            return example, rng.integers(first, last + 1)
        reach = (_OFF_CENTRE * crop).astype(int)
        reach[0] += rng.random() < 1.5 * _NEXT_SLICE_SHARE
        # Drawing among the allowed corners, where clipping would pile crops up at the edge.
        low, high = (np.clip(place - crop // 2 + way * reach, first, last) for way in (-1, 1))
        return example, rng.integers(low, high + 1)

    def _cut(self, example: Example, corner: np.ndarray, image: Any, classes: Any) -> None:
        axes = len(self._window)
        start = corner[-axes:] - (self._window - self._crop[-axes:]) // 2
        low = np.maximum(start, 0)
        high = np.minimum(start + self._window, example.image.shape[-axes:])
        source, target = tuple(map(slice, low, high)), tuple(map(slice, low - start, high - start))
        voxels = self._shelf.open(example.image)
        neighbours = self._plan.preprocessing.neighbours
        channels = list(voxels) if axes == 3 else slice_stack(voxels, corner[0], neighbours)
        for into, channel in zip(image, channels, strict=True):
            into[target] = channel[source]
        if example.classes:
            classes[target] = self._shelf.open(example.classes)[(*corner[: 3 - axes], *source)]
