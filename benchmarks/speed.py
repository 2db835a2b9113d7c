"""fewscan beside its peers, in one run: the table of docs/speed.md. Exits with 1 on a miss.

pip install ".[benchmark]"
python benchmarks/speed.py DATA [--only augmenting tiles ...]
"""

import argparse
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
import torch
import torchio
from common import few_labels, machine, median_seconds, run_fewscan, timed
from monai import metrics, transforms
from monai.data import set_track_meta

import fewscan
from fewscan.augmentation.intensity import vary_appearance
from fewscan.augmentation.spatial import draw_lattices, resample
from fewscan.metrics.segmentation import agreements
from fewscan.planning.settings import Augmentation
from fewscan.training.hardware import choose_hardware

HERE = Path(__file__).parent


def race(work, ours, peers, target, unit="s"):
    """Lower is better. The best peer counts."""
    times = min(peers.values()) / ours
    others = "; ".join(f"{name} {value:.3g} {unit}" for name, value in peers.items())
    return f"{work} | {ours:.3g} {unit} | {others} | {times:.1f}x | {target:g}x", times >= target


def limit(work, ours, most, unit):
    return f"{work} | {ours:.3g} {unit} | | | {most:g} {unit}", ours <= most


def hearts(data, work):
    scans, cases = data / "acdc" / "images", data / "acdc" / "cases.csv"
    labels, new, truth = few_labels(data / "acdc", 7, "test", work)
    peers = {"nnU-Net": "nnunet", "MONAI": "monai"}
    seconds = {n: timed(HERE / "peers.py", p, scans, work, 5).printed for n, p in peers.items()}
    options = "--cases", cases, "--minutes", 5, "--device", "cpu", "-o", work / "model"
    run_fewscan("train", "segment", scans, "--labels", labels, *options)
    model, each = fewscan.load(work / "model", device="cpu"), iter(sorted(new.iterdir()))
    fewscan.predict(model, new, output=work / "fewscan")

    def error(folder):
        return 100 * (1 - fewscan.evaluate(work / folder, labels=truth)["scores"][0]["value"])

    def one_scan(predict):
        scan = next(each)
        return predict(scan, work / "single" / scan.name.split(".")[0])

    errors = {name: error(folder) for name, folder in peers.items()}
    yield race("ACDC, 7 labelled, five minutes: 100 − Dice", error("fewscan"), errors, 2, "")
    ours = median_seconds(lambda: one_scan(lambda s, o: fewscan.predict(model, s, output=o)), 39)
    for name, target in (("nnU-Net", 20), ("MONAI", 2)):
        yield race("ACDC scan, file to mask file", ours, {name: seconds[name]}, target)
    command = "predict", work / "model", min(new.iterdir()), "-o", work / "cold", "--overwrite"
    yield limit("The same from a cold start", median_seconds(lambda: run_fewscan(*command)), 2, "s")


def augmenting(data, work):
    """Mirror, turn and scale an image and its mask; then gamma, shading, blur, contrast, noise."""
    set_track_meta(False)
    for batch, crop in ((8, (128, 128)), (2, (64, 64, 64))):
        yield _augmenting(batch, crop)


def _augmenting(batch, crop):
    axes, rng, keys = len(crop), np.random.default_rng(0), ("x", "y")
    images = torch.rand(batch, 1, *crop)
    masks, poses = (images > 0.5).float(), Augmentation(mirror=(2,), rotation=25, scale=1.25)

    def ours():
        lattices = torch.from_numpy(draw_lattices(rng, batch, crop, [1.0] * axes, poses))
        return vary_appearance(resample(torch.cat([images, masks], 1), lattices, crop)[:, :1], 0.6)

    pose = {"rotate_range": (0.44,) * (2 * axes - 3), "scale_range": (0.25,) * axes}
    by_monai = transforms.Compose(
        [
            transforms.RandFlipd(keys, 0.5, 0),
            transforms.RandAffined(
                keys, crop, 1, mode=("bilinear", "nearest"), cache_grid=True, **pose
            ),
            transforms.RandAdjustContrastd("x", 1, (0.7, 1.4)),
            transforms.RandBiasFieldd("x", degree=2, prob=1),
            transforms.RandGaussianSmoothd("x", *[(0.25, 0.7)] * 3, prob=1),
            transforms.RandScaleIntensityd("x", 0.2, 1),
            transforms.RandGaussianNoised("x", 1, std=0.03),
        ]
    )
    by_torchio = torchio.Compose(
        [
            torchio.RandomFlip(),
            torchio.RandomAffine(0.25, 25 if axes == 3 else (0, 0, 25), default_pad_value=0),
            torchio.RandomGamma(),
            torchio.RandomBiasField(order=2),
            torchio.RandomBlur(0.7),
            torchio.RandomNoise(std=0.03),
        ]
    )
    pairs = list(zip(images, masks, strict=True))
    subjects = [
        torchio.Subject(x=torchio.ScalarImage(tensor=x), y=torchio.LabelMap(tensor=y))
        for x, y in ([each.view(1, *crop[:2], -1) for each in pair] for pair in pairs)
    ]
    peers = {
        "MONAI": 1e3 * median_seconds(lambda: [by_monai({"x": x, "y": y}) for x, y in pairs], 15),
        "TorchIO": 1e3 * median_seconds(lambda: list(map(by_torchio, subjects)), 15),
    }
    name = f"Augmenting {batch} crops of {' x '.join(map(str, crop))}"
    return race(name, 1e3 * median_seconds(ours, 50), peers, 3, "ms")


