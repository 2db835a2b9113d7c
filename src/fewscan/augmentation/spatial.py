"""Mirroring, rotation, scaling and warping, in one resampling.

A transform is drawn on the host as a coarse lattice of source positions, and applied on the
device. Positions are voxels from the centre, in the array's own axis order.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from scipy.spatial.transform import Rotation
from torch import Tensor

from fewscan.planning.settings import Augmentation

_NODES = 5  # along each axis of the lattice


def draw_lattices(
    rng: np.random.Generator,
    count: int,
    crop: Sequence[int],
    spacing: Sequence[float],
    settings: Augmentation,
) -> np.ndarray:
    """float32, (count, axes, *nodes): where each node of each crop takes its value from."""
    axes = len(crop)
    per_axis = (-1, *[1] * axes)
    lines = (np.linspace(-1, 1, _NODES) * (side - 1) / 2 for side in crop)
    nodes = np.stack(np.meshgrid(*lines, indexing="ij"))
    in_mm = _draw_matrices(rng, count, axes, settings)
    matrices = in_mm * np.outer(np.reciprocal(spacing), spacing)
    warp = rng.normal(size=(count, *nodes.shape)) * settings.warp * np.reshape(crop, per_axis)
    if settings.exact_share:
        exact = rng.random(count) < settings.exact_share
        signs = np.ones((exact.sum(), 3))
        signs[:, settings.mirror] = rng.choice([-1, 1], (len(signs), len(settings.mirror)))
        matrices[exact], warp[exact] = signs[:, -axes:, None] * np.eye(axes), 0
    return np.asarray(np.einsum("nij,j...->ni...", matrices, nodes) + warp, dtype=np.float32)


def window_for(crop: Sequence[int], spacing: Sequence[float], settings: Augmentation) -> list[int]:
    """The piece of a scan that nearly every transformed crop lies within."""
    lattices = draw_lattices(np.random.default_rng(0), 256, crop, spacing, settings)
    reach = np.percentile(np.abs(lattices).reshape(256, len(crop), -1).max(axis=2), 90, axis=0)
    margins = np.ceil(reach - (np.array(crop) - 1) / 2 - 1e-3).clip(0).astype(int)
    return [side + 2 * int(margin) for side, margin in zip(crop, margins, strict=True)]


def resample(windows: Tensor, lattices: Tensor, crop: Sequence[int]) -> Tensor:
    """From (batch, channels, *window) to (batch, channels, *crop). Beyond a window lies zero."""
    # grid_sample wants the last axis first, and each scaled so that the window spans -1 to 1.
    scaled = [lattices[:, axis] * (2 / side) for axis, side in enumerate(windows.shape[2:])]
    grid = enlarge(torch.stack(scaled[::-1], dim=1), crop).movedim(1, -1)
    return F.grid_sample(windows, grid, align_corners=False)


def enlarge(lattice: Tensor, shape: Sequence[int]) -> Tensor:
    """Interpolate linearly between nodes, the outermost of which lie on the corners."""
    for size in shape:  # each product moves its axis to the end
        nodes = torch.arange(lattice.shape[2], device=lattice.device)[:, None]
        places = torch.linspace(0, len(nodes) - 1, size, device=lattice.device)
        lattice = torch.tensordot(lattice, (1 - (places - nodes).abs()).relu(), ([2], [0]))
    return lattice


def _draw_matrices(
    rng: np.random.Generator, count: int, axes: int, settings: Augmentation
) -> np.ndarray:
    turned = rng.random(count) < settings.turn_share
    rotated = rng.random(count) < settings.rotation_share
    angles = rng.uniform(-1, 1, (count, 3)) * settings.rotation * rotated[:, None]
    if axes == 2:
        angles[:, 1:] = 0  # only about the slice axis
    angles[:, 0] += rng.uniform(0, 360, count) * (rng.random(count) < settings.any_angle_share)
    angles[:, 0] += 90 * rng.integers(4, size=count) * turned * settings.quarter_turns
    sizes = settings.scale ** rng.uniform(-1, 1, (count, 1))
    sizes = sizes * settings.stretch ** rng.uniform(-1, 1, (count, 3))
    for axis in settings.mirror:
        sizes[turned & (rng.random(count) < 0.5), axis] *= -1
    matrices = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() * sizes[:, None, :]
    return np.asarray(matrices[:, -axes:, -axes:])
