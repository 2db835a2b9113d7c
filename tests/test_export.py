"""An export gives the answers of its model, from raw files, without PyTorch."""

import csv
import json
import re
import shutil
import subprocess
import sys
from functools import partial
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import nibabel
import numpy as np
import onnx
import pytest
import timm
import torch
from conftest import SMALL, classify_on, detect_on, train_on
from PIL import Image

import fewscan
from fewscan import InputError
from fewscan.networks.probe import _enlarged, _pooled
from fewscan.tasks.export import export_beside
from fewscan.tasks.exported import OnnxEngine
from fewscan.tasks.loading import load_soonest, load_trainable

STORED = Path(__file__).parent / "stored"
WITHOUT_TORCH = """
import sys
from importlib.machinery import PathFinder
absent = sys.argv.pop(1).split()
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name in absent else find(name, *rest)
from fewscan.cli import main
main()
"""
pytestmark = pytest.mark.filterwarnings("ignore:.*unlike the training scans")


def both(folder, tmp_path):
    """The model in float32, and its export."""
    file = fewscan.export(folder, output=tmp_path / "model.onnx")
    return load_trainable(folder, "cpu", None, "float32"), fewscan.load(file)


def without_torch(*arguments):
    """Of fewscan's requirements, only those that the manual lists for a deployment are there."""
    manual = (Path(__file__).parents[1] / "docs" / "deployment.md").read_text()
    listed = re.search(r"pip install (\w.*?)\ndeployed", manual, re.S)[1].split()
    left_out = {re.match(r"[\w-]+", each)[0] for each in requires("fewscan")} - set(listed)
    absent = [
        module for module, of in packages_distributions().items() if of[0].lower() in left_out
    ]
    assert "torch" in absent
    command = [sys.executable, "-c", WITHOUT_TORCH, " ".join(absent), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def rows(table):
    with table.open() as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("name", ["format-1-timm-2d", "format-1-plain-3d"])
def test_masks_agree_at_odd_sizes(name, tmp_path):
    original, exported = both(STORED / name, tmp_path)
    image = nibabel.load(STORED / name / "phantom.nii.gz")
    for cut in (np.s_[:], np.s_[3:-2, 1:-6, 1:], np.s_[9:16, 5:, :2]):
        image.slicer[cut].to_filename(path := tmp_path / "odd.nii.gz")
        assert np.mean(original.predict(path) == exported.predict(path)) >= 0.999
    assert exported.predict(image.get_filename()).any()
    prepared = np.random.default_rng(0).random((1, 5, 37, 21)).astype(np.float16)
    assert np.abs(original.maps(prepared) - exported.maps(prepared)).max() < 1e-3


def test_grades_agree_and_the_command_needs_no_pytorch(tmp_path):
    folder = STORED / "format-1-grade-blend"
    expected = both(folder, tmp_path)[0].predict(folder / "phantom.png")
    done = without_torch(
        "predict", tmp_path / "model.onnx", folder / "phantom.png", "-o", tmp_path / "r"
    )
    assert done.returncode == 0, done.stderr
    (row,) = rows(tmp_path / "r" / "predictions.csv")
    for key, value in expected.items():
        found = row[key] if isinstance(value, str) else pytest.approx(float(row[key]), abs=1e-3)
        assert value == found
    refused = without_torch("predict", folder, folder / "phantom.png", "-o", tmp_path / "s")
    assert (refused.returncode, "needs PyTorch" in refused.stderr) == (2, True)


def test_classes_agree_where_the_frame_grows_with_the_scan(spots, tmp_path, monkeypatch):
    # Tracing takes a second or two for each block, and they are all alike.
    monkeypatch.setattr("timm.create_model", partial(timm.create_model, depth=3))
    monkeypatch.setattr("fewscan.networks.build._PLAIN_WIDTHS", (4, 8))
    monkeypatch.setattr("fewscan.methods.probe.is_clear", lambda _: True)  # so the spots count too
    settings = {"pixel": 1.0, "size": (64, 64), "probe": "test_vit"}
    classify_on(spots, tmp_path / "m", weights="none", settings=settings)
    description = json.loads((tmp_path / "m" / "model.json").read_text())
    assert description["network"]["probe"]
    original, exported = both(tmp_path / "m", tmp_path)
    for size in ((64, 64), (71, 90), (150, 67)):
        Image.open(spots / "scans" / "phantom_050.png").resize(size).save(
            path := tmp_path / "a.png"
        )
        assert exported.predict(path) == pytest.approx(original.predict(path), abs=1e-3)
    with pytest.raises(InputError, match="saliency"):
        exported.saliency(path)


@pytest.mark.parametrize("shape", [(48, 48), (64, 33), (17, 100)])
def test_the_probes_matrices_are_pytorchs_own_resizing(shape):
    maps = torch.rand(2, 3, *shape, generator=torch.Generator().manual_seed(0))
    enlarged = _enlarged(maps)
    factor = max(enlarged.shape) / max(shape)
    expected = torch.nn.functional.interpolate(maps, scale_factor=factor, mode="bilinear")
    assert factor > 1
    assert torch.allclose(enlarged, expected, atol=1e-4)
    assert torch.allclose(_pooled(maps), torch.nn.functional.adaptive_avg_pool2d(maps, 3))


@pytest.mark.parametrize("two_stages", [False, True])
def test_detections_agree(two_stages, specks, tmp_path, monkeypatch):
    folder, scan = STORED / "format-1-detect", STORED / "format-1-detect" / "phantom.png"
    if two_stages:
        monkeypatch.setattr("fewscan.networks.build._PLAIN_WIDTHS", (4, 8))
        settings = {"judge_encoder": None, "judge_steps": 2, "judged_size": 32, "widths": (4, 8)}
        detect_on(specks, folder := tmp_path / "m", method="asn-fpr", settings=settings)
    original, exported = (model.predict(scan)[:5] for model in both(folder, tmp_path))
    assert original
    assert ("second_score" in exported[0]) == two_stages
    assert exported == [pytest.approx(row, rel=1e-3, abs=0.011) for row in original]


def test_a_folder_predicts_by_its_own_export_while_that_is_current(rings, tmp_path, monkeypatch):
    monkeypatch.setattr("fewscan.tasks.run.export_beside", export_beside)
    folder, options = tmp_path / "model", {"settings": SMALL | {"widths": (4, 8)}, "cases": None}
    train_on(rings, folder, steps=100, **options)
    content = (folder / "model.onnx").read_bytes()
    done = without_torch("predict", folder, rings / "scans", "-o", tmp_path / "r", "--device=cpu")
    assert done.returncode == 0, done.stderr
    assert json.loads((tmp_path / "r" / "prediction.json").read_text())["taught"]

    graph = onnx.load_from_string(content)
    onnx.checker.check_model(graph)
    described = json.loads({each.key: each.value for each in graph.metadata_props}["fewscan"])
    stored = json.loads((folder / "model.json").read_text())
    assert all(described[key] == stored[key] for key in ("classes", "preprocessing", "inference"))
    for private in (tmp_path, rings, Path(fewscan.__file__).parent, Path(torch.__file__).parent):
        assert str(private).encode() not in content

    with pytest.raises(InputError, match="--overwrite"):
        fewscan.export(folder)
    with pytest.raises(InputError, match="uncertainty"):
        fewscan.predict(folder / "model.onnx", rings, output=tmp_path / "u", uncertainty=True)
    train_on(rings, folder, steps=2, overwrite=True, **options)
    assert not (folder / "model.onnx").exists()
    for left in (content, content[:1000]):
        (folder / "model.onnx").write_bytes(left)
        assert not isinstance(load_soonest(folder, "cpu", None, rings / "scans").engine, OnnxEngine)
    with pytest.raises(InputError, match="damaged"):
        fewscan.load(shutil.copy(folder / "model.onnx", tmp_path))


def test_int8_is_smaller_and_agrees_or_is_refused(rings, ring_model, tmp_path, monkeypatch):
    traced = fewscan.export(ring_model, output=tmp_path / "float.onnx").read_bytes()
    monkeypatch.setattr("fewscan.tasks.export._convert", lambda *_: traced)  # once is enough
    file = fewscan.export(ring_model, output=tmp_path / "a.onnx", int8=rings / "scans")
    assert file.stat().st_size < 0.6 * (ring_model / "weights.safetensors").stat().st_size
    scan = rings / "scans" / "phantom_014.nii.gz"
    own, found = (fewscan.load(each).predict(scan) for each in (ring_model, file))
    assert np.mean(found[own > 0] == own[own > 0]) > 0.97
    monkeypatch.setattr("fewscan.tasks.segment.int8._LEAST_AGREEMENT", 1)
    with pytest.raises(fewscan.FewscanError, match="without --int8"):
        fewscan.export(ring_model, output=tmp_path / "b.onnx", int8=scan)
    assert not (tmp_path / "b.onnx").exists()


def one_step(operator, constant):
    """A graph that applies `operator` to its input, of one value, and to the `constant`."""
    images, result = (
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, [length])
        for name, length in (("images", 1), ("result", "any"))
    )
    node = onnx.helper.make_node(operator, ["images", "constant"], ["result"])
    constants = [onnx.numpy_helper.from_array(constant, "constant")]
    graph = onnx.helper.make_graph([node], "step", [images], [result], constants)
    versions = {"opset_imports": [onnx.helper.make_opsetid("", 18)], "ir_version": 10}
    return onnx.helper.make_model(graph, **versions)


def test_a_graph_cannot_take_its_weights_from_another_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    graph = one_step("Add", np.ones(400, np.float32))
    assert OnnxEngine(graph.SerializeToString(), 1).run({})["result"].all()
    onnx.save(graph, "a.onnx", save_as_external_data=True, location="other")
    with pytest.raises(Exception, match="other"):
        OnnxEngine(Path("a.onnx").read_bytes(), 1)


def test_an_export_that_runs_out_of_memory_says_so():
    engine = OnnxEngine(one_step("Expand", np.array([2**50])).SerializeToString(), 1)
    with pytest.raises(MemoryError):
        engine.run({})
