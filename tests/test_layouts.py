"""Public data sets, by their top folders. Each test makes a small one in the published form."""

import json
import plistlib

import h5py
import nibabel
import numpy as np
import pytest
import SimpleITK as sitk
from conftest import SMALL
from dicoms import save
from PIL import Image

import fewscan
from fewscan import InputError
from fewscan.tasks.segment.phantoms import rings

BRIEF = {"encoder": "none", "device": "cpu"}


def phantom(number, shape=(48, 48, 3)):
    return rings(np.random.default_rng(number), shape)


def nifti(path, values):
    path.parent.mkdir(parents=True, exist_ok=True)
    nibabel.Nifti1Image(values, np.diag([1.5, 1.5, 8, 1])).to_filename(path)


def train_predict_and_score(task, top, folder, settings=None, **options):
    settings = {"steps": 2} | (settings or {})
    model = fewscan.train(task, top, output=folder / "model", settings=settings, **BRIEF | options)
    record = fewscan.predict(model, top, output=folder / "results")
    assert not record.failed
    return model, record, fewscan.evaluate(folder / "results", labels=top)


def test_nnunet_with_channels_names_and_an_ignored_label(tmp_path):
    top = tmp_path / "Dataset001_Rings"
    for number, part in enumerate(["Tr", "Tr", "Tr", "Ts"]):
        image, mask = phantom(number)
        mask[..., 0] = 3
        for channel in range(2):
            nifti(
                top / f"images{part}" / f"ring_{number:03}_000{channel}.nii.gz", image + 9 * channel
            )
        if number != 2:
            nifti(top / f"labels{part}" / f"ring_{number:03}.nii.gz", mask)
    labels = {"background": 0, "wall": 1, "chamber": 2, "whole": [1, 2], "ignore": 3}
    content = {"channel_names": {"0": "a", "1": "b"}, "labels": labels, "file_ending": ".nii.gz"}
    (top / "dataset.json").write_text(json.dumps(content))

    model, record, metrics = train_predict_and_score("segment", top, tmp_path, SMALL)
    assert (model.classes, model.description.preprocessing.channels) == ((0, 1, 2), 2)
    assert record.written["imagesTs/ring_003.nii.gz"] == "imagesTs/ring_003.nii.gz"
    assert {entry["class"] for entry in metrics["scores"]} == {None, "1", "2"}
    assert "Scored on 1 scan" in metrics["basis"]
    assert ",1,wall," in (tmp_path / "results" / "volumes.csv").read_text()
    scan = fewscan.read(fewscan.find(top)["imagesTs/ring_003.nii.gz"])
    assert np.array_equal(scan.voxels[1], scan.voxels[0] + 9)

    apart = fewscan.check("segment", top / "imagesTr", labels=top / "labelsTr").summary
    assert apart["Classes"].startswith("wall (1) in 2 scans, chamber (2) in 2 scans;")
    (top / "imagesTs").rename(tmp_path / "new")
    assert list(fewscan.predict(model, tmp_path / "new", output=tmp_path / "r").written) == [
        "ring_003.nii.gz"
    ]
    (top / "imagesTr" / "ring_001_0001.nii.gz").unlink()
    with pytest.raises(InputError, match=r"ring_001_0001\.nii\.gz"):
        fewscan.check("segment", top)


def test_the_decathlon(tmp_path):
    for number in range(3):
        image, mask = phantom(number)
        part = "Ts" if number == 2 else "Tr"
        nifti(tmp_path / f"images{part}" / f"BRATS_{number:03}.nii.gz", np.stack([image] * 4, -1))
        if number < 2:
            nifti(tmp_path / "labelsTr" / f"BRATS_{number:03}.nii.gz", mask)
    (tmp_path / "imagesTr" / "._BRATS_000.nii.gz").write_bytes(b"x")
    content = {"modality": dict.fromkeys("0123", "MR"), "labels": {"0": "background", "1": "edema"}}
    (tmp_path / "dataset.json").write_text(json.dumps(content))
    found = fewscan.check("segment", tmp_path).summary
    assert (found["Training"], found["Test"]) == (
        "2 labelled and 0 unlabelled",
        "0 labelled and 1 unlabelled",
    )
    assert found["Classes"].startswith("edema (1) in 2 scans")
    assert found["Size"] == "48 x 48 x 3, 4 channels"


