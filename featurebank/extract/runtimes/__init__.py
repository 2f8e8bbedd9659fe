"""Running a network: OpenVINO on the CPU, torch on CUDA and MPS."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from featurebank.compute.devices import choose_devices, cores
from featurebank.errors import FeaturebankError, UsageError, log
from featurebank.options import RuntimeOptions
from featurebank.spec import Network

if TYPE_CHECKING:
    from featurebank.extract.encoders.weights import Weights


class Outputs(NamedTuple):
    rows: np.ndarray
    patches: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # each image's codes and scale


Pending = Callable[[], Outputs]


class Runtime(Protocol):
    description: str  # ends with the precision
    batch_size: int  # images worth collecting before a start
    widths: Sequence[int]  # of the read-out's blocks, known after the first start
    patch_shape: tuple[int, ...] = ()  # (side, side, channels), if it has patches; known likewise
    resizes: bool = False  # it takes images of any size

    def start(self, images: Sequence[np.ndarray], patches: bool = False) -> Pending:
        """Begin on a batch: for a network, uint8 grey or RGB squares. Call the result to wait."""


def open_runtime(
    network: Network, size: int, weights: "Weights", options: RuntimeOptions, alone: bool = False
) -> Runtime:
    devices = choose_devices("cpu" if network.precision == "int8" else options.device)
    precision: str = network.precision
    if precision == "full":
        is_half = devices[0].startswith("cuda") and options.precision == "auto"
        precision = "fp16" if is_half or options.precision == "fp16" else "fp32"
    if devices == ["cpu"] and precision == "fp16":
        raise UsageError("--precision fp16 needs a GPU. On a CPU, use auto or fp32.")
    runtime = (
        _compiled(network, size, weights, precision, options, alone) if devices == ["cpu"] else None
    )
    if runtime is None:
        from featurebank.extract.encoders.building import build_reader
        from featurebank.extract.runtimes.eager import TorchRuntime

        reader = build_reader(network, size, weights)
        runtime = TorchRuntime(reader, devices, precision, size, options.jobs)
    log.info("%s runs on %s.", network.backbone, runtime.description)
    return runtime


def _compiled(
    network: Network,
    size: int,
    weights: "Weights",
    precision: str,
    options: RuntimeOptions,
    alone: bool,
) -> Runtime | None:
    if not isinstance(weights, Path):  # tracing could freeze a branch that depends on the image
        return None
    from featurebank.extract.runtimes import compiled

    if (model := compiled.converted(network, size, weights)) is not None:
        return compiled.CompiledRuntime(model, precision, options.jobs or cores(), alone)
    if precision == "int8":
        raise FeaturebankError(
            f"This machine cannot run {network.backbone} in int8. Use --precision fp32."
        )
    log.warning("OpenVINO cannot convert %s, so it runs in torch.", network.backbone)
    return None
