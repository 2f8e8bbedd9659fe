"""Running a network: OpenVINO on the CPU, torch on CUDA and MPS."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import numpy as np
from joblib import cpu_count

from featurebank.compute.devices import choose_devices
from featurebank.errors import UsageError, log
from featurebank.options import RuntimeOptions
from featurebank.spec import Network

if TYPE_CHECKING:
    from featurebank.extract.encoders.weights import Weights

Pending = Callable[[], np.ndarray]


class Runtime(Protocol):
    description: str  # ends with the precision
    batch_size: int  # images worth collecting before a start
    widths: Sequence[int]  # of the read-out's blocks, known after the first start
    patch_shape: tuple[int, ...] = ()  # (side, side, channels), if it has patches; known likewise

    def start(self, images: np.ndarray, patches: bool = False) -> Pending:
        """Begin on a batch: for a network, uint8 (n, size, size, 3). Call the result for rows.

        With `patches`, each row ends in the image's patches, flattened.
        """


def open_runtime(
    network: Network, size: int, weights: "Weights", options: RuntimeOptions, alone: bool = False
) -> Runtime:
    devices = choose_devices(options.device)
    precision = options.precision or ("fp16" if devices[0].startswith("cuda") else "fp32")
    if devices == ["cpu"] and precision == "fp16":
        raise UsageError("--precision fp16 needs a GPU. On a CPU, use bf16 or fp32.")
    # Tracing a user's module could freeze a branch that depends on the image.
    if devices == ["cpu"] and isinstance(weights, Path):
        from featurebank.extract.runtimes import compiled

        if (model := compiled.converted(network, size, weights)) is not None:
            return compiled.CompiledRuntime(model, precision, options.jobs or cpu_count(), alone)
        log.warning("OpenVINO cannot convert %s, so it runs in torch.", network.backbone)

    from featurebank.extract.encoders.building import build_reader
    from featurebank.extract.runtimes.eager import TorchRuntime

    return TorchRuntime(build_reader(network, size, weights), devices, precision)