@pytest.mark.parametrize(
    ("case", "file"),
    [
        ("patient00{0}_frame0{1}", "data/{}.h5"),
        ("AB{0}{1}", "2018LA_Seg_Training Set/{}/mri_norm2.h5"),
        ("image00{0}{1}", "Pancreas_h5/{}_norm.h5"),
    ],
)
def test_the_semi_supervised_benchmarks(case, file, tmp_path):
    top, is_acdc = tmp_path / "top", "frame" in case
    for number, split in enumerate(("train", "test")):
        names = [case.format(number, frame) for frame in (1, 2)]
        for seed, name in enumerate(names, start=2 * number):
            image, mask = (np.moveaxis(a, 2, 0) if is_acdc else a for a in phantom(seed))
            for path in (top / file.format(name), *[top / "data/slices/x.h5"] * is_acdc):
                path.parent.mkdir(parents=True, exist_ok=True)
                with h5py.File(path, "w") as stored:
                    stored["image"], stored["label"] = image / 2000, mask.astype(np.float32)
        (top / f"{split}.list").write_text("\n".join(names))
    _, record, metrics = train_predict_and_score(
        "segment", top, tmp_path, {"crop": (32, 32), "layout": "2d"}
    )
    assert len(record.written) == 4
    assert f"2 scans of {1 if is_acdc else 2} patient" in metrics["basis"]
    with h5py.File(tmp_path / "results" / file.format(name)) as stored:
        assert stored["label"].shape == mask.shape


def test_mrnet(tmp_path):
    top, rng = tmp_path / "MRNet-v1.0", np.random.default_rng(0)
    for folder, exams in (("train", range(4)), ("valid", range(1130, 1134))):
        for plane in ("axial", "coronal", "sagittal"):
            (top / folder / plane).mkdir(parents=True)
            for exam in exams:
                stack = rng.integers(255, size=(rng.integers(4, 7), 32, 32), dtype=np.uint8)
                np.save(top / folder / plane / f"{exam:04}.npy", stack)
        for bit, target in enumerate(("acl", "meniscus")):
            rows = (f"{exam},{exam >> bit & 1}\n" for exam in exams)
            (top / f"{folder}-{target}.csv").write_text("".join(rows))
    model, _, metrics = train_predict_and_score("classify", top, tmp_path)
    assert model.classes == {"acl": ("0", "1"), "meniscus": ("0", "1")}
    assert model.description.preprocessing.series == ("axial", "coronal", "sagittal")
    assert "Scored on 4 scans" in metrics["basis"]


@pytest.mark.parametrize("level", ["studies", "."])
def test_mosmeddata_serves_grades_and_masks(level, tmp_path):
    for number in range(6):
        image, mask = phantom(number)
        nifti(tmp_path / level / f"CT-{number // 2}" / f"study_{number:04}.nii.gz", image)
        if number // 2 == 1:
            nifti(tmp_path / "masks" / f"study_{number:04}_mask.nii.gz", mask)
    graded = fewscan.check("grade", tmp_path, order="CT-0,CT-1,CT-2").summary
    assert graded["Classes of grade"] == "CT-0 (2), CT-1 (2), CT-2 (2)"
    for labels in (None, tmp_path / "masks"):
        found = fewscan.check("segment", tmp_path, labels=labels).summary
        assert found["Training"] == "2 labelled and 4 unlabelled"


def test_inbreast_serves_points_and_grades(tmp_path):
    rows = ["Patient ID;Patient age;Laterality;View;Acquisition date;File Name;ACR;Bi-Rads"]
    (tmp_path / "AllXML").mkdir()
    for number in range(4):
        pixels = np.random.default_rng(number).integers(900, 1000, (60, 50), dtype=np.uint16)
        name = f"2058690{number}_6c613a14b80a859{number // 2}_MG_R_CC_ANON.dcm"
        save(tmp_path / "AllDICOMs" / name, pixels, modality="MG", patient="", series=number)
        rows.append(f"removed;removed;R;CC;201001;2058690{number};  ;{'2' if number % 2 else '4a'}")
    regions = [{"Name": "Calcification", "Point_px": ["(20, 30)", "(9, 8)"]}]
    (tmp_path / "AllXML" / "20586901.xml").write_bytes(
        plistlib.dumps({"Images": [{"ROIs": regions}]})
    )
    (tmp_path / "INbreast.csv").write_text("\n".join(rows))
    found = fewscan.check("detect", tmp_path).summary
    assert found["Scans"] == "4, of 2 patients, laid out as INbreast"
    assert found["Lesions"] == "2; 3 of the labelled scans have none"
    for labels in (None, tmp_path / "INbreast.csv"):
        graded = fewscan.check(
            "grade", tmp_path, labels=labels, target="Bi-Rads", order="2,4a"
        ).summary
        assert graded["Classes of Bi-Rads"] == "2 (2), 4a (2)"
        assert "2 patients" in graded["Scans"]


