"""Reading DICOM: values, geometry, whole exports, and outlines."""

import csv
import gc
import shutil

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from conftest import SHARED, read_mask
from dicoms import in_patient, save, save_segmentation, save_series, save_structures
from matplotlib.path import Path as Polygon
from PIL import Image
from pydicom import uid
from scipy.spatial.transform import Rotation

import fewscan
from fewscan import InputError
from fewscan.io.dicom.drawings import filled

FORMATS = SHARED / "formats"
needs_samples = pytest.mark.skipif(not SHARED.exists(), reason="needs the sample files")
SLICES = np.random.default_rng(0).integers(2000, size=(6, 10, 12), dtype=np.int16)
SLOPES = np.array([3.0, -5.0, 7.0])


def ramp(positions, cosines=(1, 0, 0, 0, 1, 0)):
    """Slices whose values are linear in the patient's position, so interpolation is exact."""
    row, column = np.indices((20, 24))
    plane = 0.8 * column[..., None] * cosines[:3] + 0.5 * row[..., None] * cosines[3:]
    return np.rint([10 * (plane + corner) @ SLOPES for corner in positions]).astype(np.int16)


@pytest.mark.parametrize("seed", range(4))
def test_a_series_in_any_direction_reads_as_simpleitk_reads_it(seed, tmp_path):
    axes = Rotation.random(rng=seed).as_matrix()
    positions = [(5, -7, 9) + 2.5 * k * axes[2] for k in range(6)]
    files = save_series(
        tmp_path, SLICES, positions, cosines=axes[:2].ravel(), RescaleSlope=2, RescaleIntercept=-9
    )
    scan, peer = fewscan.read(tmp_path), sitk.ReadImage([str(file) for file in files])
    assert np.array_equal(scan.voxels[0].T, sitk.GetArrayFromImage(peer))
    assert np.array_equal(scan.voxels[0].T, 2.0 * SLICES - 9)
    assert in_patient(scan)[11, 9, 5] == pytest.approx(
        peer.TransformIndexToPhysicalPoint((11, 9, 5)), abs=1e-3
    )
    assert (scan.modality, scan.notes) == ("CT", ())


@pytest.mark.parametrize(
    ("positions", "cause"),
    [
        ([(0, 0.9 * k, 3 * k) for k in range(5)], "tilt of 16.7"),
        ([(0, 0, z) for z in (0, 3, 6, 12, 15)], "3 to 6 mm apart"),
        ([(0.1 * z, 0, z) for z in (0, 2, 4, 9, 14)], "2 to 5 mm apart"),
    ],
)
def test_tilted_and_uneven_series_keep_each_value_at_its_place(positions, cause, tmp_path):
    save_series(tmp_path, ramp(positions), positions)
    scan = fewscan.read(tmp_path)
    axes = scan.affine[:3, :3] / scan.spacing
    assert axes.T @ axes == pytest.approx(np.eye(3), abs=1e-6)
    inner = np.s_[3:-3, 9:-9]
    assert scan.voxels[0][inner] == pytest.approx(10 * in_patient(scan)[inner] @ SLOPES, abs=1)
    assert cause in " ".join(scan.notes)


@pytest.mark.parametrize(
    ("heights", "cause"),
    [((0, 3, 6, 9, 60, 63), "gap of 51 mm"), ((0, 0, 3, 6, 9, 12), "2 slices and others 1")],
)
def test_a_series_that_is_no_volume_is_refused_by_cause(heights, cause, tmp_path):
    save_series(tmp_path, SLICES, [(0, 0, z) for z in heights])
    with pytest.raises(InputError, match=cause):
        fewscan.read(tmp_path)


def test_time_points_are_channels_in_their_own_order(tmp_path):
    for moment in (2, 1):
        files = save_series(tmp_path / str(moment), SLICES + moment, TriggerTime=40 * moment)
        for file in files:
            file.rename(tmp_path / f"{3 - moment}{file.name}")
    assert np.array_equal(fewscan.read(tmp_path).voxels.T, np.stack([SLICES + 1, SLICES + 2], -1))


