"""The facts about each scan that checks and planning need, small enough to keep for thousands."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from fewscan.errors import some
from fewscan.io.orientation import Orientation, thick_axis, world_orientation
from fewscan.io.origin import Origin
from fewscan.io.scan import Scan, Unit

Value = TypeVar("Value")


@dataclass(frozen=True)
class ScanFacts:
    """Shape and spacing are in world order (z, y, x)."""

    shape: tuple[int, ...]
    spacing: tuple[float, ...]
    unit: Unit
    thick_axis: int | None
    orientation: Orientation
    channels: int
    colour: bool
    hounsfield: bool
    digest: str
    landmarks: tuple[tuple[float, ...], ...]
    """Nyúl's percentiles of each channel."""
    modality: str = ""
    notes: tuple[str, ...] = ()


def measure_scan(scan: Scan, *, digest: bool = True) -> ScanFacts:
    grid, orientation = scan.grid, world_orientation(scan.grid)
    return ScanFacts(
        shape=orientation.arrange(grid.shape),
        spacing=orientation.arrange(grid.spacing),
        unit=grid.unit,
        thick_axis=thick_axis(grid),
        orientation=orientation,
        channels=len(scan.voxels),
        colour=scan.colour,
        hounsfield=is_in_hounsfield(scan),
        digest=scan_digest(scan) if digest else "",
        landmarks=tuple(tuple(landmarks(channel).tolist()) for channel in scan.voxels),
        modality=scan.modality,
        notes=scan.notes,
    )


def landmarks(values: np.ndarray) -> np.ndarray:
    """The 1st, 10th, 20th, …, 90th and 99th percentiles, without a constant background."""
    sample = sample_values(values, 50_000)
    is_background = sample == sample.min()
    inside = sample[~is_background] if 0.01 < is_background.mean() < 1 else sample
    return np.percentile(inside, [1, *range(10, 100, 10), 99])


def scan_digest(scan: Scan) -> str:
    """Equal for copies of one scan, in any format or axis order."""
    return digest(world_orientation(scan.grid).apply(scan.voxels))


def digest(array: np.ndarray) -> str:
    """A few slices at a time, so that a large scan is never copied whole."""
    total = hashlib.sha256()
    for part in array.reshape(1, *array.shape) if array.ndim < 4 else array:
        for start in range(0, len(part), 16):
            total.update(np.ascontiguousarray(part[start : start + 16]).data)
    return total.hexdigest()


def sample_values(values: np.ndarray, about: int = 200_000) -> np.ndarray:
    """Evenly spread values of a volume, enough for its percentiles."""
    long_axes = sum(size > 32 for size in values.shape) or 1
    step = max(1, int((values.size / about) ** (1 / long_axes)))
    return values[
        tuple(slice(None, None, step if size > 32 else 1) for size in values.shape)
    ].ravel()


def is_in_hounsfield(scan: Scan) -> bool:
    """Most files name no modality. CT alone has air or fat well below zero, and tissue near it."""
    if len(scan.voxels) > 1 or scan.modality not in ("", "CT", "OT"):
        return False
    values = sample_values(scan.voxels[0])
    air_or_fat = np.mean((values > -1100) & (values < -50))
    tissue = np.mean((values > -150) & (values < 150))
    return bool(air_or_fat > 0.03 and tissue > 0.01 and np.percentile(values, 75) < 400)


def commonest(values: Iterable[Value]) -> Value:
    return Counter(values).most_common(1)[0][0]


def mismatches(facts: Mapping[Origin, ScanFacts]) -> list[str]:
    """Problems with scans that cannot serve one model together."""
    if not facts:
        return []
    problems = []
    channels = {path: 1 if scan.colour else scan.channels for path, scan in facts.items()}
    usual = commonest(channels.values())
    problems += [
        f"{path}: it has {facts[path].channels} channel(s), unlike most scans here. "
        "Give every scan the same channels, or remove this one."
        for path, count in channels.items()
        if count != usual
    ]
    in_pixels = [path for path, scan in facts.items() if scan.unit == "px"]
    if 0 < len(in_pixels) < len(facts):
        problems.append(
            f"{some(in_pixels)}: no spacing is stored here, while other scans have one. "
            "Give it with --spacing."
        )
    return problems
