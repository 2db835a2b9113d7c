"""The paper's worked examples, and the geometry of points."""

import plistlib

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter

from fewscan import InputError
from fewscan.cohort.lesions import apparent_radii, otsu, tissue
from fewscan.inference.candidates import clusters, peaks, regions
from fewscan.io.orientation import Orientation
from fewscan.io.points import points_of_mask, read_osirix
from fewscan.io.scan import PICTURE_AFFINE, Grid
from fewscan.methods.asn import t_test_loss
from fewscan.metrics.detection import Froc, match
from fewscan.networks.asn import ASN
from fewscan.networks.build import build_judge
from fewscan.planning.detection_settings import Finder
from fewscan.preprocessing.pipeline import Frame
from fewscan.preprocessing.resample import resize
from fewscan.tasks.detect.labels import read_marks


@pytest.mark.parametrize(
    ("lesion", "expected"),
    [
        ([1, 1, 0, 0], 0.528),
        ([0, 0, 0, 0], 0.45 + 0.019 / 3),
        ([0, 1, 0, 0], 0.1 + 1.1 / 3 + 0.016 / 3),
    ],
)
def test_t_test_loss(lesion, expected):
    residuals = torch.tensor([0.5, 0.7, 0.1, 0.5])
    loss = t_test_loss(residuals, torch.tensor(lesion).bool(), 0.8, 1.0, 0.1)
    assert loss.item() == pytest.approx(expected, abs=1e-6)


def test_networks_have_the_published_sizes():
    settings = Finder(architecture="asn", widths=(16, 32, 64, 128), judge_encoder="resnet50")
    with torch.device("meta"):
        networks = ASN(1, settings.widths, reconstructs=True), build_judge(settings, 3)
    assert [sum(w.numel() for w in each.parameters()) for each in networks] == [728_433, 23_512_130]


def test_residual_regions_are_scored_by_their_sums():
    places, scores = regions(np.array([0, 0.3, 0.5, 0, 0.2]), 0.1, 9)
    assert (places[:, 0].tolist(), scores) == ([1.5, 4], pytest.approx([0.8, 0.2]))


def test_froc_worked_example():
    lesions, reach = np.array([[0.0, 0], [100, 0]]), np.full(2, 16)
    found, scores = (
        np.array([[3.0, 0], [50, 50], [100, 16], [0, 1]]),
        np.array([0.9, 0.8, 0.7, 0.6]),
    )
    claims = match(found, scores, lesions, reach)
    assert claims.tolist() == [0, -1, 1, -1]
    froc = Froc([scores, np.zeros(0)], [claims >= 0, np.zeros(0, bool)], [2, 1])
    assert froc.recall([0, 0.5, 1], np.ones(2)) == pytest.approx([1 / 3, 2 / 3, 2 / 3])
    assert froc.best_f1_threshold() == pytest.approx(0.65)


@pytest.mark.parametrize("seed", range(5))
def test_froc_equals_counting_at_every_threshold(seed):
    rng = np.random.default_rng(seed)
    scores = [rng.integers(8, size=rng.integers(12)) / 8 for _ in range(4)]
    hits, weights = [rng.random(len(own)) < 0.4 for own in scores], rng.integers(1, 4, size=4)
    lesions = [own.sum() + 1 for own in hits]

    def counted(rate):
        totals = [
            sum(
                w * np.bincount(h[s >= t], minlength=2)
                for s, h, w in zip(scores, hits, weights, strict=True)
            )
            for t in np.arange(9) / 8
        ]
        return max(true for false, true in totals if false <= rate * weights.sum()) / (
            weights @ lesions
        )

    rates = [0, 0.5, 1, 2, 20]
    assert Froc(scores, hits, lesions).recall(rates, weights) == pytest.approx(
        list(map(counted, rates))
    )


def test_a_peak_is_found_once_and_between_pixels():
    y, x = np.ogrid[:40, :40]
    heat = np.maximum(
        *(
            h * np.exp(-((y - a) ** 2 + (x - b) ** 2) / 8)
            for a, b, h in [(9.5, 10.5, 0.9), (30.3, 20, 0.5)]
        )
    )
    places, _ = peaks(heat[None], 0.02, 3, 9)
    assert places == pytest.approx(np.array([[0, 9.5, 10.5], [0, 30.3, 20]]), abs=0.05)
    assert peaks(np.zeros((1, 9, 9)), 0.02, 3, 9)[0].shape == (0, 3)


def test_clusters_are_chains_of_three():
    places = np.array([[0.0, 0], [50, 0], [8, 0], [16, 0], [55, 0]])
    assert clusters(places, 10, 3).tolist() == [1, 0, 1, 1, 0]


@pytest.mark.parametrize("seed", range(8))
def test_a_point_moves_into_the_frame_with_its_voxel(seed):
    rng = np.random.default_rng(seed)
    orientation = Orientation(tuple(rng.permutation(3)), tuple(rng.random(3) < 0.5))
    volume, place = np.zeros(rng.integers(30, 40, 3)), rng.integers(12, 18, (1, 3))
    volume[*place[0]] = 1
    native = orientation.arrange(volume.shape)
    frame = Frame(orientation, native, tuple(rng.integers(15, 60, 3)))
    moved = resize(orientation.apply(gaussian_filter(volume, 2)), frame.shape)
    centre = [(moved * axis).sum() / moved.sum() for axis in np.indices(frame.shape)]
    assert frame.enter_places(place)[0] == pytest.approx(centre, abs=0.05)
    assert frame.leave_places(frame.enter_places(place)) == pytest.approx(place)


