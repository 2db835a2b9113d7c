"""An export in 8-bit integers: calibrated on scans, and kept only if its masks agree."""

import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from fewscan.errors import FewscanError
from fewscan.inference.tiles import predict_maps
from fewscan.io.formats import read_scan
from fewscan.preprocessing.pipeline import prepare
from fewscan.progress import log
from fewscan.tasks.batch import scans_for
from fewscan.tasks.exported import OnnxEngine
from fewscan.tasks.segment.model import SegmentationModel

_MOST_SCANS = 8
_LEAST_AGREEMENT = 0.98
_LAYERS = ["Conv", "Relu", "Add", "MaxPool"]


def quantised(
    content: bytes, model: SegmentationModel, scans: Path, spacing: tuple[float, ...] | None
) -> bytes:
    """`content` is the export of `model` in float32."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_static

    origins, settings = list(scans_for(model, scans).values()), model.description.preprocessing
    chosen = origins[:: -(-len(origins) // _MOST_SCANS)]
    images = [prepare(read_scan(origin, spacing), settings, origin)[0] for origin in chosen]
    batches = (batch for image in images for batch in _batches(image, model))

    class Reader:
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({"images": batch} for batch in batches), None)

    with tempfile.TemporaryDirectory() as folder:
        logging.disable(logging.WARNING)  # it gives advice through the root logger
        try:
            quantize_static(
                onnx.load_from_string(content),
                path := Path(folder, "int8.onnx"),
                Reader(),
                op_types_to_quantize=_LAYERS,
                per_channel=True,
                activation_type=QuantType.QUInt8,
            )
        finally:
            logging.disable(logging.NOTSET)
        content = path.read_bytes()
    rounded = SegmentationModel(model.description, OnnxEngine(content, None), model.stride)
    if (agreement := _agreement(model, rounded, images)) < _LEAST_AGREEMENT:
        raise FewscanError(
            f"In int8 this model's masks agree with its own only at Dice {agreement:.3f}. "
            "Export it without --int8."
        )
    log.info("In int8 the masks agree with the model's own at Dice %.3f.", agreement)
    return content


def _batches(image: np.ndarray, model: SegmentationModel) -> Iterator[np.ndarray]:
    """Just what the network is given when it predicts."""
    seen = []

    def note(batch: np.ndarray) -> np.ndarray:
        seen.append(batch)
        return model.engine.run({"images": batch})["probabilities"]

    predict_maps(image, note, model.description.preprocessing, model.description.inference)
    yield from seen[:: -(-len(seen) // 4)]


def _agreement(
    first: SegmentationModel, second: SegmentationModel, images: list[np.ndarray]
) -> float:
    """The Dice of the class that agrees least; 0 if there is none to judge by."""
    shared, total = np.zeros((2, len(first.classes)))
    for image in images:
        one, other = (model.classes_of(image, image.shape[1:]).mask for model in (first, second))
        shared += np.bincount(one[one == other], minlength=len(shared))
        total += sum(np.bincount(mask.ravel(), minlength=len(total)) for mask in (one, other))
    return float(
        min((2 * s / t for s, t in zip(shared[1:], total[1:], strict=True) if t), default=0)
    )
