"""Sorting the files of a PACS export into scans and annotations."""

import gc
import math
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path
from typing import Literal

from pydicom import Dataset, uid

from fewscan.io.dicom.files import keep, open_header, value_of
from fewscan.io.dicom.frames import PROJECTIONS, frame_count
from fewscan.io.origin import Origin, known_patient, stamp
from fewscan.progress import progress_bar, warn_once

Kind = Literal["slice", "image", "drawing", "result", "scout", "capture", "other", "damaged"]
_SCOUT = re.compile(r"(?i)scout|locali[sz]er|topogram|surview|survey")
_SAME_PLANE = 0.001
_PLACE = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")
_NOT_SCANS = ("RTDOSE", "MR Spectroscopy Storage")


@dataclass(frozen=True, slots=True)
class _File:
    path: Path
    kind: Kind
    patient: str = ""
    study: str = ""
    series: str = ""
    instance: str = ""
    number: str = ""
    """The series'."""
    accession: str = ""
    plane: tuple[float, ...] = ()
    """Direction cosines, pixel spacing and size, which a stack's slices share."""
    position: tuple[float, ...] = ()
    drawn_on: tuple[str, ...] = ()


def index_files(root: Path, paths: Sequence[Path]) -> tuple[dict[str, Origin], dict[str, Origin]]:
    """The scans, and the segmentations and structure sets, by their names below `root`.

    A damaged file counts as a scan, so that reading it gives the error.
    """
    files = []
    with progress_bar("Sorting DICOM files", len(paths)) as bar, _uncollected():
        for path in paths:
            files.append(_described(path, stamp(path) if path.exists() else ()))
            bar.update()
    imaged = {file.study for file in files if file.kind in ("slice", "image")}
    drawings = {
        _relative(file.path, root): Origin(
            file.path, is_dicom=True, is_drawing=True, drawn_on=file.drawn_on
        )
        for file in files
        # A result that went back to the PACS must not return with its study as a label.
        if file.kind == "drawing" or (file.kind == "result" and not imaged)
    }
    # A dose report is a capture, and so is each picture of a set that was converted to DICOM.
    extras = [f for f in files if f.kind in ("scout", "capture") and f.study in imaged]
    whole = [f for f in files if f.kind in ("image", "damaged")]
    whole += [f for f in files if f.kind in ("scout", "capture") and f.study not in imaged]
    groups = [[file] for file in whole]
    for stacks in _series(files):
        extras += [stack[0] for stack in stacks if len(stack) == 1 < max(map(len, stacks))]
        groups += [stack for stack in stacks if len(stack) > 1 or max(map(len, stacks)) == 1]
    if extras:
        warn_once(
            f"{root}: passed over {len(extras)} scout(s) or screen capture(s) beside their "
            f"studies' scans, such as {_relative(extras[0].path, root)}."
        )
    return _named(groups, root), drawings


@contextmanager
def _uncollected() -> Iterator[None]:
    """Headers are many small objects without cycles. Walking them took a fifth of a reading."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _series(files: Sequence[_File]) -> Iterator[list[list[_File]]]:
    """Each series' stacks. Folders of one study are joined unless they repeat a position."""
    series: dict[tuple[str, str], dict[Path, list[_File]]] = defaultdict(lambda: defaultdict(list))
    for file in (file for file in files if file.kind == "slice"):
        series[file.patient, file.series or file.study][file.path.parent].append(file)
    for folders in series.values():
        positions = [{file.position for file in own} for own in folders.values()]
        are_parts = sum(map(len, positions)) == len(set().union(*positions))
        are_parts &= bool(
            set.intersection(*({file.study for file in own} for own in folders.values()))
        )
        joined = [file for own in folders.values() for file in own]
        for slices in [joined] if are_parts else folders.values():
            yield _stacks(slices)


def _stacks(slices: Sequence[_File]) -> list[list[_File]]:
    """A slice that was exported twice counts once. Careless anonymisers repeat UIDs, though."""
    stacks: list[list[_File]] = []
    for file in {(each.instance or each.path, each.position): each for each in slices}.values():
        alike = (s for s in stacks if math.dist(s[0].plane, file.plane) < _SAME_PLANE)
        if (stack := next(alike, None)) is None:
            stacks.append([file])
        else:
            stack.append(file)
    return stacks