def tiles(data, work):
    names = {"MONAI": "monai", "MONAI in bfloat16": "monai-bfloat16"}

    def costs(which):
        return tuple(map(float, timed(HERE / "tiles.py", which).output.split()))

    ours = costs("fewscan")
    for name, which in names.items():
        peer = costs(which)
        yield race("Tiled prediction, 240³, 14 classes", ours[0], {name: peer[0]}, 2)
        yield race("Its memory", ours[1], {name: peer[1]}, 2, "GB")


def distances(data, work):
    rng, shape, spacing = np.random.default_rng(0), (512, 512, 200), (0.8, 0.8, 1.5)
    truth, predicted, axes = (
        np.zeros(shape, np.uint8),
        np.zeros(shape, np.uint8),
        np.indices(shape, sparse=True),
    )
    for value in range(1, 11):
        middle, radii = rng.uniform(0.25, 0.75, 3) * shape, rng.uniform(0.04, 0.16, 3) * shape
        for mask, slip in ((truth, 0), (predicted, rng.normal(0, 2, 3))):
            reach = sum(
                ((a - m) / r) ** 2 for a, m, r in zip(axes, middle + slip, radii, strict=True)
            )
            mask[reach < 1] = value
    found = {}

    def ours():
        scores = agreements(predicted, truth, range(1, 11), spacing, tolerance=2)
        found["ours"] = [(each.hd95, each.asd) for each in scores.values()]

    def by_monai():
        found["peer"], options = [], {"include_background": True, "spacing": spacing}
        for value in range(1, 11):
            pair = [torch.from_numpy(mask == value)[None, None] for mask in (predicted, truth)]
            hd95 = metrics.compute_hausdorff_distance(*pair, percentile=95, **options)
            asd = metrics.compute_average_surface_distance(*pair, **options)
            found["peer"].append((hd95.item(), asd.item()))

    own, peer = median_seconds(ours, 3), median_seconds(by_monai, 1)
    assert np.allclose(found["ours"], found["peer"], atol=1e-4)
    yield race("HD95 and ASD, 512 x 512 x 200, 10 classes", own, {"MONAI": peer}, 5)


def dicom(data, work):
    """Copies of a real CT slice with its whole header, in fresh files for each reading."""
    dataset = pydicom.dcmread(min((data / "formats/dicom/seg-liver/ct").iterdir()))
    for series in range(3):
        (work / str(series)).mkdir()
        for number in range(300):
            dataset.SOPInstanceUID = pydicom.uid.generate_uid()
            dataset.ImagePositionPatient[2] = number
            dataset.save_as(work / str(series) / f"{number}.dcm")

    def by_simpleitk(folder):
        files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
        return sitk.GetArrayFromImage(sitk.ReadImage(files))

    def seconds(read):
        folders = iter(sorted(work.iterdir()))
        return median_seconds(lambda: read(next(folders)), 3)

    peers = {
        "SimpleITK": seconds(by_simpleitk),
        "MONAI": seconds(transforms.LoadImage("PydicomReader")),
    }
    yield race("A DICOM series of 300 slices", seconds(fewscan.read), peers, 1)


def steps(data, work):
    plain = {"plain PyTorch": timed(HERE / "mcnet_step.py").printed}
    labels = few_labels(data / "acdc", 3, "val", work)[0]
    native = choose_hardware("cpu", None).bfloat16
    for precision, target in [("bfloat16", 2)] * native + [("float32", 1.3)]:
        options = data / "acdc" / "images", labels, "mcnet+", precision
        ours = timed(HERE / "own_step.py", *options).printed
        yield race(f"A step of `mcnet+`, {precision}", ours, plain, target)
    share = timed(HERE / "own_step.py", data / "acdc" / "images", labels, "auto", "auto").printed
    yield limit("Loading and augmenting, of a default step", share, 15, "%")


def helping(data, work):
    yield limit("`fewscan --help`", median_seconds(lambda: run_fewscan("--help")), 0.3, "s")


_EVERY = (hearts, helping, augmenting, tiles, distances, dicom, steps)
ROWS = {each.__name__: each for each in _EVERY}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    arguments, met = parser.parse_args(), []
    warnings.simplefilter("ignore")
    print(f"{machine()}.\n\n| Work | fewscan | Peers | Gain | Target | Met |\n{'|---' * 6}|")
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as work:
            for row, is_met in ROWS[name](arguments.data, Path(work)):
                print(f"| {row} | {'yes' if is_met else '**no**'} |", flush=True)
                met.append(is_met)
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
