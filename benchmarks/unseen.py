"""The defaults on other kinds of data, and with unlabelled scans that mislead.

    python benchmarks/unseen.py DATA [--only retina ...] [--keep FOLDER] [any options of train]

Scores are of validation cases, or of further phantoms. The effort is quick, unless one is given.
"""

import argparse
import json
import tempfile
from functools import partial
from pathlib import Path

import hard_phantoms
import nibabel
import numpy as np
from common import interval_text, rows_of, run_fewscan
from PIL import Image
from scipy import ndimage

from fewscan.io.outputs import write_csv


def save(path, array, spacing=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    if spacing:
        nibabel.Nifti1Image(array, np.diag([*spacing, 1])).to_filename(f"{path}.nii")
    else:
        Image.fromarray(array).save(f"{path}.png")


def segmenting(work, rows):
    write_csv(work / "cases.csv", ("image", "patient", "split"), rows)
    return "segment", work / "scans", "--labels", work / "masks", "--cases", work / "cases.csv"


def phantoms(make, labelled, spacing, data, work):
    rows = []
    for number in range(labelled + 32):
        (image, mask), name = make(np.random.default_rng(number)), f"p{number}"
        rows.append({"image": name, "split": "val" if number < 12 else "train"})
        save(work / "scans" / name, image, spacing)
        if number < 12 + labelled:
            save(work / "masks" / name, mask.astype(np.uint8), spacing)
    return segmenting(work, rows)


def findings(make, data, work):
    """200 scored images, 80 labelled and 220 unlabelled."""
    rows = []
    for number in range(500):
        save(work / "scans" / f"p{number}", make(np.random.default_rng(number), number % 2))
        finding = ("no", "yes")[number % 2] if number < 280 else ""
        split = "val" if number < 200 else "train"
        rows.append({"image": f"p{number}", "split": split, "finding": finding})
    write_csv(work / "labels.csv", list(rows[0]), rows)
    return "classify", work / "scans", "--labels", work / "labels.csv"


def hearts(change, data, work):
    """ACDC with 3 labelled patients."""
    rows = [row for row in rows_of(data / "acdc" / "cases.csv") if row["split"] != "test"]
    for number, row in enumerate(rows):
        name = row["image"] = row["case"]
        is_labelled = row["split"] == "val" or row["labelled_at"] in ("1", "3")
        files = [nibabel.load(data / "acdc" / k / f"{name}.nii.gz") for k in ("images", "labels")]
        pair = files[0].get_fdata(dtype=np.float32), np.asarray(files[1].dataobj, np.uint8)
        known = data, np.random.default_rng(number), is_labelled
        image, mask, spacing = change(*known, *pair, np.array(files[0].header.get_zooms()))
        save(work / "scans" / name, image, tuple(spacing))
        if is_labelled:
            save(work / "masks" / name, mask, tuple(spacing))
    return segmenting(work, rows)


def unchanged(data, rng, is_labelled, *scan):
    return scan


def turned(data, rng, is_labelled, image, mask, spacing):
    """Each scan gets another angle and pixel size, and is stored slices first."""
    angle, zoom = rng.uniform(0, 360), np.array([*[rng.uniform(0.7, 1.6)] * 2, 1])
    image, mask = (
        ndimage.rotate(ndimage.zoom(array, zoom, order=order), angle, reshape=False, order=order)
        for array, order in ((image, 1), (mask, 0))
    )
    return image.T, mask.T, (spacing / zoom)[::-1]


def misleading(data, rng, is_labelled, image, mask, spacing):
    """Unlabelled scans have other contrast, noise and resolution, and a tenth show knees."""
    if is_labelled:
        return image, mask, spacing
    if rng.random() < 0.1:
        knees = rng.choice(sorted((data / "knee-xray").rglob("*.jpg")), 8)
        return np.dstack([Image.open(each).convert("F") for each in knees]), None, spacing
    image = ndimage.zoom((image.clip(0) / np.percentile(image, 99)) ** 0.55, (0.6, 0.6, 1), order=1)
    return image + rng.normal(0, 0.06, image.shape).astype("f"), None, spacing / (0.6, 0.6, 1)


def diagnoses(data, work):
    """ACDC's five, from single frames, without its test split. A quarter of patients are scored."""
    rows = rows_of(data / "acdc" / "cases.csv")
    rows = [row for row in rows if row["split"] != "test"]
    (work / "scans").mkdir(exist_ok=True)
    for row in rows:
        link = work / "scans" / f"{row['case']}.nii.gz"
        link.symlink_to((data / "acdc" / "images" / link.name).resolve())
        row["split"] = "val" if int(row["patient"][-3:]) % 4 == 0 else "train"
    write_csv(work / "labels.csv", ("case", "patient", "split", "diagnosis"), rows)
    return "classify", work / "scans", "--labels", work / "labels.csv", "--target=diagnosis"


def microaneurysms(data, work):
    """As masks, of 8 images, with 8 unlabelled and 10 scored."""
    folder = data / "idrid-microaneurysms"
    rows = [row for row in rows_of(folder / "cases.csv") if row["split"] == "train"][:26]
    for number, row in enumerate(rows):
        row["split"], mask = "val" if number < 10 else "train", row["image"].replace("jpg", "png")
        links = {f"scans/{row['image']}": f"images/{row['image']}"}
        for link, file in (
            links | {f"masks/{mask}": f"masks/{mask}"} if number < 18 else links
        ).items():
            (work / link).parent.mkdir(exist_ok=True)
            (work / link).symlink_to((folder / file).resolve())
    return segmenting(work, rows)


SETS = {
    "ultrasound": partial(phantoms, hard_phantoms.ultrasound, 10, None),
    "retina": partial(phantoms, hard_phantoms.retina, 3, None),
    "radiograph": partial(phantoms, hard_phantoms.radiograph, 4, None),
    "ct-slice": partial(phantoms, hard_phantoms.ct_slice, 8, (0.9, 0.9, 5)),
    "brain": partial(phantoms, hard_phantoms.brain, 3, (1.5,) * 3),
    "dark-mass": partial(findings, hard_phantoms.dark_mass),
    "specks": partial(findings, hard_phantoms.specks),
    "coarse-grain": partial(findings, hard_phantoms.coarse_grain),
    "hearts": partial(hearts, unchanged),
    "turned-hearts": partial(hearts, turned),
    "misleading-hearts": partial(hearts, misleading),
    "diagnoses": diagnoses,
    "microaneurysms": microaneurysms,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--keep", type=Path)
    arguments, options = parser.parse_known_args()
    for name in arguments.only:
        with tempfile.TemporaryDirectory() as folder:
            (work := (arguments.keep or Path(folder)) / name).mkdir(parents=True)
            inputs = SETS[name](arguments.data, work)
            cost = run_fewscan("train", *inputs, "-o", work / "model", "--effort=quick", *options)
            scores = json.loads((work / "model" / "metrics.json").read_text())["scores"]
        mean, *classes = (each for each in scores if each["metric"] in ("dice", "auc"))
        each = ", ".join(f"{entry['value']:.2f}" for entry in classes)
        print(f"| {name} | {interval_text(mean)} | {each} | {cost.seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
