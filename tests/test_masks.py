"""Masks on other grids, in colours, with names, and labelled only in part."""

import csv

import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
import torch
from conftest import NARROW, SMALL, read_mask, train_on
from PIL import Image

import fewscan
from fewscan import InputError
from fewscan.methods.losses import cross_entropy_and_dice
from fewscan.methods.mcnet import supervised_dice
from fewscan.methods.self_training import segmentation_losses
from fewscan.tasks.segment.phantoms import rings, write_phantoms

AFFINE = np.array([[0, 1.5, 0, 11], [-0.8, 0.1, 0, -7], [0, 0, 3, 40], [0, 0, 0, 1]])  # skewed
TRUTH = np.zeros((12, 14, 8), np.uint8)
TRUTH[4:8, 5:10, 2:5] = np.random.default_rng(0).integers(1, 3, (4, 5, 3))


def laid_on_the_scan(mask, folder):
    nibabel.Nifti1Image(TRUTH, AFFINE).to_filename(folder / "scan.nii")
    mask.to_filename(folder / "mask.nii")
    return read_mask(folder / "mask.nii").on(fewscan.read(folder / "scan.nii").grid, "scan.nii")


def moved(by):
    return AFFINE @ nibabel.affines.from_matvec(np.eye(3), by)


@pytest.mark.parametrize("seed", range(6))
def test_a_cropped_padded_shifted_and_turned_mask_is_aligned(seed, tmp_path):
    rng = np.random.default_rng(seed)
    padded = nibabel.Nifti1Image(np.pad(TRUTH, 3), moved((-3, -3, -3)))
    low, high = rng.integers(0, (8, 9, 6)), rng.integers((11, 13, 8), (19, 21, 15))
    turn = np.c_[rng.permutation(3), rng.choice([-1, 1], 3)]
    mask = padded.slicer[*map(slice, low, high)].as_reoriented(turn)
    assert np.array_equal(laid_on_the_scan(mask, tmp_path), TRUTH)


@pytest.mark.parametrize(
    "affine",
    [
        moved((6, 0, 0)),
        moved((1.4, 0, 0)),
        AFFINE * (1.2, 1, 1, 1),
        AFFINE * (1, 1, 1, 0) + np.diag([0, 0, 0, 1]),
    ],
    ids=["falls off", "between voxels", "other spacing", "origin lost"],
)
def test_a_real_mismatch_is_refused(affine, tmp_path):
    with pytest.raises(InputError, match=r"mask\.nii.*does not lie on the grid of scan\.nii"):
        laid_on_the_scan(nibabel.Nifti1Image(TRUTH, affine), tmp_path)


def save_slicer(path, layers, segments, like):
    image = sitk.GetImageFromArray(np.stack(layers, -1), isVector=True)
    image.CopyInformation(like)
    for number, (name, layer, value) in enumerate(segments):
        for key, text in {"Name": name, "Layer": layer, "LabelValue": value}.items():
            image.SetMetaData(f"Segment{number}_{key}", str(text))
    sitk.WriteImage(image, path)


