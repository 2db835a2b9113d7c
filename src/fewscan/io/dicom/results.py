"""Results as DICOM objects that refer to their source images, and join their study."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import highdicom as hd
import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from fewscan.io.dicom.frames import Frame, frame_count
from fewscan.io.dicom.images import Sources
from fewscan.io.outputs import atomic
from fewscan.io.regrid import label_type
from fewscan.io.scan import Scan
from fewscan.version import __version__

_DESCRIPTION = "fewscan algorithm output: for research, not diagnosis"
_SCHEME = "99FEWSCAN"  # private: the user's own words have no standard codes
_MAY_BE_EMPTY = {
    **dict.fromkeys(("PatientID", "PatientName", "ReferringPhysicianName"), ".*"),
    **dict.fromkeys(("StudyID", "AccessionNumber"), ".*"),
    **dict.fromkeys(("PatientBirthDate", "StudyDate"), r"[12]\d{3}(0[1-9]|1[0-2])(0[1-9]|[123]\d)"),
    "StudyTime": r"[0-2]\d([0-5]\d){0,2}(\.\d+)?",
    "PatientSex": "[MFO]",
}
_DEVICE = "2.25.137453981287345619283746192837465019283"


def write_segmentation(path: Path, mask: np.ndarray, scan: Scan, names: Mapping[int, str]) -> None:
    """A segment for each of `names`, on the source images' own pixels."""
    sources: Sources = scan.header
    numbers = np.zeros(max(int(mask.max()), *names) + 1, label_type(len(names)))
    numbers[list(names)] = range(1, len(names) + 1)
    frames = sorted(enumerate(sources.frames), key=lambda each: each[1].index)
    planes = np.array([numbers[_on_source(mask, sources, level)] for level, _ in frames])
    algorithm = hd.AlgorithmIdentificationSequence(
        "fewscan", codes.cid7162.ArtificialIntelligence, __version__
    )
    tissue, automatic = codes.SCT.Tissue, hd.seg.SegmentAlgorithmTypeValues.AUTOMATIC
    segments = [
        hd.seg.SegmentDescription(number, _short(name), tissue, tissue, automatic, algorithm)
        for number, name in enumerate(names.values(), start=1)
    ]
    images = _distinct([frame for _, frame in frames])
    if len(planes) < frame_count(images[0]):  # its other time points or echoes stay empty
        every = np.zeros((frame_count(images[0]), *planes.shape[1:]), planes.dtype)
        every[[frame.index for _, frame in frames]] = planes
        planes = every
    with _writing(path, images) as made:
        for image in images:
            if sources.corners is None:
                image.pop("FrameOfReferenceUID", None)
            elif not image.get("FrameOfReferenceUID"):
                image.FrameOfReferenceUID = images[0].get("FrameOfReferenceUID") or hd.UID()
            if sources.corners is not None and not sources.frames[0].thickness:
                image.SliceThickness = round(scan.spacing[2], 6)
        made.append(
            hd.seg.Segmentation(
                images,
                planes,
                hd.seg.SegmentationTypeValues.BINARY,
                segments,
                content_label="RESEARCH",
                content_description=_DESCRIPTION,
                **_identity(),
            )
        )
        if sources.corners is None:
            made[0].PatientOrientation = images[0].get("PatientOrientation", "")


def write_classes(
    path: Path, scans: Sequence[Scan], found: Mapping[str, Mapping[str, Any]]
) -> None:
    """`found` holds each target's "class", and its "probabilities" by class."""
    images = _distinct([frame for scan in scans for frame in scan.header.frames])
    references = [hd.sr.SourceImageForMeasurementGroup.from_source_image(each) for each in images]
    groups = [
        hd.sr.MeasurementsAndQualitativeEvaluations(
            hd.sr.TrackingIdentifier(hd.UID(), target),
            algorithm_id=hd.sr.AlgorithmIdentification("fewscan", __version__),
            measurements=[
                _share(f"Probability of {name}", value)
                for name, value in own["probabilities"].items()
            ],
            qualitative_evaluations=[
                hd.sr.QualitativeEvaluation(_code(target), _code(own["class"]))
            ],
            source_images=references,
        )
        for target, own in found.items()
    ]
    _write_report(path, images, groups)


