"""How a whole scan looks: where it is lit, and a sketch of it in several poses."""

import numpy as np

POSES = ("as it is", "slices reversed", "upside down", "mirrored", "turned")
"""The three after the first mirror axes 0, 1 and 2."""
_CELLS = (2, 4, 4)
_SAMPLES = (16, 96, 96)


def lit_box(voxels: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns of (channels, slice, row, column) within its dark margins."""
    brightest = voxels.max(axis=(0, 1))
    low, high = np.percentile(brightest[::8, ::8], [1, 90])
    lit = brightest > low + 0.15 * (high - low)
    rows, columns = (
        np.flatnonzero(np.count_nonzero(lit, axis) > 0.02 * lit.shape[axis]) for axis in (1, 0)
    )
    if len(rows) < 2 or len(columns) < 2 or low > 0.2 * high:
        return slice(None), slice(None)
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def round_field(voxels: np.ndarray) -> np.ndarray | None:
    """The lit part, if as from a fundus camera: edge to edge one way, but dark in the corners."""
    part = voxels[(..., *lit_box(voxels))]
    coarse = part[..., ::4, ::4].max(axis=(0, 1))
    reach, side = max(np.divide(part.shape, voxels.shape)[2:]), max(1, min(coarse.shape) // 25)
    ends = np.r_[:side, -side:0]
    has_dark_corners = np.median(coarse[np.ix_(ends, ends)]) < 0.2 * np.median(coarse)
    return part if reach > 0.85 and has_dark_corners else None


def sketches(volume: np.ndarray) -> np.ndarray:
    """(poses, features): brightness, peaks and edge directions in coarse cells of a volume."""
    lines = [
        ((np.arange(count) + 0.5) * size / count).astype(int)
        for size, count in zip(volume.shape, _SAMPLES, strict=True)
    ]
    lines[0] = lines[0][: _CELLS[0] if len(volume) == 1 else None]
    small = volume[np.ix_(*lines)]
    small = (small - small.mean()) / (small.std() + 1e-12)
    across, along = np.gradient(small, axis=(1, 2))
    cells = [
        n for count, size in zip(_CELLS, small.shape, strict=True) for n in (count, size // count)
    ]
    mean, rows, columns, slant = (
        each.reshape(cells).mean(axis=(1, 3, 5))
        for each in (small, np.abs(across), np.abs(along), across * along)
    )
    peak = small.reshape(cells).max(axis=(1, 3, 5))
    plain, mirrored = (np.stack([mean, peak, rows, columns, sign * slant]) for sign in (1, -1))
    turned = np.rot90(np.stack([mean, peak, columns, rows, -slant]), axes=(2, 3))
    poses = [plain, plain[:, ::-1], mirrored[:, :, ::-1], mirrored[..., ::-1], turned]
    return np.reshape(poses, (len(POSES), -1)).astype(np.float16)
