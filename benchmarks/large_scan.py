"""Time and memory of predicting a generated 512 x 512 x 1000 CT with 30 classes.

    python benchmarks/large_scan.py [--keep FOLDER]

The model trains briefly, on thinner phantoms. Exits with 1 above 4 GB.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

import nibabel
import numpy as np
from common import rows_of, run_fewscan

CLASSES, MOST_GIGABYTES = 30, 4


def write_phantom(slices, scan, mask=None):
    """A body of 30 columns through all slices, each of another density."""
    rng, (x, y) = np.random.default_rng(slices), np.indices((512, 512)) - 256
    ring, sector = np.hypot(x, y) // 80, (np.arctan2(x, y) + np.pi) // (2.0001 * np.pi / 10)
    labels = np.where(ring < 3, 1 + 10 * ring + sector, 0).astype(np.uint8)
    densities = np.r_[-1000, np.random.default_rng(0).permutation(np.linspace(-200, 400, CLASSES))]
    voxels = np.empty((512, 512, slices), np.int16, order="F")
    for index in range(slices):
        voxels[..., index] = densities[labels] + rng.normal(0, 4, labels.shape)
    for path, values in ((scan, voxels), (mask, np.broadcast_to(labels[..., None], voxels.shape))):
        if path:
            path.parent.mkdir(exist_ok=True)
            nibabel.Nifti1Image(values, np.diag([0.8, 0.8, 1, 1])).to_filename(path)


def measure(work):
    if not (work / "model").exists():
        write_phantom(8, work / "scans" / "a.nii", work / "masks" / "a.nii")
        write_phantom(1000, work / "large.nii")
        inputs = work / "scans", "--labels", work / "masks"
        run_fewscan("train", "segment", *inputs, "--set=steps=200", "-o", work / "model")
    shutil.copytree(work / "model", work / "plain", dirs_exist_ok=True)
    (work / "plain" / "model.onnx").unlink()
    for engine, model in (("ONNX Runtime", "model"), ("PyTorch", "plain")):
        options = "--device=cpu", "--overwrite", "-o", work / "results"
        cost = run_fewscan("predict", work / model, work / "large.nii", *options)
        found = sum(float(row["volume_ml"]) > 0 for row in rows_of(work / "results/volumes.csv"))
        print(f"{engine}: {cost.seconds:.0f} s, {cost.gigabytes:.1f} GB, {found} classes found")
        yield cost.gigabytes <= MOST_GIGABYTES


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--keep", type=Path, help="Where to keep the phantom and the model.")
with tempfile.TemporaryDirectory() as folder:
    sys.exit(not all(list(measure(parser.parse_args().keep or Path(folder)))))
