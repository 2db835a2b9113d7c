"""Models saved by earlier releases open, and give the answers that they gave then."""

from pathlib import Path

import numpy as np
import pytest

import fewscan

STORED = sorted(path.parent for path in Path(__file__).parent.glob("stored/*/model.json"))


@pytest.mark.parametrize("folder", STORED, ids=lambda folder: folder.name)
def test_a_stored_model_gives_its_stored_mask(folder):
    expected = fewscan.read(folder / "mask.nii.gz").voxels[0]
    mask = fewscan.load(folder, device="cpu").predict(folder / "phantom.nii.gz")
    # CPUs differ in precision, which moves a few voxels of the outline.
    assert np.count_nonzero(mask != expected) < 0.03 * np.count_nonzero(expected)