def test_a_pictures_x_is_its_column():
    mask = np.zeros((20, 30, 1), bool)
    mask[2:5, 20:23] = mask[5, 23] = True
    points = points_of_mask(mask, Grid(mask.shape, PICTURE_AFFINE, "px"))
    assert points.places == pytest.approx(np.array([[21.2, 3.2, 0]]))
    assert points.radii == pytest.approx([np.sqrt(10 / np.pi)])


def test_tissue_keeps_its_dim_rim_and_its_dark_spots():
    y, x = np.ogrid[:400, :600]
    distance = np.hypot(y - 200, x - 300)
    image = np.where(distance < 190, 200 - 0.8 * distance, 3.0)
    image[195:205, 295:305] = 0
    inside = tissue(image[None, None])[0]
    assert inside[distance < 190].all()
    assert not inside[distance > 205].any()
    assert tissue(gaussian_filter(np.random.default_rng(0).normal(size=(1, 1, 99, 99)), 5)).all()
    assert 1 <= otsu(np.r_[np.zeros(50), np.ones(50), np.full(20, 9)]) < 9


@pytest.mark.parametrize(("radius", "sign"), [(2, 1), (6, -1), (20, 1)])
def test_a_lesions_size_is_seen_from_its_point(radius, sign):
    y, x = np.ogrid[:120, :120]
    image = sign * (np.hypot(y - 60, x - 50) <= radius) + np.random.default_rng(0).normal(
        0, 0.2, (120, 120)
    )
    assert apparent_radii(image[None, None], np.array([[0, 60, 50]]))[0] == pytest.approx(
        radius, rel=0.25
    )


def test_inbreast_counts_calcifications_and_missing_files(tmp_path, caplog):
    marked = {
        "Calcification": ["(10.5, 20.0)", "(99, 3)"],
        "Point 1": ["(2, 4)", "(6, 4)", "(6, 8)", "(2, 8)"],
        "Cluster": ["(1, 1)", "(9, 1)", "(9, 9)"],
        "Mass": ["(5, 5)"],
    }
    regions = [{"Name": name, "Point_px": points} for name, points in marked.items()]
    (tmp_path / "20586908.xml").write_bytes(plistlib.dumps({"Images": [{"ROIs": regions}]}))
    names = [f"{number}_6c613a14b80a8591_MG_R_CC_ANON.png" for number in (20586908, 20586934)]
    marks, grid = read_marks(tmp_path, names, None), Grid((30, 40, 1), PICTURE_AFFINE, "px")
    assert marks.on(names[0], grid, tmp_path).places.tolist() == [[10.5, 20, 0], [4, 6, 0]]
    assert "dropped 1 point" in caplog.text
    assert len(marks.on(names[1], grid, tmp_path)) == 0
    (tmp_path / "20586908.xml").write_text("<plist>")
    with pytest.raises(InputError, match="cannot be read as OsiriX"):
        read_osirix(tmp_path / "20586908.xml")


@pytest.mark.parametrize(
    ("table", "coordinates"),
    [
        ("image,x,y,z,radius\na,4,6,2,3", None),
        ("Image;X;Y;Slice;Diameter\nA;4,0;6;2;6\n;;;;\na;4;6;2;6", None),
        ("image,x,y,z,radius,diameter_mm\na,4,6,2,3,3\na,NA,NA,NA,NA,NA", None),
        ("seriesuid,coordX,coordY,coordZ,diameter_mm\na,-8,-23,35,3", None),
        ("image,x_mm,y_mm,z_mm,radius_mm\na,8,23,35,1.5", "ras"),
    ],
)
def test_points_read_alike_in_voxels_and_in_mm(table, coordinates, tmp_path):
    affine = np.array([[-0.5, 0, 0, 10], [0, 0.5, 0, 20], [0, 0, 2.5, 30], [0, 0, 0, 1]])
    (tmp_path / "points.csv").write_text(table)
    marks = read_marks(tmp_path / "points.csv", ["a.nii"], coordinates)
    points = marks.on("a.nii", Grid((20, 20, 5), affine, "mm", affine), tmp_path)
    assert (points.places.tolist(), points.radii.tolist()) == ([[4, 6, 2]], [3])


def test_mm_in_a_picture_run_along_its_columns_then_its_rows(tmp_path):
    (tmp_path / "points.csv").write_text("image,x_mm,y_mm,radius_px\na,4,1.5,3")
    grid = Grid((50, 50, 1), PICTURE_AFFINE, "px").with_spacing([0.1])
    points = read_marks(tmp_path / "points.csv", ["a.png"], "lps").on("a.png", grid, tmp_path)
    assert (points.places[0], points.radii[0]) == (pytest.approx([40, 15, 0]), 3)
