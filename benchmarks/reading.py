"""How fast a DICOM series is read, beside SimpleITK; and how fast 1,000 scans are checked.

    python benchmarks/reading.py DATA

Exits with 1 on a miss.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
from common import run_fewscan

import fewscan

SLICES, SCANS, MOST_SECONDS = 300, 1000, 30


def write_series(model, folder):
    """Copies of a real CT slice, with its whole header."""
    dataset = pydicom.dcmread(model)
    folder.mkdir()
    for number in range(SLICES):
        dataset.SOPInstanceUID = pydicom.uid.generate_uid()
        dataset.ImagePositionPatient[2] = number
        dataset.save_as(folder / f"{number}.dcm")
    return folder


def by_simpleitk(folder):
    files = sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder))
    return sitk.GetArrayFromImage(sitk.ReadImage(files))


def seconds(read, folder):
    began = time.perf_counter()
    read(folder)
    return time.perf_counter() - began


data = Path(sys.argv[1])
with tempfile.TemporaryDirectory() as name:
    work, model = Path(name), min((data / "formats/dicom/seg-liver/ct").iterdir())
    # A fresh series each time, so that no reader has seen its headers.
    times = [
        [seconds(read, folder) for read in (fewscan.read, by_simpleitk)]
        for folder in (write_series(model, work / str(n)) for n in range(4))
    ]
    ours, peer = np.median(times[1:], axis=0)
    print(f"{SLICES} slices of 512 x 512: fewscan {ours:.2f} s, SimpleITK {peer:.2f} s")

    for kind in ("images", "labels"):
        files = sorted((data / "acdc" / kind).iterdir())
        (work / kind).mkdir()
        for number in range(SCANS if kind == "images" else SCANS // 10):
            shutil.copy(files[number % len(files)], work / kind / f"{number}.nii.gz")
    arguments = "segment", work / "images", "--labels", work / "labels", "-o", work / "checked"
    cost = run_fewscan("check", *arguments)
    print(f"check of {SCANS} ACDC volumes: {cost.seconds:.1f} s, {cost.gigabytes:.2f} GB")
sys.exit(ours > peer or cost.seconds > MOST_SECONDS)
