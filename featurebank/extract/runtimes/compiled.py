"""The CPU path: a network converted for OpenVINO, one image per core at a time."""

import hashlib
import logging
import sys
import tempfile
import warnings
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import numpy as np

from featurebank.extract.runtimes import Pending
from featurebank.files import cache_folder
from featurebank.spec import Network

# Importing OpenVINO sends an analytics event, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

log = logging.getLogger(__name__)


class ConversionError(Exception):
    pass


def converted(network: Network, size: int, weights: Path) -> ov.Model:
    """The network in OpenVINO's form. Once cached, it runs without importing torch."""
    reader_code = (Path(__file__).parents[1] / "network.py").read_text(encoding="utf-8")
    versions = [version(name) for name in ("openvino", "timm", "torch", "torchvision")]
    key = hashlib.sha256(repr((network, size, versions, reader_code)).encode()).hexdigest()
    cached = cache_folder() / "compiled" / key[:24]
    with suppress(RuntimeError):
        return ov.Core().read_model(cached / "model.xml")

    model = _convert(network, size, weights)
    # The cache only saves time: a full or read-only home folder is no reason to stop.
    with suppress(OSError, RuntimeError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            draft = Path(scratch) / "draft"
            draft.mkdir()
            ov.save_model(model, draft / "model.xml", compress_to_fp16=False)
            draft.rename(cached)
    return model


def _convert(network: Network, size: int, weights: Path) -> ov.Model:
    log.info("Compiling %s for the CPU, once", network.backbone)
    import torch

    from featurebank.extract.network import build_reader

    reader = build_reader(network, size, weights)
    example = torch.zeros(1, size, size, 3, dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        try:
            traced = torch.jit.trace(reader, example, check_trace=False)
            return ov.convert_model(traced, example_input=example, input=[list(example.shape)])
        except Exception as error:  # each front end has its own exceptions
            raise ConversionError from error


class CompiledRuntime:
    def __init__(self, model: ov.Model, precision: str, threads: int) -> None:
        core = ov.Core()
        if precision == "bf16" and "BF16" not in core.get_property(
            "CPU", "OPTIMIZATION_CAPABILITIES"
        ):
            log.warning("This CPU has no bf16 instructions, so it runs in fp32.")
            precision = "fp32"
        settings = {
            "PERFORMANCE_HINT": "THROUGHPUT",
            "NUM_STREAMS": threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # two jobs on one server would pin to the same cores
            # Left alone, OpenVINO picks bf16 wherever the CPU has it.
            "INFERENCE_PRECISION_HINT": "f32" if precision == "fp32" else precision,
        }
        compiled = core.compile_model(model, "CPU", settings)
        self.description = f"cpu, OpenVINO {version('openvino')}, {precision}"
        self.batch_size = 16 * threads
        self.widths = [output.shape[1] for output in compiled.outputs]
        self._queue = ov.AsyncInferQueue(compiled, 2 * threads)
        self._queue.set_callback(_store)

    def start(self, images: np.ndarray) -> Pending:
        # Single images are as quick as batches here, and a row cannot depend on its neighbours.
        features = np.empty((len(images), sum(self.widths)), np.float32)
        for image, row in zip(images, features, strict=True):
            self._queue.start_async(image[None], row)
        self._queue.wait_all()
        return lambda: features


def _store(request: ov.InferRequest, row: np.ndarray) -> None:
    np.concatenate([tensor.data[0] for tensor in request.output_tensors], out=row)
