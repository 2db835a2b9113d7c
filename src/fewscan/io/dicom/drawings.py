"""DICOM segmentations and radiotherapy structure sets: outlines on planes, for any grid."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from pydicom import Dataset
from scipy.ndimage import affine_transform

from fewscan.errors import InputError, named_failures
from fewscan.io.dicom.files import open_file
from fewscan.io.dicom.frames import Frame, frame_count, frames_of, stored_values
from fewscan.io.dicom.stacking import stack_slices
from fewscan.io.origin import Origin
from fewscan.io.regrid import Piece, painted
from fewscan.io.scan import PICTURE_AFFINE, Grid, Scan, check_size

_OFF_PLANE = 0.51  # slices


@dataclass(frozen=True, eq=False)
class Drawing:
    """A mask that has no voxels until it is laid on a scan."""

    dataset: Dataset
    origin: Origin
    names: dict[int, str]
    """By value, for the segments that count."""
    numbers: dict[int, int]
    """The value of each such segment, by its number in the file."""
    grid = None

    def relabelled(self, values: dict[int, int]) -> "Drawing":
        """With other values, and without the segments that have none."""
        numbers = {number: values[old] for number, old in self.numbers.items() if old in values}
        return replace(self, numbers=numbers, names={v: self.names[k] for k, v in values.items()})

    def on(self, grid: Grid, partner: object) -> np.ndarray:
        pieces = _contours if self.dataset.Modality == "RTSTRUCT" else _frames
        try:
            with named_failures(self.origin):
                found = [
                    replace(piece, value=self.numbers[piece.value])
                    for piece in pieces(self, grid)
                    if piece.value in self.numbers
                ]
        except _MisplacedError:
            raise InputError(
                f"{self.origin}: its outlines do not lie on the slices of {partner}. Check that "
                "both belong to the same series, and that the series is complete."
            ) from None
        values = painted(found, grid.shape, self.names, self.origin)
        # An interpolated slice, on which nobody could draw, follows the nearest acquired one.
        return values if grid.acquired is None else values[..., grid.acquired]


class _MisplacedError(InputError):
    pass


def read_drawing(origin: Origin) -> Drawing:
    with named_failures(origin):
        dataset = open_file(origin.path)
        if dataset.Modality == "SEG":
            check_size(origin.path, (dataset.Rows, dataset.Columns, frame_count(dataset) // 8), 1)
            named = {s.SegmentNumber: s.get("SegmentLabel") for s in dataset.SegmentSequence}
            if dataset.SegmentationType == "LABELMAP":
                named.pop(dataset.get("PixelPaddingValue", 0), None)
        else:
            closed = {number for number, _ in _closed_contours(dataset)}
            regions = dataset.StructureSetROISequence
            named = {r.ROINumber: r.get("ROIName") for r in regions if r.ROINumber in closed}
    shift = int(0 in named)  # 0 is the background here, but may number a structure there
    names = {int(n) + shift: str(name or f"Segment {n}").strip() for n, name in named.items()}
    return Drawing(dataset, origin, names, {value - shift: value for value in names})


def read_as_scan(origin: Origin) -> Scan:
    """A segmentation on a grid of its own, with a channel for each segment."""
    drawing = read_drawing(origin)
    if drawing.dataset.Modality != "SEG":
        raise InputError(f"{origin}: it holds outlines, and no image. Give it as --labels.")
    frames, dataset = frames_of(drawing.dataset), drawing.dataset
    grid = Grid((dataset.Rows, dataset.Columns, 1), PICTURE_AFFINE, "px", is_dicom=True)
    if affines := [affine for frame in frames if (affine := frame.affine()) is not None]:
        size = (dataset.Columns, dataset.Rows)
        stack = stack_slices(affines, size, frames[0].thickness, origin, sparse=True)
        grid = replace(stack.grid, acquired=None)
    check_size(origin.path, grid.shape, len(drawing.names))
    channels = [drawing.relabelled({value: 1}).on(grid, origin) for value in drawing.names]
    return Scan(np.array(channels, dtype=np.float32), grid, modality="SEG")


def _frames(drawing: Drawing, grid: Grid) -> Iterator[Piece]:
    dataset, frames = drawing.dataset, frames_of(drawing.dataset)
    half, thickness = dataset.get("MaximumFractionalValue", 1) / 2, _thickness(frames)
    for frame, stored in zip(frames, stored_values(dataset), strict=True):
        is_map = dataset.SegmentationType == "LABELMAP"
        plane = stored if is_map else stored >= half
        if plane.any():
            axis, level, placed = _placed(frame, plane, grid)
            own = frame.get("SegmentIdentificationSequence", "ReferencedSegmentNumber")
            covered = max(1, round(thickness / grid.spacing[axis]))
            levels = range(grid.shape[axis])[
                max(0, level - covered // 2) : level + (covered + 1) // 2
            ]
            for number, at in product(np.unique(placed[placed > 0]).tolist(), levels):
                yield Piece.on_slice(number if is_map else own or 1, axis, at, placed == number)


def _thickness(frames: list[Frame]) -> float:
    """A frame may cover several of a finer scan's slices, but never its neighbour's."""
    affines = [affine for frame in frames if (affine := frame.affine()) is not None]
    gaps = np.diff(np.unique([round(each[:3, 2] @ each[:3, 3], 2) for each in affines]))
    return min(frames[0].thickness or 0, gaps.min()) if len(gaps) else 0.0


def _placed(frame: Frame, plane: np.ndarray, grid: Grid) -> tuple[int, int, np.ndarray]:
    """The axis and the index of the frame's slice, and its values on that slice."""
    affine = frame.affine()
    if affine is None or grid.stored_affine is None:
        sources = frame.get("DerivationImageSequence", "SourceImageSequence") or [{}]
        level = int(sources[0].get("ReferencedFrameNumber") or 1) - 1
        plane = plane if grid.stored_affine is None else plane.T
        if not grid.is_dicom or plane.shape != grid.shape[:2] or level >= grid.shape[2]:
            raise _MisplacedError
        return 2, level, plane
    to_grid = np.linalg.solve(grid.affine, affine)[:3, [1, 0, 3]]
    rows, columns = (np.flatnonzero(plane.any(axis=other))[[0, -1]] for other in (1, 0))
    corners = to_grid @ np.array([(row, column, 1) for row in rows for column in columns]).T
    axis = int(np.abs(np.cross(*to_grid.T[:2])).argmax())
    level = _level(corners.T, axis, grid)
    back = np.linalg.inv(np.vstack([np.delete(to_grid, axis, axis=0), (0, 0, 1)]))
    shape = np.delete(grid.shape, axis)
    placed = affine_transform(plane, back, output_shape=shape, order=0, mode="grid-constant")
    if not placed.any():
        raise _MisplacedError
    return axis, level, placed


