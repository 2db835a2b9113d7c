"""Seeded property tests of the way into a network's frame and back."""

from functools import partial
from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import torch
from families import ball
from PIL import Image
from scipy.ndimage import uniform_filter
from scipy.special import softmax

from fewscan.augmentation.mixing import random_boxes
from fewscan.augmentation.spatial import draw_lattices, enlarge, resample, window_for
from fewscan.inference import blocks
from fewscan.inference.cleanup import keep_largest
from fewscan.inference.tiles import predict_maps, tile_starts
from fewscan.io.orientation import world_orientation
from fewscan.io.scan import Grid, Scan
from fewscan.planning.segmentation_settings import Inference, Preprocessing
from fewscan.planning.settings import Augmentation
from fewscan.preprocessing.intensity import normalise
from fewscan.preprocessing.pipeline import prepare
from fewscan.preprocessing.resample import resize, resize_to_classes


def preprocessing(**changes):
    return Preprocessing(
        **{"layout": "3d", "channels": 1, "colour": False, "unit": "mm", "slice_axis": 0}
        | {"spacing": (1.3, 1.3, 1.3), "normalisation": "minmax"}
        | {"array_order": (2, 1, 0), "array_flipped": (False,) * 3}
        | changes
    )


@pytest.mark.parametrize("layout", ["2d", "3d"])
def test_all_48_ways_to_store_a_scan_reach_the_network_alike_and_come_back(layout):
    settings = preprocessing(layout=layout, spacing=(2.0 if layout == "3d" else None, 0.8, 0.8))
    mask = ball((31, 24, 9), (10, 14, 3), (7, 6, 3)).astype(np.uint8)
    source = nibabel.Nifti1Image(mask, np.diag([1.0, 1.1, 3, 1]))
    seen = []
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        stored = source.as_reoriented(np.transpose([order, signs]))
        values = np.asarray(stored.dataobj)
        scan = Scan(values[None].astype(np.float32), Grid(values.shape, stored.affine))
        image, frame = prepare(scan, settings, "scan")
        seen.append(image)
        inside = image[0].astype(np.float32)
        back = resize_to_classes([1 - inside, inside], frame.native_shape)
        assert np.mean(frame.orientation.undo(back) == values) > 0.999
        assert np.mean(frame.enter_classes(values) == (inside > 0.5)) > 0.99
        usual = world_orientation(scan.grid)
        assert world_orientation(Grid(values.shape, usual.affine())) == usual
    assert all(np.array_equal(image, seen[0]) for image in seen)


@pytest.mark.parametrize("size", [(17, 23), (90, 61)])
@pytest.mark.parametrize("cubic", [False, True])
def test_resizing_agrees_with_pillow(size, cubic):
    image = np.random.default_rng(0).random((40, 50), dtype=np.float32)
    kind = Image.Resampling.BICUBIC if cubic else Image.Resampling.BILINEAR
    expected = np.asarray(Image.fromarray(image).resize(size[::-1], kind))
    assert resize(image, size, cubic=cubic)[4:-4, 4:-4] == pytest.approx(
        expected[4:-4, 4:-4], abs=1e-5
    )


def test_a_tiny_bright_lesion_survives_normalisation():
    image = np.random.default_rng(0).random((1, 1, 100, 100), dtype=np.float32)
    image[0, 0, 50, 50] = 3
    values = normalise(image, preprocessing(normalisation="percentiles"))
    assert values[0, 0, 50, 50] > 1.4 > 1.01 > np.sort(values.ravel())[-2]


