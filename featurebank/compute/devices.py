"""Which GPUs and how many threads may be used."""

import ctypes
import os
import re
import sys
import warnings
from contextlib import suppress
from contextvars import ContextVar
from functools import cache
from itertools import islice
from pathlib import Path

from joblib import cpu_count
from threadpoolctl import threadpool_info

from featurebank.errors import FeaturebankError, UsageError, first_line, log, suggestion

ROOM_BYTES = 256 << 20
_NO_MEMORY = re.compile(
    "out of memory|ALLOC(ATION)?_FAILED|unable to find an engine|NOT_INITIALIZED"
)
INSTALL = "pip install --force-reinstall torch torchvision --index-url https://download.pytorch.org/whl/cu126"

# For neural heads. A fit in a worker sets it, and one in the user's own code keeps "auto".
head_device: ContextVar[str] = ContextVar("head_device", default="auto")


def check_device(wanted: str) -> None:
    if not re.fullmatch(r"auto|cpu|mps|cuda(:\d+)?", wanted):
        hint = suggestion(wanted.replace("gpu", "cuda"), ("auto", "cpu", "cuda", "mps"))
        raise UsageError(
            f"Unknown device '{wanted}'.{hint} Choose from: auto, cpu, cuda, cuda:N, mps."
        )


def choose_devices(wanted: str, most: int | None = None) -> list[str]:
    """No card is touched beyond the first `most` that work."""
    check_device(wanted)
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return ["cpu"]

    import torch

    with warnings.catch_warnings(action="ignore"):  # `_why_no_cuda` tells the user
        cards = torch.cuda.device_count() * torch.cuda.is_available()
    present = [f"cuda:{n}" for n in range(cards)] + ["mps"] * torch.backends.mps.is_available()
    asked = (name for name in present if wanted in ("auto", name, name.partition(":")[0]))
    if chosen := list(islice(filter(_works, asked), most)):
        return chosen
    why = "" if present or wanted == "mps" else _why_no_cuda()
    if wanted != "auto":
        raise FeaturebankError(
            f"torch finds no usable {wanted} device here. {why}Or use --device cpu."
        )
    if why:
        _warn_once(f"This machine has a GPU driver, but the work runs on the CPU. {why.strip()}")
    return ["cpu"]


def _why_no_cuda() -> str:
    """Empty if there is simply no card, or the user has hidden them."""
    import torch

    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or sys.platform == "darwin":
        return ""
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:
        if "No CUDA GPUs" not in str(error):
            reason = first_line(error).rstrip(".")
            return f"torch says: {reason}. For a build that suits most drivers, run `{INSTALL}`. "
    return ""


@cache
def _warn_once(text: str) -> None:
    log.warning("%s", text)


def is_out_of_memory(error: Exception) -> bool:
    """Only torch's own allocator raises OutOfMemoryError; cuDNN, cuBLAS and MPS do not."""
    return type(error).__name__ == "OutOfMemoryError" or bool(_NO_MEMORY.search(str(error)))


def cores() -> int:
    """SLURM does not always confine a job to the cores that it was given."""
    given = os.environ.get("SLURM_CPUS_PER_TASK", "")
    return min(cpu_count(), max(1, int(given))) if given.isdigit() else cpu_count()


def _works(device: str) -> bool:
    """A card may be full of someone else's job for now, or too old for this build of torch."""
    try:
        return _has_room(device)
    except RuntimeError as error:
        _warn_once(f"Not using {device}: {first_line(error).partition('. ')[0]}")
        return False


@cache
def _has_room(device: str) -> bool:
    """Only a success is remembered. After that, it is our own work that fills the card."""
    import torch

    return bool(torch.ones(ROOM_BYTES, dtype=torch.uint8, device=device)[0].item())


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
