"""`fewscan export`: a model as one ONNX file."""

import json
import logging
import warnings
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch

from fewscan.errors import FewscanError, InputError
from fewscan.io.outputs import atomic
from fewscan.tasks.exported import METADATA, OnnxEngine
from fewscan.tasks.loading import load_trainable
from fewscan.tasks.model_folder import EXPORT, FORMAT
from fewscan.tasks.stored import Shape, StoredModel

_OPSET = 18
_TOLERANCE = 1e-3


def export(
    folder: Path,
    output: Path,
    *,
    overwrite: bool,
    int8: Path | None = None,
    spacing: tuple[float, ...] | None = None,
) -> None:
    """`int8` holds scans to calibrate on."""
    if output.suffix.lower() != ".onnx" or output.is_dir():
        raise InputError(f"{output}: give -o the name of a file that ends in .onnx.")
    if output.exists() and not overwrite:
        raise InputError(f"{output}: this file exists. Choose another name, or add --overwrite.")
    model = load_trainable(folder, "cpu", None, "float32")
    shapes, quantise = model.input_shapes(), getattr(model, "in_int8", None)
    if int8 and not quantise:
        raise InputError("--int8 is for models that segment. Leave it out.")
    try:
        content = _convert(model, shapes)
        _check(model, shapes, OnnxEngine(content, None))
    except MemoryError:
        raise
    except Exception as error:  # some of timm's layers have no counterpart
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0][:200]
        raise FewscanError(
            f"{folder}: ONNX cannot express this network ({cause}). Predict with the folder, or "
            "train with another --encoder."
        ) from error
    if int8 and quantise:
        content = quantise(content, int8, spacing)
    with atomic(output) as draft:
        draft.write_bytes(content)


def export_beside(folder: Path) -> None:
    """An export only speeds prediction up, so a network that has none is no failure."""
    with suppress(FewscanError):
        export(folder, folder / EXPORT, overwrite=True)


def _convert(model: StoredModel, shapes: dict[str, Shape]) -> bytes:
    graph = model.engine.graph.to(memory_format=torch.contiguous_format)
    examples = _examples(shapes, 0)
    free = {
        name: {number: axis[0] for number, axis in enumerate(shape) if isinstance(axis, tuple)}
        for name, shape in shapes.items()
    }
    for name in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            graph,
            kwargs={name: torch.from_numpy(array) for name, array in examples.items()},
            input_names=list(shapes),
            output_names=list(model.engine.run(examples)),
            dynamic_shapes=free,
            opset_version=_OPSET,
            verbose=False,
        )
    assert program is not None
    exported = program.model
    # The exporter notes on each node where its source lies, which is a path on this machine.
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    ClearMetadataAndDocStringPass()(exported)
    header = {"format": FORMAT, "task": model.task, "stride": model.stride, "digest": model.digest}
    described = header | model.description.model_dump(mode="json")
    exported.metadata_props[METADATA] = json.dumps(described)
    return bytes(program.model_proto.SerializeToString())


def _check(model: StoredModel, shapes: dict[str, Shape], exported: OnnxEngine) -> None:
    """At another size than the traced one, as tracing can fix a size without saying so."""
    examples = _examples(shapes, 1)
    found = exported.run(examples)
    for name, expected in model.engine.run(examples).items():
        if not np.abs(found[name] - expected).max() <= _TOLERANCE:
            raise ValueError(f"the export's {name} differ")


def _examples(shapes: dict[str, Shape], larger: int) -> dict[str, np.ndarray]:
    growth = {"batch": 1, "candidates": 1, "slices": 3, "rows": 17, "columns": 6}
    rng = np.random.default_rng(0)
    return {
        name: 0.1
        + rng.random(
            [n if isinstance(n, int) else n[1] + larger * growth[n[0]] for n in shape], np.float32
        )
        for name, shape in shapes.items()
    }
