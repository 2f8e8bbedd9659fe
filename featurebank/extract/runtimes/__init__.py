"""Running a network: OpenVINO on the CPU, torch on CUDA and MPS."""

import ctypes
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np
from joblib import cpu_count

from featurebank.errors import FeaturebankError, UsageError
from featurebank.options import RuntimeOptions
from featurebank.spec import Network

Pending = Callable[[], np.ndarray]

ROOM_BYTES = 256 << 20

log = logging.getLogger(__name__)


class Runtime(Protocol):
    description: str  # ends with the precision
    batch_size: int  # images worth collecting before a start
    widths: list[int]  # of the read-out's blocks, known after the first start

    def start(self, images: np.ndarray) -> Pending:
        """Begin on uint8 images (n, size, size, 3). Calling the result gives their features."""


def open_runtime(network: Network, size: int, weights: Path, options: RuntimeOptions) -> Runtime:
    devices = choose_devices(options.device)
    precision = options.precision or ("fp16" if devices[0].startswith("cuda") else "fp32")
    if devices == ["cpu"]:
        if precision == "fp16":
            raise UsageError("--precision fp16 needs a GPU. On a CPU, use bf16 or fp32.")
        from featurebank.extract.runtimes import compiled

        try:
            model = compiled.converted(network, size, weights)
            return compiled.CompiledRuntime(model, precision, options.jobs or cpu_count())
        except compiled.ConversionError:
            log.warning("OpenVINO cannot convert %s, so it runs in torch.", network.backbone)

    from featurebank.extract.network import build_reader
    from featurebank.extract.runtimes.eager import TorchRuntime

    return TorchRuntime(build_reader(network, size, weights), devices, precision)


def choose_devices(wanted: str) -> list[str]:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        raise UsageError(f"Unknown device '{wanted}'. Choose from: auto, cpu, cuda, cuda:N, mps.")
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return ["cpu"]

    import torch

    present = [f"cuda:{n}" for n in range(torch.cuda.device_count() * torch.cuda.is_available())]
    present += ["mps"] * torch.backends.mps.is_available()
    chosen = [d for d in present if wanted in ("auto", d, d.partition(":")[0]) and _works(d)]
    if not chosen and wanted != "auto":
        raise FeaturebankError(f"torch finds no usable {wanted} device here. Use --device cpu.")
    return chosen or ["cpu"]


@cache
def _works(device: str) -> bool:
    """A card may be full of someone else's job, or too old for this build of torch."""
    import torch

    try:
        return bool(torch.ones(ROOM_BYTES, dtype=torch.uint8, device=device)[0].item())
    except RuntimeError as error:
        log.warning("Not using %s: %s", device, str(error).splitlines()[0])
        return False


def _may_have_gpu() -> bool:
    """Importing torch takes seconds, which a machine with no GPU driver need not spend."""
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return sys.platform == "darwin" or Path("/dev/kfd").exists()  # AMD's ROCm
