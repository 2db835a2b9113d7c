import gzip

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from conftest import read_mask
from families import ball
from PIL import Image

import fewscan
from fewscan import InputError
from fewscan.io.formats import result_name, write_like
from fewscan.io.masks import label_values

VOLUME = np.arange(5 * 6 * 7, dtype=np.int16).reshape(5, 6, 7)
OBLIQUE = np.array([[0, -0.6, 1.6, 10], [0, 0.8, 1.2, -20], [3, 0, 0, 30], [0, 0, 0, 1]])


def save(path, array, affine=OBLIQUE):
    nibabel.Nifti1Image(array, affine).to_filename(path)
    return path


@pytest.mark.parametrize("suffix", [".nii", ".nrrd", ".nhdr", ".mha", ".mhd"])
def test_every_volume_format_gives_the_same_scan_and_takes_a_mask_back(suffix, tmp_path):
    path = tmp_path / f"copy{suffix}"
    original = sitk.ReadImage(save(tmp_path / "a.nii.gz", VOLUME))
    sitk.WriteImage(original, path)
    scan = fewscan.read(path)
    assert np.array_equal(scan.voxels[0], VOLUME)
    assert scan.affine == pytest.approx(OBLIQUE, abs=1e-4)

    result = tmp_path / "out" / result_name(path.name)
    write_like(result, (VOLUME % 3).astype(np.uint8), scan)
    written = sitk.ReadImage(result)
    assert np.array_equal(sitk.GetArrayFromImage(written).T, VOLUME % 3)
    for field in ("GetOrigin", "GetSpacing", "GetDirection"):
        assert getattr(written, field)() == pytest.approx(getattr(original, field)(), abs=1e-4)
    assert [file.name for file in result.parent.iterdir()] == [result.name]


def test_channels_come_first_from_4d_and_vector_files(tmp_path):
    both = np.stack([VOLUME, -VOLUME], axis=-1)
    sitk.WriteImage(sitk.GetImageFromArray(both.transpose(2, 1, 0, 3), True), tmp_path / "v.nrrd")
    for path in (save(tmp_path / "a.nii", both), tmp_path / "v.nrrd"):
        scan = fewscan.read(path)
        assert np.array_equal(scan.voxels, [VOLUME, -VOLUME])
        write_like(tmp_path / "out" / path.name, np.ones(VOLUME.shape, np.uint8), scan)
        assert fewscan.read(tmp_path / "out" / path.name).voxels.shape == (1, *VOLUME.shape)


def test_spacing_in_pixdim_counts_when_the_affine_is_unit_scale(tmp_path):
    image = nibabel.Nifti1Image(VOLUME, np.diag([-1.0, -1, 1, 1]))
    image.header.set_zooms((1.5, 1.5, 10))
    image.to_filename(tmp_path / "a.nii")
    scan = fewscan.read(tmp_path / "a.nii")
    assert scan.spacing == (1.5, 1.5, 10)

    write_like(tmp_path / "b.nii", np.ones(VOLUME.shape, np.uint8), scan)
    written = nibabel.load(tmp_path / "b.nii")
    assert np.array_equal(written.affine, image.affine)
    assert written.header.get_zooms() == (1.5, 1.5, 10)
    bare = read_mask(save(tmp_path / "bare.nii", VOLUME % 2, image.affine))
    assert np.array_equal(bare.on(scan.grid, tmp_path), VOLUME % 2)


def test_lengths_in_metres_become_millimetres(tmp_path):
    image = nibabel.Nifti1Image(VOLUME, np.diag([0.002, 0.002, 0.004, 1]))
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii")
    assert fewscan.read(tmp_path / "a.nii").spacing == pytest.approx((2, 2, 4))


def test_a_scaled_scan_gives_an_unscaled_mask(tmp_path):
    image = nibabel.Nifti1Image(VOLUME * 0.37 - 5, OBLIQUE)
    image.set_data_dtype(np.int16)
    image.to_filename(tmp_path / "a.nii")
    scan = fewscan.read(tmp_path / "a.nii")
    assert scan.voxels[0] == pytest.approx(VOLUME * 0.37 - 5, abs=0.01)
    write_like(tmp_path / "b.nii", (VOLUME % 3).astype(np.uint8), scan)
    assert np.array_equal(nibabel.load(tmp_path / "b.nii").get_fdata(), VOLUME % 3)