def test_luna16_with_some_subsets(tmp_path):
    for number, folder in enumerate(("subset0", "subset0", "subset3", "seg-lungs-LUNA16")):
        values = np.random.default_rng(number).integers(-900, 0, (12, 30, 30), dtype=np.int16)
        image = sitk.GetImageFromArray(values)
        image.SetOrigin((-100, 50, -300))
        image.SetDirection((-1, 0, 0, 0, -1, 0, 0, 0, 1))
        (tmp_path / folder).mkdir(exist_ok=True)
        sitk.WriteImage(image, tmp_path / folder / f"1.3.6.1.4.{number % 3}.mhd")
    rows = ["1.3.6.1.4.1,-110,40,-295,5.5", "1.3.6.1.4.999,0,0,0,4"]
    header = "seriesuid,coordX,coordY,coordZ,diameter_mm"
    (tmp_path / "annotations.csv").write_text("\n".join([header, *rows]))
    found = fewscan.check("detect", tmp_path).summary
    assert found["Lesions"] == "1; 2 of the labelled scans have none"


@pytest.mark.parametrize(("shape", "targets"), [((28, 28, 3), 1), ((28, 28, 28), 1), ((28, 28), 3)])
def test_medmnist(shape, targets, tmp_path):
    rng, arrays = np.random.default_rng(0), {}
    for split in ("train", "val", "test"):
        arrays[f"{split}_images"] = rng.integers(255, size=(4, *shape), dtype=np.uint8)
        arrays[f"{split}_labels"] = np.tile([[0], [1]], (2, targets))
    (tmp_path / "data").mkdir()
    np.savez_compressed(tmp_path / "data" / "xmnist.npz", **arrays)
    top = tmp_path / "data" / ("xmnist.npz" if targets == 1 else "")
    model, _, metrics = train_predict_and_score("classify", top, tmp_path)
    assert len(model.classes) == targets
    assert "Not in the test split, so not scored: 8 scans" in metrics["basis"]
    scan = fewscan.read(fewscan.find(top)["val/000002.npy"])
    assert sorted(scan.voxels.ravel()) == sorted(arrays["val_images"][2].ravel())


@pytest.mark.parametrize("mask", ["{}_mask.png", "{}-GT.png", "labels/{}_seg.png", "masks/{}.png"])
def test_masks_beside_or_apart_from_their_scans(mask, tmp_path):
    for number in range(3):
        image, labels = (array[..., 0] for array in phantom(number, (48, 48, 1)))
        Image.fromarray(image.astype(np.uint16)).save(tmp_path / f"eye {number}.png")
        (tmp_path / mask).parent.mkdir(exist_ok=True)
        if number:
            Image.fromarray(labels).save(tmp_path / mask.format(f"eye {number}"))
    (tmp_path / "Thumbs.db").write_bytes(b"x")
    assert list(fewscan.find(tmp_path)) == [f"eye {number}.png" for number in range(3)]
    assert fewscan.check("segment", tmp_path).summary["Training"] == "2 labelled and 1 unlabelled"


def test_parts_of_a_mask_are_joined_and_none_goes_to_another_site(tmp_path):
    image, mask = (array[..., 0] for array in phantom(0, (48, 48, 1)))
    files = {"a/1": image, "a/1_mask": mask == 1, "a/1_mask_1": 2 * (mask == 2), "b/2": image + 1}
    for name, values in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        Image.fromarray(values.astype(np.uint16)).save(tmp_path / f"{name}.png")
    assert "Label 2 in 1 scan" in fewscan.check("segment", tmp_path).summary["Classes"]
    Image.fromarray(mask).save(tmp_path / "a" / "2_mask.png")
    with pytest.raises(InputError, match=r"2_mask\.png: this mask has no scan"):
        fewscan.check("segment", tmp_path)
