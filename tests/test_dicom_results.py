"""From a PACS export to results that go back into it."""

import json
import shutil
import subprocess

import highdicom as hd
import nibabel
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from conftest import NARROW, SMALL, classify_on, detect_on, read_mask, train_on
from dicoms import save, save_segmentation, save_series
from PIL import Image

import fewscan
from fewscan.io.dicom.results import write_points, write_segmentation
from fewscan.tasks.segment.phantoms import rings as ring_phantom


def assert_valid(path):
    """By dcmtk and dicom3tools, where they are installed."""
    is_report = pydicom.dcmread(path).Modality == "SR"
    for tool in ("dcmdump", "dciodvfy", *["dsrdump"] * is_report):
        if shutil.which(tool):
            done = subprocess.run([tool, path], capture_output=True, text=True, errors="replace")
            lines = done.stderr.splitlines()
            assert not [line for line in lines if line.startswith(("Error", "E:", "F:"))]


def rings_as_dicom(folder, number, **attributes):
    image, mask = (array.T for array in ring_phantom(np.random.default_rng(number)))
    positions = [(0, 0, -8 * k) for k in range(len(image))]  # against the slices' normal
    files = save_series(
        folder, image, positions, spacing=(1.5, 1.5), **{"modality": "MR"} | attributes
    )
    return files, mask


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    """Each patient has two series. Segment numbers differ from file to file."""
    folder = tmp_path_factory.mktemp("export")
    for number in range(8):
        patient = f"Pätient {number // 2}"
        own = folder / "scans" / patient
        files, mask = rings_as_dicom(
            own / f"S{number}", number, patient=f"id{number // 2}", series=number
        )
        segments = {"Wall": mask == 1, "Chamber": mask == 2}
        if number % 2:
            segments = {"chamber": mask == 2, "wall": mask == 1}
        if number < 6:
            save_segmentation(own / f"seg{number}", files, segments)
    (folder / "cases.csv").write_text("image,split\nS4,test\n")
    return folder


def test_from_an_export_with_segmentations_to_a_segmentation(export, tmp_path):
    scans, results = export / "scans", tmp_path / "results"
    model = train_on(
        export, tmp_path / "model", labels=None, steps=250, settings=SMALL | NARROW | {"batch": 8}
    )
    metrics = json.loads((tmp_path / "model" / "metrics.json").read_text())
    assert "2 scans of 1 patient" in metrics["basis"]
    assert metrics["scores"][0]["value"] > 0.6
    assert model.description.legend.names == {1: "Wall", 2: "Chamber"}
    stored = b"".join(
        (tmp_path / "model" / n).read_bytes() for n in ("model.json", "weights.safetensors")
    )
    assert not any(detail in stored for detail in (b"Secret", b"tient ", b"id0", bytes(export)))

    record = fewscan.predict(model, scans, output=results)
    assert (len(record.written), record.failed) == (8, {})
    scores = fewscan.evaluate(results, labels=scans, output=tmp_path / "scores")
    assert scores["scores"][0]["value"] == pytest.approx(metrics["scores"][0]["value"])

    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(scans / "Pätient 2" / "S4"))
    source, mask = sitk.ReadImage(files), sitk.ReadImage(results / "Pätient 2" / "S4.nii.gz")
    assert source.IsSameImageGeometryAs(mask, 1e-4, 1e-4)
    path = results / "dicom" / "Pätient 2" / "S4.dcm"
    made, images = hd.seg.segread(path), [pydicom.dcmread(file) for file in files]
    pixels = made.get_pixels_by_source_instance(
        [image.SOPInstanceUID for image in images],
        combine_segments=True,
        assert_missing_frames_are_empty=True,
    )
    assert np.array_equal(pixels, sitk.GetArrayFromImage(mask))
    assert made.StudyInstanceUID == images[0].StudyInstanceUID
    assert [(s.SegmentLabel, s.SegmentAlgorithmType) for s in made.SegmentSequence] == [
        ("Wall", "AUTOMATIC"),
        ("Chamber", "AUTOMATIC"),
    ]
    assert "research" in made.SeriesDescription
    assert_valid(path)

    returned = shutil.copytree(scans, tmp_path / "returned")
    shutil.copytree(results / "dicom", returned, dirs_exist_ok=True)
    found = fewscan.check("segment", returned, target="CHAMBER").summary
    assert found["Training"] == "6 labelled and 2 unlabelled"
    assert found["Classes"].startswith("Chamber (2) in 6 scans;")


def test_results_of_a_tilted_and_gapped_series_return_to_its_own_pixels(tmp_path):
    slices = np.zeros((5, 16, 20), np.int16)
    slices[1:4, 5:9, 3:14], slices[3, 12, 17] = 500, 2000
    files = save_series(tmp_path / "ct", slices, [(0, -z / 3, z) for z in (0, 3, 6, 12, 15)])
    scan = fewscan.read(tmp_path / "ct")
    write_segmentation(tmp_path / "seg", (scan.voxels[0] > 250).astype(np.uint8), scan, {1: "a"})
    uids = [pydicom.dcmread(file).SOPInstanceUID for file in files]
    pixels = hd.seg.segread(tmp_path / "seg").get_pixels_by_source_instance(
        uids, combine_segments=True, assert_missing_frames_are_empty=True
    )
    assert np.array_equal(pixels, slices > 0)

    peak = np.unravel_index(scan.voxels[0].argmax(), scan.grid.shape)
    write_points(tmp_path / "sr", scan, [dict(zip("xyz", peak, strict=True)) | {"score": 0.9}])
    (group,) = hd.sr.srread(tmp_path / "sr").content.get_planar_roi_measurement_groups()
    assert group.roi.value.tolist() == [[17.5, 12.5]]
    assert group.roi.ContentSequence[0].referenced_sop_instance_uid == uids[3]
    assert_valid(tmp_path / "sr")