def write_points(path: Path, scan: Scan, points: Sequence[Mapping[str, Any]]) -> None:
    """`points` are rows of detections.csv. Each is marked on the nearest source image."""
    sources: Sources = scan.header
    images = _distinct(sources.frames)
    groups: list[Any] = []
    for number, point in enumerate(points, start=1):
        place = np.array([point["x"], point["y"], point["z"]])
        corners = sources.corners
        level = round(place[2]) if corners is None else np.abs(corners[:, 2] - place[2]).argmin()
        frame = sources.frames[level]
        # DICOM counts from a pixel's corner, not its centre.
        pixel = place[:2] + 0.5 - (0 if corners is None else corners[level, :2])
        numbers = [frame.index + 1] if frame_count(frame.dataset) > 1 else None
        image = hd.sr.SourceImageForRegion.from_source_image(frame.dataset, numbers)
        groups.append(
            hd.sr.PlanarROIMeasurementsAndQualitativeEvaluations(
                hd.sr.TrackingIdentifier(hd.UID(), f"Detection {number}"),
                hd.sr.ImageRegion(hd.sr.GraphicTypeValues.POINT, pixel[None].clip(0), image),
                finding_type=codes.SCT.Lesion,
                algorithm_id=hd.sr.AlgorithmIdentification("fewscan", __version__),
                measurements=[_share("Score", point["score"])],
            )
        )
    total = hd.sr.MeasurementsAndQualitativeEvaluations(
        hd.sr.TrackingIdentifier(hd.UID(), "All detections"),
        algorithm_id=hd.sr.AlgorithmIdentification("fewscan", __version__),
        measurements=[_share("Detections", len(points))],
        source_images=[hd.sr.SourceImageForMeasurementGroup.from_source_image(i) for i in images],
    )
    _write_report(path, images, [total, *groups])


def _write_report(path: Path, images: list[Dataset], groups: Sequence[Any]) -> None:
    device = hd.sr.DeviceObserverIdentifyingAttributes(_DEVICE, _DESCRIPTION)
    context = hd.sr.ObservationContext(
        observer_device_context=hd.sr.ObserverContext(codes.DCM.Device, device)
    )
    content = hd.sr.MeasurementReport(context, codes.SCT.ImagingProcedure, groups)
    with _writing(path, images) as made:
        made.append(hd.sr.ComprehensiveSR(images, content, is_complete=True, **_identity()))


@contextmanager
def _writing(path: Path, images: Sequence[Dataset]) -> Iterator[list[Dataset]]:
    """Save what the block makes. Anonymisers delete or spoil attributes that may be empty."""
    for image in images:
        for keyword, form in _MAY_BE_EMPTY.items():
            if keyword not in image or not re.fullmatch(form, str(image.get(keyword) or "")):
                setattr(image, keyword, "")
    made: list[Dataset] = []
    with warnings.catch_warnings(action="ignore"):  # on the form of the source's own values
        yield made
        with atomic(path) as draft:
            made[0].save_as(draft, enforce_file_format=True)


def _identity() -> dict[str, Any]:
    return {
        "series_instance_uid": hd.UID(),
        "series_number": 9900,
        "series_description": _DESCRIPTION,
        "sop_instance_uid": hd.UID(),
        "instance_number": 1,
        "manufacturer": "fewscan",
        "manufacturer_model_name": "fewscan",
        "software_versions": __version__,
        "device_serial_number": "0",
        "specific_character_set": "ISO_IR 192",
    }


def _on_source(mask: np.ndarray, sources: Sources, level: int) -> np.ndarray:
    """(rows, columns) of one source frame."""
    if sources.corners is None:
        return mask[..., level]
    (i, j, k), image = np.rint(sources.corners[level]).astype(int), sources.frames[level].dataset
    return np.asarray(mask[i : i + image.Columns, j : j + image.Rows, k].T)


def _distinct(frames: Sequence[Frame]) -> list[Dataset]:
    return list({id(frame.dataset): frame.dataset for frame in frames}.values())


def _short(text: str) -> str:
    """As a long string may be: 64 bytes, and no backslash."""
    return text.replace("\\", "/").encode()[:64].decode(errors="ignore")


def _code(text: str) -> Code:
    return Code(_short(text), _SCHEME, _short(text))


def _share(name: str, value: float) -> hd.sr.Measurement:
    return hd.sr.Measurement(_code(name), float(f"{value:.7g}"), codes.UCUM.NoUnits)
