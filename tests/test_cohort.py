from pathlib import Path

import numpy as np
import openpyxl
import pytest

from fewscan import InputError
from fewscan.cohort.cases import Case, read_cases
from fewscan.cohort.files import find_images
from fewscan.cohort.fingerprint import scan_digest
from fewscan.cohort.names import NameIndex
from fewscan.cohort.splits import split_cases
from fewscan.io.cells import _separated
from fewscan.io.origin import Origin
from fewscan.io.scan import Grid, Scan

IMAGES = {name: Origin(Path(name)) for name in ("007.nii.gz", "Bé.nii.gz", "sub/c.nii.gz")}
EXPECTED = [("None", "train"), ("None", "train"), ("NA", "test")]

CLEAN = "image,patient,split\n007,None,train\nBé,None,train\nsub/c,NA,test\n"


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "cases.csv").write_bytes(text.encode(encoding))
    return [(case.patient, case.split) for case in read_cases(IMAGES, tmp_path / "cases.csv")]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace("\n", "\r\n"),
        CLEAN.replace(",", "\t"),
        "Heart study, 2026\n\n" + CLEAN.replace("\n", ",,\n") + ",,\n\n",
        CLEAN.replace("image,patient,split", " Case , Patient ID , SPLIT ").replace(
            "test", "Test "
        ),
        CLEAN.replace("007", "7").replace("sub/c", "scans\\sub\\C.nii.gz").replace("Bé", "bé.nii"),
        CLEAN.replace("Bé,None,train", "Bé,None,"),
        CLEAN.replace("split", "Which set?"),
        CLEAN + "elsewhere,X,train\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_tables_as_people_save_them(text, encoding, tmp_path):
    assert read(tmp_path, text, encoding) == EXPECTED


def test_valid_utf8_is_never_taken_for_another_encoding(tmp_path):
    (tmp_path / "a.csv").write_text("image,x,y\n弘谤够辆弘谤,,\nZoë,12.75,30\n", encoding="utf-8")
    assert [row[0] for row in next(_separated(tmp_path / "a.csv"))[1:]] == ["弘谤够辆弘谤", "Zoë"]


def test_a_spreadsheet_with_a_cover_sheet_numbers_for_names_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this study"])
    sheet = book.create_sheet()
    for line in CLEAN.splitlines():
        sheet.append([int(cell) if cell.isdigit() else cell for cell in line.split(",")])
    sheet.merge_cells("B2:B3")
    book.save(tmp_path / "cases.xlsx")
    assert [(c.patient, c.split) for c in read_cases(IMAGES, tmp_path / "cases.xlsx")] == EXPECTED


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("image,patient\n", "no row beneath"),
        (CLEAN.replace("image", "thing"), "no column is headed"),
        (CLEAN.replace("NA,test", "none,test"), "one patient is in several splits"),
        (CLEAN.replace("test", "holdout"), "line 4: the split 'holdout'"),
        (CLEAN.replace("sub/c", "sub/cc"), r"'sub/cc' \(line 4\), while sub/c.nii.gz"),
        (CLEAN + "007,Z,train\n", "line 5: an earlier row"),
        (CLEAN.replace("NA", "Smith, J"), "line 4: it has more cells"),
    ],
)
def test_a_doubtful_table_is_refused_by_cause(text, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)


def test_a_name_that_fits_two_scans_is_not_guessed():
    index = NameIndex(["left/a.png", "right/a.png", "1.2.840.5.mhd"])
    assert index.find("right/a", "here") == "right/a.png"
    assert index.find("other/a", "here") is None
    assert index.find("1.2.840.5", "here") == "1.2.840.5.mhd"
    with pytest.raises(InputError, match="could mean"):
        index.find("a", "here")


def test_hidden_files_and_the_masks_folder_are_not_scans(tmp_path):
    for name in ("a.png", "._a.png", "Thumbs.db", ".git/b.png", "masks/a.png", "deep/er/c.NII.GZ"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert list(find_images(tmp_path, skip=[tmp_path / "masks"])) == ["a.png", "deep/er/c.NII.GZ"]


@pytest.mark.parametrize("seed", range(30))
def test_no_patient_and_no_copy_is_on_two_sides(seed):
    rng = np.random.default_rng(seed)
    patients = rng.integers(rng.integers(2, 25), size=40)
    cases = [
        Case(f"s{n}", Path(), str(p), split="test" * int(p == 1)) for n, p in enumerate(patients)
    ]
    labelled = {case.name for case in cases if rng.random() < 0.4}
    digests = {case.name: str(rng.integers(300)) for case in cases}
    split = split_cases(cases, labelled, digests, seed)
    assert split == split_cases(cases, labelled, digests, seed)
    for key in (lambda case: case.patient, lambda case: digests[case.name]):
        parts = [set(map(key, part)) for part in (split.train, split.validation, split.test)]
        assert sum(map(len, parts)) == len(set().union(*parts))
    assert not set(split.test) & set(split.final_train)
    assert split.drawn == any(case.name in labelled for case in split.validation)


@pytest.mark.parametrize(("patients", "held_out"), [(4, 0), (5, 1), (20, 4)])
def test_validation_patients_are_drawn_from_five_up(patients, held_out):
    cases = [Case(str(n), Path()) for n in range(patients)]
    names = {case.name: case.name for case in cases}
    split = split_cases(cases, names, names, 0)
    assert (len(split.validation), len(split.final_train)) == (held_out, patients)


@pytest.mark.parametrize("seed", range(10))
def test_a_stratified_draw_shares_out_rare_classes_and_spares_the_last(seed):
    sizes = {"common": 80, "scarce": 10, "rare": 2, "single": 1}
    classes = {f"{name}{n}": [name] for name, size in sizes.items() for n in range(size)}
    cases = [Case(name, Path()) for name in classes]
    split = split_cases(cases, classes, {name: name for name in classes}, seed, classes)
    held = [classes[case.name][0] for case in split.validation]
    assert [held.count(name) for name in sizes] == [16, 2, 1, 0]


def test_the_users_own_validation_patients_are_never_trained_on():
    cases = [Case(str(n), Path(), split="val" if n < 2 else "train") for n in range(9)]
    names = {case.name: case.name for case in cases}
    split = split_cases(cases, names, names, 0)
    assert (split.validation, split.final_train) == (tuple(cases[:2]), tuple(cases[2:]))


def test_folders_called_train_and_test_are_splits():
    cases = read_cases(
        {name: Origin(Path(name)) for name in ("Train/a.png", "test/a.png", "b.png")}, None
    )
    assert [case.split for case in cases] == ["train", "test", ""]


def test_a_copy_in_another_axis_order_has_the_same_digest():
    voxels = np.random.default_rng(0).random((1, 4, 5, 6), np.float32)
    original = Scan(voxels, Grid((4, 5, 6), np.eye(4)))
    flipped = Scan(voxels[:, ::-1], Grid((4, 5, 6), np.diag([-1.0, 1, 1, 1])))
    assert (
        scan_digest(original) == scan_digest(flipped) != scan_digest(Scan(-voxels, original.grid))
    )