def _level(points: np.ndarray, axis: int, grid: Grid) -> int:
    """The slice that (n, 3) indices lie on."""
    level = round(float(points[:, axis].mean()))
    if np.abs(points[:, axis] - level).max() > _OFF_PLANE or not 0 <= level < grid.shape[axis]:
        raise _MisplacedError
    return level


def _closed_contours(dataset: Dataset) -> Iterator[tuple[int, Dataset]]:
    for region in dataset.get("ROIContourSequence", ()):
        for contour in region.get("ContourSequence", ()):
            if contour.ContourGeometricType.startswith("CLOSED"):
                yield int(region.ReferencedROINumber), contour


def _contours(drawing: Drawing, grid: Grid) -> Iterator[Piece]:
    if grid.stored_affine is None:
        raise _MisplacedError
    to_grid = np.linalg.inv(grid.affine)
    # Contours on planes finer than the slices must add up, not cancel as a hole and its rim do.
    planes: dict[tuple[int, int, int, float], list[np.ndarray]] = defaultdict(list)
    for number, contour in _closed_contours(drawing.dataset):
        lps = contour.ContourData
        if isinstance(lps, bytes):  # from 64 kB on, an explicit VR is UN, which pydicom leaves raw
            lps = lps.rstrip(b"\0").split(b"\\")
        ras = np.array(lps, dtype=float).reshape(-1, 3) * (-1, -1, 1)
        points = ras @ to_grid[:3, :3].T + to_grid[:3, 3]
        if number in drawing.numbers and len(points) > 2:
            axis = int(np.ptp(points, axis=0).argmin())
            level = _level(points, axis, grid)
            plane = number, axis, level, round(4 * (points[:, axis].mean() - level))
            planes[plane].append(np.delete(points, axis, axis=1))
    for (number, axis, level, _), outlines in planes.items():
        shape = np.delete(grid.shape, axis)
        if all(((o < -0.5) | (o > shape)).any(axis=1).all() for o in outlines):
            raise _MisplacedError
        yield Piece.on_slice(number, axis, level, filled(outlines, *shape))


def filled(outlines: list[np.ndarray], rows: int, columns: int) -> np.ndarray:
    """The pixels whose centres lie within an odd number of (n, 2) outlines, so holes stay open."""
    starts = np.vstack(outlines)
    ends = np.vstack([np.roll(outline, -1, axis=0) for outline in outlines])
    lines = np.arange(rows)[:, None]
    row, edge = np.nonzero((starts[:, 0] <= lines) != (ends[:, 0] <= lines))
    start, way = starts[edge], (ends - starts)[edge]
    crossed = start[:, 1] + (row - start[:, 0]) * way[:, 1] / way[:, 0]
    crossings = np.zeros((rows, columns + 1), dtype=bool)
    np.logical_xor.at(crossings, (row, np.ceil(crossed).clip(0, columns).astype(int)), True)
    return np.logical_xor.accumulate(crossings, axis=1)[:, :-1]
