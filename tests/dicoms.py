"""Making DICOM files, as scanners and contouring programs write them."""

import highdicom as hd
import numpy as np
import pydicom
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.sr.codedict import codes

AXIAL = (1, 0, 0, 0, 1, 0)
STORAGE = {
    "CT": uid.CTImageStorage,
    "MR": uid.MRImageStorage,
    "DX": uid.DigitalXRayImageStorageForPresentation,
    "MG": uid.DigitalMammographyXRayImageStorageForPresentation,
    "OT": uid.SecondaryCaptureImageStorage,
    "SR": uid.BasicTextSRStorage,
    "RTSTRUCT": uid.RTStructureSetStorage,
}


def new_uid(*parts):
    return uid.generate_uid(entropy_srcs=[repr(parts)])


def save(path, pixels=None, *, modality="CT", patient="p1", series=1, bits=16, **attributes):
    """One file. `pixels` are (rows, columns)."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    if pixels is not None:
        dataset.set_pixel_data(np.ascontiguousarray(pixels), "MONOCHROME2", bits)
    dataset.update(
        {
            "SOPClassUID": STORAGE[modality],
            "SOPInstanceUID": new_uid(path),
            "Modality": modality,
            "PatientID": patient,
            "PatientName": "Secret^Name",
            "StudyInstanceUID": new_uid(patient),
            "SeriesInstanceUID": new_uid(patient, series),
            "SeriesNumber": series,
            **dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID"), ""),
            **{"StudyDate": "20200101", "StudyTime": "120000"},
            **attributes,
        }
    )
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def save_series(folder, slices, positions=None, *, cosines=AXIAL, spacing=(0.5, 0.8), **attributes):
    """`slices` are (slice, row, column). Names and numbers say nothing of their order."""
    count, prefix = len(slices), attributes.get("series", 1)
    positions = [(-10, 20, 3 * k) for k in range(count)] if positions is None else positions
    defaults = {"SliceThickness": 3, "FrameOfReferenceUID": new_uid(attributes.get("patient"), 0)}
    return [
        save(
            folder / f"IM{prefix}{number:04}",
            pixels,
            ImagePositionPatient=[round(float(value), 6) for value in position],
            ImageOrientationPatient=[round(float(value), 8) for value in cosines],
            PixelSpacing=list(spacing),
            InstanceNumber=int(number),
            **defaults | attributes,
        )
        for number, pixels, position in zip(
            np.random.default_rng(count).permutation(count), slices, positions, strict=True
        )
    ]


def save_segmentation(path, sources, segments, kind="BINARY"):
    """`segments` holds each name's (slice, row, column), in the order of the `sources`."""
    tissue = codes.SCT.Tissue
    descriptions = [
        hd.seg.SegmentDescription(number, name, tissue, tissue, "MANUAL")
        for number, name in enumerate(segments, start=1)
    ]
    pixels = np.stack(list(segments.values()), axis=-1).astype(np.uint8)
    images = [pydicom.dcmread(source) for source in sources]
    made = hd.seg.Segmentation(
        images, pixels, kind, descriptions, hd.UID(), 99, hd.UID(), 1, "a", "b", "c", "d"
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    made.save_as(path, enforce_file_format=True)
    return path


def _item(**attributes):
    item = Dataset()
    item.update(attributes)
    return item


def save_structures(path, source, regions):
    """`regions` holds each name's contours, as (n, 3) in LPS mm."""
    image = pydicom.dcmread(source)
    series = _item(SeriesInstanceUID=image.SeriesInstanceUID)
    study = _item(RTReferencedSeriesSequence=[series])
    outlines = [
        _item(
            ReferencedROINumber=number,
            ContourSequence=[
                _item(ContourGeometricType="CLOSED_PLANAR", ContourData=np.ravel(c).tolist())
                for c in contours
            ],
        )
        for number, contours in enumerate(regions.values(), start=1)
    ]
    return save(
        path,
        modality="RTSTRUCT",
        patient=image.PatientID,
        series=77,
        ReferencedFrameOfReferenceSequence=[_item(RTReferencedStudySequence=[study])],
        StructureSetROISequence=[_item(ROINumber=n, ROIName=r) for n, r in enumerate(regions, 1)],
        ROIContourSequence=outlines,
    )


def in_patient(scan):
    """Each voxel's LPS position, (i, j, k, 3)."""
    indices = np.moveaxis(np.indices(scan.grid.shape), 0, -1)
    return (indices @ scan.affine[:3, :3].T + scan.affine[:3, 3]) * (-1, -1, 1)
