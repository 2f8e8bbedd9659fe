"""The CPU path: a network converted for OpenVINO, with a stream of images per core."""

import hashlib
import logging
import sys
import tempfile
import warnings
import weakref
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from featurebank.bank.parts import rounded
from featurebank.errors import FeaturebankError, log
from featurebank.extract.encoders.backbones import BACKBONES
from featurebank.extract.runtimes import Outputs, Pending, Runtime
from featurebank.spec import Network
from featurebank.support.files import cache_folder
from featurebank.support.versions import library_versions

# Importing OpenVINO sends an analytics event, unless this module cannot be imported.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
import openvino as ov  # noqa: E402

_BUILDERS = ("encoders/building", "encoders/checkpoints", "encoders/network", "runtimes/quantised")


def converted(network: Network, size: int, weights: Path) -> ov.Model | None:
    """The network in OpenVINO's form, if it has one. Once cached, it needs no torch."""
    network = network if network.precision == "int8" else replace(network, precision="full")
    files = (Path(__file__).parents[1] / f"{name}.py" for name in _BUILDERS)
    reader_code = [file.read_text("utf-8") for file in files]
    versions = list(map(version, ("openvino", "timm", "torch", "torchvision")))
    versions += [library_versions().get("transformers", "")] * bool(network.layout)
    together = BACKBONES[network.backbone].together if network.backbone in BACKBONES else 1
    shape = (together, size, size, 3)
    key = hashlib.sha256(repr((network, shape, versions, reader_code)).encode()).hexdigest()
    cached = cache_folder() / "compiled" / key[:24]
    with suppress(RuntimeError):
        return ov.Core().read_model(cached / "model.xml")

    if network.precision == "int8":
        from featurebank.extract.runtimes.quantised import quantised

        exact = converted(replace(network, precision="full"), size, weights)
        model = None if exact is None else quantised(exact)
    else:
        model = _convert(network, shape, weights)
    if model is None:
        return None
    # The cache only saves time: a full or read-only home folder is no reason to stop.
    with suppress(OSError, RuntimeError):
        cached.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cached.parent) as scratch:
            draft = Path(scratch) / "draft"
            draft.mkdir()
            ov.save_model(model, draft / "model.xml", compress_to_fp16=False)
            with suppress(OSError):  # another process was quicker
                draft.rename(cached)
        # As later runs will find it, since the two differ in the last digits.
        return ov.Core().read_model(cached / "model.xml")
    return model


def _convert(network: Network, shape: tuple[int, ...], weights: Path) -> ov.Model | None:
    log.info("Compiling %s for the CPU, once", network.backbone)
    import torch

    from featurebank.extract.encoders.building import build_reader

    reader = build_reader(network, shape[1], weights)
    example = torch.zeros(shape, dtype=torch.uint8)
    level = logging.root.level
    # Each of OpenVINO's front ends has its own exceptions.
    with suppress(Exception), warnings.catch_warnings(action="ignore"), torch.no_grad():
        traced = torch.jit.trace(reader, example, check_trace=False)
        return ov.convert_model(traced, example_input=example, input=[list(example.shape)])
    logging.root.setLevel(level)  # a conversion that fails leaves all warnings silenced
    return None


def has_bf16() -> bool:
    return "BF16" in ov.Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")


class CompiledRuntime(Runtime):
    def __init__(self, model: ov.Model, precision: str, threads: int, alone: bool = False) -> None:
        if precision == "bf16" and not has_bf16():
            raise FeaturebankError("This CPU has no bf16 instructions. Use --precision fp32.")
        settings = {
            "PERFORMANCE_HINT": "LATENCY" if alone else "THROUGHPUT",
            "NUM_STREAMS": 1 if alone else threads,
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_CPU_PINNING": False,  # two jobs on one server would pin to the same cores
            # Left alone, OpenVINO picks bf16 wherever the CPU has it.
            "INFERENCE_PRECISION_HINT": "bf16" if precision == "bf16" else "f32",
        }
        compiled = ov.Core().compile_model(model, "CPU", settings)
        self.description = f"cpu, OpenVINO {version('openvino')}, {precision}"
        self.batch_size = 16 * threads
        shapes = [tuple(output.shape)[1:] for output in compiled.outputs]
        self.patch_shape = shapes.pop() if len(shapes[-1]) > 1 else ()
        self.widths = [width for (width,) in shapes]
        self._shape = tuple(compiled.inputs[0].shape)
        self._queue = ov.AsyncInferQueue(compiled, 2 * threads)
        self._queue.set_callback(lambda request, store: store(request))
        # After an error or Ctrl-C, a callback must not arrive in a dying interpreter.
        weakref.finalize(self, self._queue.wait_all)

    def start(self, images: Sequence[np.ndarray], patches: bool = False) -> Pending:
        """Returns with the last images still running, so that no core waits between batches."""
        rows = np.empty((len(images), sum(self.widths)), np.float32)
        kept: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        together, count = self._shape[0], len(self.widths)
        unfinished = set(range(0, len(images), together))

        def store(first: int, request: ov.InferRequest) -> None:
            own = rows[first : first + together]
            blocks = [tensor.data[: len(own)] for tensor in request.output_tensors]
            np.concatenate(blocks[:count], 1, out=own)
            for number, grid in enumerate(blocks[-1] if patches else (), first):
                kept[number] = rounded(grid.reshape(-1, grid.shape[-1]))
            unfinished.remove(first)

        for first in sorted(unfinished):
            # Always the same shape, so that a row cannot depend on how many came with it.
            filled = np.zeros(self._shape, np.uint8)
            for place, image in zip(filled, images[first : first + together], strict=False):
                place[:] = np.atleast_3d(image)
            self._queue.start_async(filled, partial(store, first))

        def finish() -> Outputs:
            if unfinished:
                self._queue.wait_all()
            return Outputs(rows, [kept[number] for number in sorted(kept)])

        return finish