def _named(groups: Sequence[list[_File]], root: Path) -> dict[str, Origin]:
    """One file keeps its name, and a series takes its folder's unless it shares that."""
    homes = [Path(os.path.commonpath([file.path.parent for file in own])) for own in groups]
    sharing = Counter(homes)
    brief = [(home, own[0].patient, own[0].number) for home, own in zip(homes, groups, strict=True)]
    rivals, origins = Counter(brief), dict[str, Origin]()
    for own, home, short in zip(groups, homes, brief, strict=True):
        first = own[0]
        if len(own) == 1:
            path = first.path
        elif sharing[home] == 1:
            path = home
        else:
            label = f"{first.patient} series {first.number}" if rivals[short] == 1 else first.series
            path = home / (re.sub(r"[^\w.-]+", "_", label).strip("._") or "series")
        name = _relative(path, root)
        while name in origins:  # another stack of the same series
            name += "+"
        folders = [folder.as_posix() for folder in Path(name).parents[:-1]]
        aliases = (first.instance * (len(own) == 1), first.series, first.study, first.accession)
        origins[name] = Origin(
            path,
            tuple(file.path for file in own) if len(own) > 1 else (),
            is_dicom=True,
            patient=first.patient or first.study,
            aliases=tuple(filter(None, (*aliases, first.patient, *folders))),
        )
    return origins


def _relative(path: Path, root: Path) -> str:
    return root.resolve().name if path == root else path.relative_to(root).as_posix()


@lru_cache(maxsize=2**18)  # scans, labels and results are sought in the same folder
def _described(path: Path, its_stamp: object) -> _File:
    try:
        dataset = open_header(path)
        keywords = ("PatientID", "StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID")
        patient, *texts = (
            str(value_of(dataset, keyword) or "").strip()
            for keyword in (*keywords, "SeriesNumber", "AccessionNumber")
        )
        file = _File(path, _kind(dataset), known_patient(patient), *texts)  # type: ignore[arg-type]
        if file.kind == "slice":
            position, cosines, spacing = (tuple(map(float, value_of(dataset, k))) for k in _PLACE)
            plane = (*cosines, *spacing, float(dataset.Rows), float(dataset.Columns))
            keep(dataset, path, its_stamp)
            return replace(file, plane=plane, position=position)
        is_drawn = file.kind in ("drawing", "result")
        return replace(file, drawn_on=_references(dataset)) if is_drawn else file
    except Exception:  # pydicom has many types for a damaged file
        return _File(path, "damaged")


def _kind(dataset: Dataset) -> Kind:
    get = partial(value_of, dataset)
    storage = uid.UID(get("SOPClassUID") or dataset.file_meta.MediaStorageSOPClassUID).name
    modality = get("Modality")
    if modality == "RTSTRUCT" or (modality == "SEG" and "Rows" in dataset):
        return "result" if get("Manufacturer") == "fewscan" else "drawing"
    if "Rows" not in dataset or modality in _NOT_SCANS or storage in _NOT_SCANS:
        return "damaged" if "Image Storage" in storage else "other"
    is_projection, kinds = modality in PROJECTIONS, str(get("ImageType"))
    if not is_projection and _SCOUT.search(f"{kinds} {get('SeriesDescription')}"):
        return "scout"
    is_single = frame_count(dataset) == 1 and "PerFrameFunctionalGroupsSequence" not in dataset
    if all(map(get, _PLACE)) and is_single and not is_projection:
        return "slice"
    is_page = is_single and modality in ("CT", "MR", "PT") and "DERIVED" in kinds
    return "capture" if is_page or "Secondary Capture" in storage else "image"


def _references(dataset: Dataset) -> tuple[str, ...]:
    """The image that an annotation was drawn on, if it is only one; then that image's series."""
    images, series = (
        {
            str(element.value)
            for keyword in ("ReferencedSeriesSequence", "ReferencedFrameOfReferenceSequence")
            for item in dataset.get(keyword, ())
            for element in item.iterall()
            if element.keyword == wanted
        }
        for wanted in ("ReferencedSOPInstanceUID", "SeriesInstanceUID")
    )
    return (*(images if len(images) == 1 else ()), *sorted(series))
