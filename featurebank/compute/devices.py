"""Which GPUs and how many threads may be used."""

import ctypes
import re
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from threadpoolctl import threadpool_info

from featurebank.errors import FeaturebankError, UsageError, first_line, log, suggestion

ROOM_BYTES = 256 << 20


def choose_devices(wanted: str) -> list[str]:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        hint = suggestion(wanted.replace("gpu", "cuda"), ("auto", "cpu", "cuda", "mps"))
        raise UsageError(
            f"Unknown device '{wanted}'.{hint} Choose from: auto, cpu, cuda, cuda:N, mps."
        )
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
        log.warning("Not using %s: %s", device, first_line(error))
        return False


def _may_have_gpu() -> bool:
    """Importing torch takes seconds, which a machine with no GPU driver need not spend."""
    with suppress(OSError):
        return bool(ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1"))
    return sys.platform == "darwin" or Path("/dev/kfd").exists()  # AMD's ROCm


def allowed_threads() -> int:
    """The tightest OpenMP limit in force.

    Libraries have to be told: CatBoost and joblib do not use OpenMP, and a library that is
    imported after a limit was set may bring its own, unlimited copy.
    """
    pools = [pool for pool in threadpool_info() if pool["user_api"] == "openmp"]
    return min((pool["num_threads"] for pool in pools), default=1)