@pytest.mark.parametrize("seed", range(8))
def test_tiles_and_views_leave_every_voxel_where_it_is(seed):
    rng = np.random.default_rng(seed)
    layout = ("2d", "2.5d", "3d")[seed % 3]
    axes = 3 if layout == "3d" else 2
    image = rng.random((1, *rng.integers(3, 30, 3))).astype(np.float16)
    tile = rng.integers(4, 20, axes)
    settings = Inference(
        tile=tuple(tile.tolist()),
        stride=tuple(rng.integers(3, tile + 1).tolist()),
        views=((), (1, 2), (2,)),
        taper=seed < 4,
        pad=seed % 2,
    )
    maps = predict_maps(image, lambda batch: batch, preprocessing(layout=layout), settings)
    assert maps[len(maps) // 2] == pytest.approx(image[0].astype(float), abs=1e-5)
    if layout == "2.5d":
        assert maps[0, 1:] == pytest.approx(image[0, :-1].astype(float), abs=1e-5)


@pytest.mark.parametrize("layout", ["2d", "3d"])
def test_later_views_see_only_what_lies_around_the_first_ones_finds(layout):
    image, shapes = np.zeros((1, 40, 61, 90), np.float16), []
    image[0, 3:5, 50:60, 7:40] = 1
    settings = preprocessing(layout=layout)
    sizes = (128,) * settings.dimensions
    views = Inference(tile=sizes, stride=sizes, views=((), (1, 2)), focus=4)

    def network(batch):
        """The second view is half as sure."""
        shapes.append(batch.shape)
        return np.concatenate([1 - batch / len(shapes), batch / len(shapes)], axis=1)

    assert np.array_equal(predict_maps(image, network, settings, views)[1], 0.75 * image[0])
    assert shapes[1] == ((2, 1, 24, 44) if layout == "2d" else (1, 1, 24, 24, 44))
    predict_maps(0 * image, network, settings, views)
    assert len(shapes) == 3


def test_the_papers_window_count():
    axes = zip((180, 140, 88), (112, 112, 80), (18, 18, 4), strict=True)
    assert [len(tile_starts(*axis)) for axis in axes] == [5, 3, 3]
    assert tile_starts(180, 112, 18)[-1] == 68


@pytest.mark.parametrize("crop", [(16, 24), (8, 16, 12)])
@pytest.mark.parametrize("more", [{}, {"exact_share": 1, "rotation": 30, "scale": 2, "warp": 0.1}])
def test_augmentation_without_settings_or_with_a_mirror_moves_whole_voxels(crop, more):
    spacing, rng = [1.0] * len(crop), np.random.default_rng(0)
    assert window_for(crop, spacing, Augmentation()) == list(crop)
    windows = torch.rand(20, 1, *(side + 4 for side in crop))
    lattices = draw_lattices(rng, 20, crop, spacing, Augmentation(mirror=(2,), **more))
    crops = resample(windows, torch.from_numpy(lattices), crop)
    middles = windows[(..., *[slice(2, -2)] * len(crop))]
    same = [torch.allclose(a, b, atol=1e-4) for a, b in zip(crops, middles, strict=True)]
    mirrored = [
        torch.allclose(a, b.flip(-1), atol=1e-4) for a, b in zip(crops, middles, strict=True)
    ]
    assert 0 < sum(same) < 20
    assert np.logical_xor(same, mirrored).all()


def test_rotation_is_rigid_in_millimetres():
    crop, spacing = (12, 32, 32), (3.0, 1.0, 1.0)
    settings = Augmentation(rotation=90)
    window = window_for(crop, spacing, settings)
    sphere = ball(window, (np.array(window) - 1) / 2, 13 / np.array(spacing))
    lattices = draw_lattices(np.random.default_rng(0), 6, crop, spacing, settings)
    spheres = torch.from_numpy(sphere).float().expand(6, 1, *window)
    expected = ball(crop, (np.array(crop) - 1) / 2, 13 / np.array(spacing))
    turned = resample(spheres, torch.from_numpy(lattices), crop).numpy() > 0.5
    assert np.mean(turned == expected) > 0.96


def test_boxes_cover_the_share_asked_for():
    torch.manual_seed(0)
    shares = random_boxes(torch.empty(50, 1, 90, 90), 4 / 9, 4 / 9).float().mean(dim=(1, 2, 3))
    assert shares.tolist() == pytest.approx([4 / 9] * 50, abs=0.02)


def test_only_the_chosen_classes_lose_their_smaller_parts():
    classes = np.array([[[1, 1, 0, 1, 0, 2, 0, 2, 2]]], dtype=np.uint8)
    assert keep_largest(classes, [1]).ravel().tolist() == [1, 1, 0, 0, 0, 2, 0, 2, 2]


def test_a_larger_look_alike_loses_to_the_part_that_touches_the_other_classes():
    classes = np.array([[[1, 1, 1, 2, 0, 2, 2]]], dtype=np.uint8)
    assert keep_largest(classes, [1, 2], joined=True).ravel().tolist() == [1, 1, 1, 2, 0, 0, 0]


@pytest.mark.parametrize("layout", ["2d", "2.5d", "3d"])
@pytest.mark.parametrize("seed", range(4))
def test_blocks_give_the_mask_of_the_whole_scan(layout, seed, monkeypatch):
    rng, settings = np.random.default_rng(seed), preprocessing(layout=layout)
    image = resize(rng.normal(size=(5, 6, 7)), rng.integers(15, 40, 3), cubic=True)[None]
    axes, shape = settings.dimensions, tuple(rng.integers(9, 60, 3))
    tiles = Inference(tile=(64,) * axes, stride=(60,) * axes)

    def network(batch):
        """It sees two voxels around each."""
        near = uniform_filter(batch.mean(axis=1), (1, *[5] * axes))
        return softmax(np.stack([0 * near, 9 * near - 3, -9 * near - 3], axis=1), axis=1)

    def segmented():
        maps_of = partial(predict_maps, image, network, settings, tiles)
        return blocks.segment_in_blocks(maps_of, image.shape[1:], shape, 3, axes)

    whole = segmented()
    expected = resize_to_classes(predict_maps(image, network, settings, tiles), shape)
    assert np.array_equal(whole.mask, expected)
    assert set(np.unique(expected)) == {0, 1, 2}
    monkeypatch.setattr(blocks, "_MOST_PROBABILITIES", {axes: image.size // 25})
    assert np.mean(segmented().mask == expected) > 0.9999
    assert segmented().confidence == pytest.approx(whole.confidence, abs=0.02)


def test_a_scan_prepared_in_pieces_is_the_same(monkeypatch):
    voxels = np.random.default_rng(0).random((1, 20, 31, 17), np.float32)
    scan, settings = Scan(voxels, Grid((20, 31, 17), np.diag([0.7, 1, 2, 1]))), preprocessing()
    whole = prepare(scan, settings, "")[0]
    monkeypatch.setattr("fewscan.preprocessing.pipeline._VOXELS_AT_ONCE", 100)
    assert np.array_equal(prepare(scan, settings, "")[0], whole)


def test_a_lattice_is_enlarged_as_pytorch_would():
    lattice = torch.rand(2, 3, 5, 5, 5)
    expected = torch.nn.functional.interpolate(
        lattice, (7, 12, 9), mode="trilinear", align_corners=True
    )
    assert torch.allclose(enlarge(lattice, (7, 12, 9)), expected, atol=1e-5)
