"""Labels that come as a table for each split."""

import numpy as np
import pytest
from PIL import Image

import fewscan
from fewscan import InputError
from fewscan.cli.options import for_python
from fewscan.cohort.cases import read_cases
from fewscan.cohort.files import as_named
from fewscan.tasks.detect.labels import read_marks

REPEATED = ["train/E_1.png", "train/E_2.png", "train/E_3.png", "test/E_1.png", "test/E_2.png"]


def named(names):
    return {name: as_named(name) for name in names}


def write(folder, tables):
    folder.mkdir(exist_ok=True)
    for name, text in tables.items():
        (folder / name).write_text(text)
    return tuple(folder / name for name in tables)


@pytest.fixture
def tables(tmp_path):
    """As IDRiD has them, with the scans in `tmp_path`."""
    for seed, name in enumerate(REPEATED):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        pixels = np.random.default_rng(seed).integers(255, size=(16, 16), dtype=np.uint8)
        Image.fromarray(pixels).save(tmp_path / name)
    texts = {
        "a. Grading_Training Labels.csv": "Image name,Grade ,,\nE_1,0,,\nE_2,1,,\nE_3,1,,\n",
        "b. Grading_Testing Labels.csv": "Image name,grade\nE_1,1\nE_2,0\n",
    }
    return write(tmp_path / "tables", texts)


def test_each_table_means_the_scans_of_its_split(tables, tmp_path):
    for given in (tables, [tables[0].parent]):
        found = fewscan.check("grade", tmp_path, **for_python({"labels": given})).summary
        assert found["Test"] == "2 labelled and 0 unlabelled"
        assert found["Classes of grade"] == "0 (1), 1 (2)"
    alone = fewscan.check("grade", tmp_path, labels=tables[0]).summary
    assert alone["Test"] == "0 labelled and 2 unlabelled"


def test_evaluate_takes_their_folder(tables, tmp_path):
    (predicted,) = write(tmp_path, {"p.csv": "image,grade\ntrain/E_1,1\ntest/E_1,1\ntest/E_2,0\n"})
    scores = fewscan.evaluate(predicted, labels=tables[0].parent)["scores"]
    assert [(s["value"], s["scans"]) for s in scores if s["metric"] == "accuracy"] == [(1, 2)]


def test_no_table_labels_another_split(tables, tmp_path):
    with pytest.raises(InputError, match="both name E_1"):
        fewscan.check("grade", tmp_path / "train", labels=tables)
    tables[1].write_text("image,grade\nE_1,1\nE_3,1\n")
    with pytest.raises(InputError, match=r"Testing Labels\.csv: no scan in .* matches 'E_3'"):
        fewscan.check("grade", tmp_path, labels=tables)


def test_only_among_several_does_a_name_give_a_split(tmp_path):
    texts = {"trainLabels.csv": "image\na\nb\n", "test.csv": "image\nc\n", "latest.csv": "id\nd\n"}
    given, scans = write(tmp_path, texts), named(["a.png", "val/b.png", "c.png", "d.png"])
    splits = [[c.split for c in read_cases(scans, None, labels=[s])] for s in (given, given[1])]
    assert splits == [["train", "val", "test", ""], ["", "val", "", ""]]


def test_points_of_several_tables(tmp_path):
    texts = {"train.csv": "image,x,y\nE_1,1,2\n", "test.csv": "image,x,y\nE_1,3,4\n"}
    marks = read_marks(write(tmp_path, texts), named(REPEATED), None).by_scan
    places = {name: points.places[0, :2].tolist() for name, points in marks.items()}
    assert places == {"train/E_1.png": [1, 2], "test/E_1.png": [3, 4]}
    write(tmp_path, {"val.csv": "image,coordX,coordY\nE_3,3,4\n"})
    with pytest.raises(InputError, match="some give mm and some pixels"):
        read_marks(tmp_path, named(REPEATED), None)
