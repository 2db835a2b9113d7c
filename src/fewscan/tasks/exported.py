"""Running an exported model on ONNX Runtime, without PyTorch."""

import json
import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from fewscan.errors import InputError
from fewscan.io.outputs import check_format
from fewscan.parallel import granted_cores
from fewscan.tasks import task_module
from fewscan.tasks.model import Arrays
from fewscan.tasks.model_folder import FORMAT, parse_description

METADATA = "fewscan"
"""The key under which an export holds its model.json, with `stride` and `digest` added."""
_FOLDER_OF_WEIGHTS = "session.model_external_initializers_file_folder_path"

# ONNX Runtime would otherwise report its use to its maker, from the moment that it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"


class OnnxEngine:
    def __init__(self, content: bytes, threads: int | None) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads or granted_cores()
        options.log_severity_level = 4  # its errors are raised too
        options.enable_mem_pattern = False  # it would keep a plan for each size of scan
        # Idle threads would otherwise hold the cores that read and write.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # A graph could otherwise name any file below the working folder as its weights.
        options.add_session_config_entry(_FOLDER_OF_WEIGHTS, os.devnull)
        self.session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
        self._names = [each.name for each in self.session.get_outputs()]
        self._blanks = {
            each.name: np.zeros([n if isinstance(n, int) else 1 for n in each.shape], np.float32)
            for each in self.session.get_inputs()
            if each.name in ("images", "patches")
        }

    def run(self, inputs: Arrays, *, uncertainty: bool = False) -> Arrays:
        """A two-stage detector is one graph, so the stage that is not wanted gets a blank."""
        if uncertainty:
            raise InputError("An exported model gives no uncertainty. Use the model's folder.")
        try:
            outputs = self.session.run(self._names, self._blanks | dict(inputs))
        except Exception as error:  # it has no type of its own for this
            if re.search("Failed to allocate memory|bad.alloc", str(error)):
                raise MemoryError from error
            raise
        return dict(zip(self._names, outputs, strict=True))


def load_export(path: Path, threads: int | None) -> Any:
    try:
        engine = OnnxEngine(path.read_bytes(), threads)
        content = json.loads(engine.session.get_modelmeta().custom_metadata_map[METADATA])
        version, task, stride, digest = map(content.pop, ("format", "task", "stride", "digest"))
    except (ImportError, MemoryError):
        raise
    except Exception as error:  # ONNX Runtime has a type of its own for each fault
        cause = (
            "is not one that fewscan exported, or is damaged" if path.exists() else "is not there"
        )
        raise InputError(f"{path}: this model {cause}. Make it with fewscan export.") from error
    check_format(version, FORMAT, path, "model")
    module = task_module(task, "model")
    model = module.MODEL(parse_description(module.Description, path, content), engine, stride)
    model.digest = digest
    return model