def as_radiographs(folder, into, **attributes):
    for number, path in enumerate(sorted((folder / "scans").iterdir())):
        pixels = np.asarray(Image.open(path)).astype(np.uint16)
        save(into / "scans" / f"{path.stem}.dcm", pixels, patient=f"h{number}", **attributes)
    for table in folder.glob("*.csv"):
        shutil.copy(table, into)


def test_grades_of_radiographs_as_a_structured_report(spots, tmp_path):
    as_radiographs(spots, tmp_path, modality="DX")
    model = classify_on(tmp_path, tmp_path / "model")
    scan = tmp_path / "scans" / "phantom_001.dcm"
    fewscan.predict(model, scan, output=tmp_path / "results", saliency=True)
    report = hd.sr.srread(tmp_path / "results" / "dicom" / "phantom_001.dcm")
    (group,), row = report.content.get_image_measurement_groups(), model.predict(scan)
    assert group.get_qualitative_evaluations()[0].value.meaning == row["finding"]
    assert group.get_measurements()[1].value == pytest.approx(row["finding_p_spots"], abs=1e-5)
    assert (
        group.source_images[0].referenced_sop_instance_uid == pydicom.dcmread(scan).SOPInstanceUID
    )
    assert_valid(tmp_path / "results" / "dicom" / "phantom_001.dcm")


def test_detections_in_mammograms_as_a_structured_report(specks, tmp_path):
    as_radiographs(specks, tmp_path, modality="MG", ImagerPixelSpacing=[0.07, 0.07])
    model = detect_on(tmp_path, tmp_path / "model", steps=200)
    fewscan.predict(model, tmp_path / "scans", output=tmp_path / "results")
    scores = fewscan.evaluate(tmp_path / "results", labels=tmp_path / "points.csv")["scores"]
    assert scores[0]["value"] > 0.7
    rows = model.predict(tmp_path / "scans" / "phantom_008.dcm")
    path = tmp_path / "results" / "dicom" / "phantom_008.dcm"
    groups = hd.sr.srread(path).content.get_planar_roi_measurement_groups()
    accepted = [(row["x"] + 0.5, row["y"] + 0.5) for row in rows if row["accepted"]]
    assert np.vstack([group.roi.value for group in groups]) == pytest.approx(np.array(accepted))
    assert_valid(path)


def test_a_radiograph_without_a_spacing_is_measured_in_pixels(tmp_path):
    for number in range(2):
        image, mask = (a[..., 0] for a in ring_phantom(np.random.default_rng(number), (64, 64, 1)))
        save(tmp_path / "scans" / f"{number}.dcm", image, modality="DX", patient=str(number))
        Image.fromarray(mask).save(tmp_path / "scans" / f"{number}_mask.png")
    model = train_on(
        tmp_path, tmp_path / "model", labels=None, cases=None, steps=150, settings=SMALL
    )
    record = fewscan.predict(model, tmp_path / "scans", output=tmp_path / "results")
    assert not record.warnings
    assert "pixels" in (tmp_path / "results" / "volumes.csv").read_text()
    scores = fewscan.evaluate(tmp_path / "results", labels=tmp_path / "scans")["scores"]
    assert scores[0]["value"] > 0.5
    assert {entry["unit"] for entry in scores} == {None, "px"}
    written = nibabel.load(tmp_path / "results" / "1.nii.gz").get_fdata()[..., 0].T
    assert np.array_equal(written, model.predict(tmp_path / "scans" / "1.dcm"))
    assert_valid(tmp_path / "results" / "dicom" / "1.dcm")


def test_another_modality_or_spacing_is_flagged(export, tmp_path):
    model = train_on(export, tmp_path / "model", labels=None, steps=2, settings=SMALL)
    rings_as_dicom(tmp_path / "new" / "alike", 20)
    rings_as_dicom(tmp_path / "new" / "ct", 21, modality="CT", series=2)
    image = ring_phantom(np.random.default_rng(22))[0]
    nibabel.Nifti1Image(image, np.diag([0.2, 0.2, 8, 1])).to_filename(tmp_path / "new" / "fine.nii")
    warnings = fewscan.predict(model, tmp_path / "new", output=tmp_path / "results").warnings
    assert warnings.keys() == {"ct", "fine.nii"}
    assert "CT, not MR" in warnings["ct"]
    assert "0.2 mm" in warnings["fine.nii"]
    assert (tmp_path / "results" / "review.csv").read_text().splitlines()[-1].startswith("alike,")
    with pytest.warns(UserWarning, match="CT, not MR"):
        model.predict(tmp_path / "new" / "ct")


def test_a_segmentation_with_more_classes_than_a_byte_holds(tmp_path):
    mask = np.arange(16 * 17, dtype=np.uint16).reshape(16, 17, 1) // 256 * 256
    scan = fewscan.read(save_series(tmp_path, mask.T.astype(np.int16))[0])
    write_segmentation(tmp_path / "s", mask, scan, {n: f"Part {n}" for n in range(1, 257)})
    assert np.array_equal(read_mask(tmp_path / "s").on(scan.grid, ""), mask)