@pytest.mark.parametrize(
    ("suffix", "dtype", "channels"),
    [
        *((suffix, np.uint8, 1) for suffix in (".png", ".tif", ".bmp", ".pgm", ".PNG")),
        *((suffix, np.uint16, 1) for suffix in (".png", ".tiff", ".pgm")),
        *((suffix, np.uint8, 3) for suffix in (".png", ".tif", ".bmp")),
        *((suffix, np.uint16, 3) for suffix in (".png", ".tif")),
    ],
)
def test_pictures_keep_every_bit(suffix, dtype, channels, tmp_path):
    pixels = np.random.default_rng(0).integers(
        np.iinfo(dtype).max, size=(6, 9, channels), dtype=dtype
    )
    path = tmp_path / f"a{suffix}"
    if dtype == np.uint16 and channels == 3:
        sitk.WriteImage(sitk.GetImageFromArray(pixels, isVector=True), path)
    else:
        Image.fromarray(pixels.squeeze()).save(path)
    scan = fewscan.read(path)
    assert np.array_equal(np.moveaxis(scan.voxels[..., 0], 0, -1), pixels)
    assert (scan.grid.unit, scan.colour) == ("px", channels == 3)
    assert fewscan.read(path, spacing=(0.2, 0.5)).spacing[:2] == (0.2, 0.5)


def test_masks_as_pictures(tmp_path):
    square = np.pad(np.ones((20, 20), np.uint8), 13)
    palette = Image.fromarray(2 * square)
    palette.putpalette([0, 0, 0, 9, 9, 9, 200, 30, 30])
    pictures = {
        "palette.png": (palette, 2),
        "compressed.png": (Image.fromarray(255 * square).quantize(2), 255),
        "alpha.png": (Image.fromarray(np.dstack([0 * square, 255 * square])), 255),
        "one-bit.png": (Image.fromarray(square > 0), 255),
        "grey-as-colour.png": (Image.fromarray(255 * square).convert("RGBA"), 255),
        "ringing.jpg": (Image.fromarray(255 * square), 255),
    }
    for name, (picture, value) in pictures.items():
        picture.save(tmp_path / name)
        assert np.array_equal(read_mask(tmp_path / name).values[..., 0], value * square), name


def test_a_mask_in_another_axis_order_is_aligned_through_patient_space(tmp_path):
    scan = fewscan.read(save(tmp_path / "scan.nii", VOLUME))
    turned = nibabel.Nifti1Image(VOLUME, OBLIQUE).as_reoriented([[2, -1], [0, 1], [1, -1]])
    turned.to_filename(tmp_path / "mask.nii")
    assert np.array_equal(read_mask(tmp_path / "mask.nii").on(scan.grid, tmp_path), VOLUME)


def test_a_displaced_mask_is_refused_with_both_names(tmp_path):
    scan = fewscan.read(save(tmp_path / "scan.nii", VOLUME))
    moved = OBLIQUE.copy()
    moved[0, 3] += 4
    with pytest.raises(InputError, match=r"mask\.nii.*scan\.nii"):
        read_mask(save(tmp_path / "mask.nii", VOLUME, moved)).on(scan.grid, tmp_path / "scan.nii")


def test_an_absurd_header_is_refused_before_its_voxels_are_read(tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((30_000,) * 3)
    (tmp_path / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4)))
    with pytest.raises(InputError, match="limits"):
        fewscan.read(tmp_path / "a.nii.gz")


def test_a_mask_with_smoothed_edges_is_not_taken_for_many_classes(tmp_path):
    disc = 255 * ball((30, 30), (15, 15), 9).astype(np.uint8)
    smoothed = np.asarray(Image.fromarray(disc).resize((77, 77), Image.Resampling.BILINEAR))
    with pytest.raises(InputError, match="smoothed"):
        label_values(smoothed[..., None], tmp_path)
    bands = np.repeat(np.arange(0, 256, 51, dtype=np.uint8), 50).reshape(30, 10, 1)
    assert len(label_values(bands, tmp_path)) == 6


@pytest.mark.parametrize("name", ["a.nii", "a.nrrd", "a.npy", "a.h5"])
def test_complex_values_are_refused_and_not_cut_to_their_real_part(name, tmp_path):
    values = (1j * VOLUME).astype(np.complex64)
    sitk.WriteImage(sitk.ReadImage(save(tmp_path / "a.nii", values)), tmp_path / "a.nrrd")
    np.save(tmp_path / "a.npy", values)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["image"] = values
    with pytest.raises(InputError, match="magnitude"):
        fewscan.read(tmp_path / name)


@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.AnalyzeImage])
def test_itks_mask_fits_a_scan_whose_header_has_no_orientation(kind, tmp_path):
    image, path = kind(VOLUME, None), tmp_path / f"a{kind.valid_exts[-1]}"
    image.header.set_zooms((0.5, 0.6, 2))
    image.to_filename(path)
    sitk.WriteImage(mask := sitk.ReadImage(path) > 100, tmp_path / "mask.nii")
    grid = fewscan.read(path).grid
    assert np.array_equal(read_mask(tmp_path / "mask.nii").on(grid, path), VOLUME > 100)
    mask.SetOrigin((90, 0, 0))
    sitk.WriteImage(mask, tmp_path / "mask.nii")
    with pytest.raises(InputError, match="does not lie on the grid"):
        read_mask(tmp_path / "mask.nii").on(grid, path)