@pytest.mark.parametrize(
    "syntax", [None, uid.RLELossless, uid.JPEGLSLossless, uid.JPEG2000Lossless]
)
def test_monochrome1_is_inverted_exactly_once(syntax, tmp_path):
    stored = np.random.default_rng(0).integers(4096, size=(40, 48), dtype=np.uint16)
    negative = {"PhotometricInterpretation": "MONOCHROME1", "PresentationLUTShape": "INVERSE"}
    path = save(
        tmp_path / "a", stored, modality="DX", bits=12, ImagerPixelSpacing=[0.1, 0.2], **negative
    )
    if syntax:
        dataset = pydicom.dcmread(path)
        dataset.compress(syntax)
        dataset.save_as(path)
    scan = fewscan.read(path)
    assert np.array_equal(scan.voxels[0, ..., 0], 4095 - stored)
    assert scan.spacing[:2] == (0.1, 0.2)


def test_an_export_is_sorted_into_its_scans(tmp_path):
    study = tmp_path / "PAT1" / "ST1"
    first = save_series(study, SLICES, series=2)
    save_series(study, SLICES + 1, series=3)
    shutil.copy(first[0], study / "exported twice")
    save_series(study, SLICES[:1], series=1, ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_series(study / "x", SLICES[:1], cosines=(0, 1, 0, 0, 0, -1), series=3)[0].rename(
        study / "r"
    )
    save(study / "dose", SLICES[0], modality="OT", series=501)
    save(study / "report", modality="SR", series=502)
    for file in save_series(tmp_path / "PAT2" / "a", SLICES, patient="p2")[:2]:
        (tmp_path / "PAT2" / "b").mkdir(exist_ok=True)
        file.rename(tmp_path / "PAT2" / "b" / file.name)
    for junk in ("Thumbs.db", ".DS_Store", "README", "viewer.exe"):
        (tmp_path / junk).write_bytes(b"\0" * 200)

    found = fewscan.find(tmp_path)
    assert {name: origin.patient for name, origin in found.items()} == {
        "PAT1/ST1/p1_series_2": "p1",
        "PAT1/ST1/p1_series_3": "p1",
        "PAT2": "p2",
    }
    for origin, expected in zip(found.values(), (SLICES, SLICES + 1, SLICES), strict=True):
        assert np.array_equal(fewscan.read(origin).voxels[0].T, expected)
    with pytest.raises(InputError, match="holds 3 scans"):
        fewscan.read(tmp_path)


def test_copies_of_a_series_in_two_folders_stay_two_scans(tmp_path):
    save_series(tmp_path / "train" / "a", SLICES)
    shutil.copytree(tmp_path / "train", tmp_path / "test")
    assert list(fewscan.find(tmp_path)) == ["test/a", "train/a"]


def test_a_file_that_is_cut_short_or_absurd_is_named(tmp_path):
    broken = save_series(tmp_path / "a", SLICES)[2]
    broken.write_bytes(broken.read_bytes()[:-50])
    with pytest.raises(InputError, match=broken.name):
        fewscan.read(tmp_path / "a")
    vast = save(tmp_path / "vast", SLICES[0], Rows=65535, Columns=65535, NumberOfFrames=100_000)
    with pytest.raises(InputError, match="limits"):
        fewscan.read(vast)


@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_segmentation_lands_on_its_slices(kind, tmp_path):
    files = save_series(tmp_path / "ct", SLICES, [(1, 2, -3 * k) for k in range(6)])
    truth = (SLICES > 1000).astype(int) + (SLICES > 1700)
    truth[[0, 3]] = 0  # empty frames are left out of the file
    path = save_segmentation(
        tmp_path / "s", files, {"Liver": truth == 1, "Tumour": truth == 2}, kind
    )
    scan, mask = fewscan.read(tmp_path / "ct"), read_mask(path)
    assert mask.names == {1: "Liver", 2: "Tumour"}
    assert np.array_equal(mask.on(scan.grid, "ct").T, truth[::-1])
    save_series(tmp_path / "other", SLICES, [(1, 2, 100 + 3 * k) for k in range(6)])
    with pytest.raises(InputError, match=r"do not lie on the slices of other"):
        mask.on(fewscan.read(tmp_path / "other").grid, "other")


def test_a_segmentation_follows_a_tilt_and_fills_a_lost_slice(tmp_path):
    positions = [(0, z / 3, z) for z in (0, 3, 6, 12, 15, 18)]
    slices = np.zeros((6, 20, 12), np.int16)
    for pixels, (_, y, _) in zip(slices, positions, strict=True):
        pixels[int(14 - 2 * y) // 2 :, 4:7] = 900
    files = save_series(tmp_path / "ct", slices, positions)
    mask = read_mask(save_segmentation(tmp_path / "s", files, {"bone": slices > 0}))
    scan = fewscan.read(tmp_path / "ct")
    values, acquired = mask.on(scan.grid, ""), [0, 1, 2, 4, 5, 6]
    assert np.array_equal(values[..., acquired], scan.voxels[0][..., acquired] > 450)
    assert np.array_equal(values[..., 3], values[..., 2])


def test_contours_keep_their_holes_and_the_smaller_structure_wins(tmp_path):
    files = save_series(tmp_path / "ct", np.zeros((3, 40, 40), np.int16), spacing=(1, 1))

    def square(reach, z):
        return [
            (10 + x * reach, 40 + y * reach, z) for x, y in ((-1, -1), (1, -1), (1, 1), (-1, 1))
        ]

    regions = {"spot": [square(1.5, 6)], "wall": [square(8.5, 3), square(3.5, 3), square(8.5, 6)]}
    scan = fewscan.read(tmp_path / "ct")
    values = read_mask(save_structures(tmp_path / "rt", files[0], regions)).on(scan.grid, "")
    reach = np.abs(in_patient(scan)[..., :2] - (10, 40)).max(axis=-1)[..., 0]
    expected = [0 * reach, 2 * ((reach > 3.5) & (reach < 8.5)), 2 * (reach < 8.5) - (reach < 1.5)]
    assert np.array_equal(values, np.dstack(expected))


@pytest.mark.parametrize("seed", range(5))
def test_filling_agrees_with_matplotlib(seed):
    rng = np.random.default_rng(seed)
    angles = np.sort(rng.uniform(0, 2 * np.pi, 15))
    outline = 12 + rng.uniform(3, 18, (15, 1)) * np.c_[np.cos(angles), np.sin(angles)]
    expected = Polygon(outline).contains_points(np.argwhere(np.ones((25, 30)))).reshape(25, 30)
    assert np.array_equal(filled([outline], 25, 30), expected)


def test_a_picture_or_a_viewers_mask_lies_rightly_on_a_square_dicom_image(tmp_path):
    pixels = SLICES[0, :, :10]
    truth = (pixels > 1000).astype(np.uint8)
    Image.fromarray(truth).save(tmp_path / "mask.png")
    sitk.WriteImage(sitk.GetImageFromArray(truth), tmp_path / "mask.nii")
    flat = fewscan.read(save(tmp_path / "flat", pixels, modality="DX"))
    placed = fewscan.read(save_series(tmp_path, [pixels])[0])
    for scan, name in ((flat, "mask.png"), (flat, "mask.nii"), (placed, "mask.png")):
        assert np.array_equal(read_mask(tmp_path / name).on(scan.grid, ""), scan.voxels[0] > 1000)


def expected_rows():
    if not SHARED.exists():
        return []
    with (FORMATS / "EXPECTED.tsv").open() as file:
        return [row for row in csv.DictReader(file, delimiter="\t") if row["shape"]]


@pytest.mark.parametrize("row", expected_rows(), ids=lambda row: row["file"])
def test_every_sample_file_reads_rightly(row):
    path, kind = FORMATS / row["file"], row["kind"]
    if "distant slice" in kind:
        with pytest.raises(InputError, match=r"gap of 202\.5 mm"):
            fewscan.read(path)
        return
    scan, stated = fewscan.read(path), [float(row[key]) for key in ("min", "max", "mean")]
    values, shape = scan.voxels, sorted(int(n) for n in row["shape"].split("x") if n != "1")
    if "MONOCHROME1" in kind or "palette" in kind:
        peer = sitk.GetArrayFromImage(sitk.ReadImage(path)).astype(float)
        assert np.corrcoef(values.T.swapaxes(1, 2).ravel(), peer.ravel())[0, 1] > 0.9999
    elif "tilt" in kind or "left out" in kind:
        assert scan.notes
        assert values.size > np.prod(shape)
        assert values.min() == stated[0]
    elif "overlapping" in kind:
        assert values.sum() == stated[2] * np.prod(shape)
    else:
        assert sorted(n for n in values.shape if n > 1) == shape
        found, leeway = (
            (values.min(), values.max(), values.mean(dtype=float)),
            1.5 * ("JPEG" in kind),
        )
        assert found == pytest.approx(stated, rel=1e-4, abs=leeway or 1e-5)
    spacing = sorted(float(step) for step in row["spacing_mm"].split("x") if step)
    assert sorted(scan.spacing[: len(spacing)]) == pytest.approx(spacing, rel=1e-3)
    assert scan.grid.unit == ("mm" if spacing else "px")


@needs_samples
def test_sample_annotations_agree_with_their_independent_forms():
    folder = FORMATS / "dicom"
    grid = fewscan.read(folder / "seg-liver" / "ct").grid
    liver, same = (
        read_mask(folder / "seg-liver" / n).on(grid, "") for n in ("liver.dcm", "liver_seg.nrrd")
    )
    assert liver.any()
    assert np.array_equal(liver, same)
    phantom = fewscan.read(folder / "rtstruct" / "ct")
    outlined = read_mask(folder / "rtstruct" / "rt.dcm").on(phantom.grid, "")
    assert outlined.any(axis=(0, 1)).sum() == 1
    names = read_mask(FORMATS / "nrrd" / "SegmentationOverlapping.seg.nrrd").names
    assert (names[1], len(names)) == ("ribs", 8)
    found = fewscan.find(folder / "dicomdir" / "DICOMDIR")
    assert len({origin.patient for origin in found.values()}) == 2


def test_segmentations_of_one_series_are_joined_and_thick_frames_fill_their_slices(tmp_path):
    files = save_series(tmp_path / "ct", SLICES)
    save_segmentation(tmp_path / "a", files, {"liver": SLICES > 1500})
    save_segmentation(tmp_path / "b", files, {"spleen": SLICES < 100})
    (tmp_path / "DICOMDIR").touch()
    found = fewscan.check("segment", tmp_path / "DICOMDIR").summary
    assert found["Classes"].startswith("liver (1) in 1 scan, spleen (2) in 1 scan;")
    fine = [(-10, 20, z) for z in range(-1, 17)]
    save_series(tmp_path / "fine", SLICES.repeat(3, axis=0), fine, series=2, SliceThickness=1)
    scan = fewscan.read(tmp_path / "fine")
    assert np.array_equal(read_mask(tmp_path / "a").on(scan.grid, ""), scan.voxels[0] > 1500)


def test_a_column_of_patients_never_means_file_names(tmp_path):
    for number, patient in enumerate("312", start=1):
        save(tmp_path / "scans" / f"{number:08}", SLICES[number], modality="DX", patient=patient)
    (tmp_path / "labels.csv").write_text("Patient ID,finding\n1,yes\n2,no\n3,\n")
    fewscan.check(
        "classify", tmp_path / "scans", labels=tmp_path / "labels.csv", output=tmp_path / "c"
    )
    assert "00000001,3,,train,0" in (tmp_path / "c" / "scans.csv").read_text()
    (tmp_path / "labels.csv").write_text("id,finding\n1,yes\n2,no\n3,\n")
    with pytest.raises(InputError, match="could mean"):
        fewscan.check("classify", tmp_path / "scans", labels=tmp_path / "labels.csv")


def test_a_header_is_parsed_once_unless_its_file_has_changed(tmp_path, monkeypatch):
    files, opened, read = save_series(tmp_path, SLICES), [], pydicom.dcmread
    monkeypatch.setattr(pydicom, "dcmread", lambda f, *a, **k: opened.append(f) or read(f, *a, **k))
    (origin,) = fewscan.find(tmp_path).values()
    changed = read(files[0])
    changed.RescaleIntercept = 5
    changed.save_as(files[0])
    for parsed in (7, 13):  # no two scans share a header, which writing a result amends
        assert (fewscan.read(origin).voxels[0].T - SLICES)[:, 0, 0].tolist() == [5, 0, 0, 0, 0, 0]
        assert len(opened) == parsed
    assert gc.isenabled()


@pytest.mark.filterwarnings("ignore:End of file")
def test_a_slice_whose_compressed_pixels_are_cut_short_fails_its_series(tmp_path):
    broken = save_series(tmp_path, SLICES)[2]
    dataset = pydicom.dcmread(broken)
    dataset.compress(uid.RLELossless)
    dataset.save_as(broken)
    broken.write_bytes(broken.read_bytes()[:-50])
    (origin,) = fewscan.find(tmp_path).values()
    with pytest.raises(InputError, match=broken.name):
        fewscan.read(origin)


def test_a_segmentation_whose_frames_do_not_fill_whole_bytes(tmp_path):
    slices = SLICES[:, :9, :11]
    files = save_series(tmp_path / "ct", slices)
    mask = read_mask(save_segmentation(tmp_path / "s", files, {"bone": slices > 1000}))
    assert np.array_equal(mask.on(fewscan.read(tmp_path / "ct").grid, "").T, slices > 1000)


@pytest.mark.filterwarnings("ignore:.*exceeds the size")
def test_a_contour_too_long_for_its_value_representation(tmp_path):
    files = save_series(tmp_path / "ct", np.zeros((3, 40, 40), np.int16), spacing=(1, 1))
    turn = np.linspace(0, 2 * np.pi, 3000, endpoint=False)
    ring = np.c_[10 + 8.5 * np.cos(turn), 40 + 8.5 * np.sin(turn), 3 + 0 * turn].round(8)
    path = save_structures(tmp_path / "rt", files[0], {"body": [ring]})
    assert pydicom.dcmread(path).ROIContourSequence[0].ContourSequence[0]["ContourData"].VR == "UN"
    values = read_mask(path).on(fewscan.read(tmp_path / "ct").grid, "")
    assert np.array_equal(values[..., 1], np.hypot(*np.indices((40, 40)) - 20) < 8.5)


def test_a_big_endian_file_without_a_transfer_syntax(tmp_path):
    dataset = pydicom.dcmread(save(tmp_path / "a.dcm", SLICES[0]))
    dataset.PixelData = SLICES[0].astype(">i2").tobytes()
    bare = pydicom.Dataset({element.tag: element for element in dataset})
    bare.save_as(tmp_path / "a.dcm", implicit_vr=False, little_endian=False)
    assert np.array_equal(fewscan.read(tmp_path / "a.dcm").voxels[0, ..., 0], SLICES[0])


def test_the_same_bytes_name_other_patients_in_another_character_set(tmp_path):
    for name, characters in {"Ð": "ISO_IR 100", "Π": "ISO_IR 126"}.items():
        save(tmp_path / name, SLICES[0], patient=name, SpecificCharacterSet=characters)
    assert [origin.patient for origin in fewscan.find(tmp_path).values()] == ["Ð", "Π"]