def test_slicer_segments_go_by_name_across_layers_and_files(tmp_path):
    for folder in ("scans", "results"):
        (tmp_path / folder).mkdir()
    for number in range(2):
        image, mask = (array.T for array in rings(np.random.default_rng(number)))
        scan, whole = sitk.GetImageFromArray(image), (mask > 0).astype(np.uint8)
        sitk.WriteImage(scan, tmp_path / "scans" / f"{number}.nrrd")
        sitk.WriteImage(sitk.GetImageFromArray(mask), tmp_path / "results" / f"{number}.nrrd")
        if number:
            layers, segments = [whole, mask // 2], [("heart", 0, 1), ("blood", 1, 1)]
        else:
            layers, segments = [mask], [("Heart", 0, 1), ("Blood", 0, 2)]
        save_slicer(tmp_path / "scans" / f"{number}.seg.nrrd", layers, segments, scan)
    scores = fewscan.evaluate(tmp_path / "results", labels=tmp_path / "scans")["scores"]
    assert [(entry["class"], entry["value"]) for entry in scores[:3]] == [
        (None, 1),
        ("1", 1),
        ("2", 1),
    ]
    assert (
        fewscan.check("segment", tmp_path / "scans").summary["Classes"].startswith("Heart (1) in 2")
    )
    with pytest.raises(InputError, match="Did you mean 'blood'"):
        fewscan.check("segment", tmp_path / "scans", target="blod")


def test_colours_are_classes_whatever_each_files_palette(tmp_path):
    colours = np.array([(0, 0, 0), (255, 0, 0), (0, 128, 255)], np.uint8)
    for folder in ("scans", "masks"):
        (tmp_path / folder).mkdir()
    for number in range(4):
        image, mask = (a[..., 0] for a in rings(np.random.default_rng(number), (64, 64, 1)))
        Image.fromarray(image.astype(np.uint16)).save(tmp_path / "scans" / f"{number}.png")
        order = np.roll(range(3), number)
        picture = Image.fromarray(np.argsort(order).astype(np.uint8)[mask])
        picture.putpalette(colours[order].tobytes())
        picture = picture.convert(["P", "P", "RGB", "RGBA"][number])
        picture.save(tmp_path / "masks" / f"{number}.png")
    model = train_on(tmp_path, tmp_path / "model", cases=None, steps=200, settings=SMALL)
    assert model.description.legend.names == {1: "#ff0000", 2: "#0080ff"}
    fewscan.predict(model, tmp_path / "scans", output=tmp_path / "results")
    found = np.asarray(Image.open(tmp_path / "results" / "3.png").convert("RGB"))
    assert (found[mask > 0] == colours[mask[mask > 0]]).all(axis=-1).mean() > 0.7
    scores = fewscan.evaluate(tmp_path / "results", labels=tmp_path / "masks")["scores"]
    assert scores[0]["value"] > 0.7


@pytest.mark.parametrize(
    "loss",
    [
        lambda logits, target: sum(segmentation_losses(logits, target).values()),
        cross_entropy_and_dice,
        lambda logits, target: supervised_dice(logits.softmax(dim=1), target),
    ],
)
def test_ignored_voxels_teach_nothing(loss):
    logits = torch.randn(2, 3, 4, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    target = torch.zeros(2, 3, 4, 4)
    target[:, 1, :2] = 1
    loss(logits, target).backward()
    assert logits.grad[:, :, :2].abs().min() > 0
    assert not logits.grad[:, :, 2:].any()


def test_a_model_learns_from_one_labelled_slice_a_scan(tmp_path):
    write_phantoms(tmp_path, labelled=4, unlabelled=0, test=2)
    for number, path in enumerate(sorted((tmp_path / "masks").iterdir())):
        image = nibabel.load(path)
        values = np.where(np.arange(4) == number % 4, image.dataobj, 255).astype(np.uint8)
        nibabel.Nifti1Image(values, image.affine).to_filename(path)
    model = train_on(
        tmp_path, tmp_path / "model", steps=300, settings=SMALL | NARROW | {"batch": 8}, ignore=255
    )
    assert model.classes == (0, 1, 2)
    fewscan.predict(model, tmp_path / "scans", output=tmp_path / "results")
    metrics = fewscan.evaluate(
        tmp_path / "results", labels=tmp_path / "masks", output=tmp_path / "scores"
    )
    assert metrics["scores"][0]["value"] > 0.6
    with (tmp_path / "scores" / "cases.csv").open() as file:
        assert {row["class"] for row in csv.DictReader(file)} == {"1", "2"}
    whole = rings(np.random.default_rng(6))[1]
    assert (model.predict(tmp_path / "scans" / "phantom_006.nii.gz")[whole > 0] > 0).mean() > 0.6


@pytest.mark.parametrize("background", [(68, 1, 84), (255, 255, 255)])
def test_the_background_colour_is_one_for_all_masks(background, tmp_path):
    colours = np.array([background, (253, 231, 36)], np.uint8)
    for folder in ("truth", "results"):
        (tmp_path / folder).mkdir()
    for number, rows in enumerate((30, 4, 6, 0)):
        mask = (np.indices((40, 40))[0] < rows).astype(np.uint8)
        Image.fromarray(colours[mask]).save(tmp_path / "truth" / f"{number}.png")
        Image.fromarray(mask).save(tmp_path / "results" / f"{number}.png")
    assert (
        fewscan.evaluate(tmp_path / "results", labels=tmp_path / "truth")["scores"][0]["value"] == 1
    )


def test_a_palette_beside_a_dataset_json_keeps_its_indices(tmp_path):
    for folder in ("imagesTr", "labelsTr"):
        (tmp_path / folder).mkdir()
    image, mask = (a[..., 0] for a in rings(np.random.default_rng(0), (64, 64, 1)))
    Image.fromarray(image.astype(np.uint16)).save(tmp_path / "imagesTr" / "a_0000.png")
    picture = Image.fromarray(mask)
    picture.putpalette([0, 0, 0, 200, 0, 0, 0, 200, 0])
    picture.save(tmp_path / "labelsTr" / "a.png")
    (tmp_path / "dataset.json").write_text(
        '{"labels": {"background": "0", "cell": 1, "ignore": 2}}'
    )
    assert fewscan.check("segment", tmp_path).summary["Classes"].startswith("cell (1) in 1 scan;")
