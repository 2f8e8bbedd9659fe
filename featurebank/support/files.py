"""Recognising files, and writing them so that a kill or a full disk leaves the old one whole."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import filelock
import platformdirs

from featurebank.errors import FeaturebankError

# What `explain` writes, and the search for samples therefore passes over.
EXPLAIN_TABLE, EVIDENCE_SUFFIX = "explain.csv", ".evidence.png"
EVIDENCE_ENDINGS = EVIDENCE_SUFFIX, ".evidence.geojson"


@contextmanager
def replacing(path: Path, scratch: Path | None = None) -> Iterator[Path]:
    """Yield a draft's path; when the block ends well, the draft becomes `path` in one step."""
    draft = (scratch or path.parent) / f".{path.name}.{os.getpid()}.draft"
    draft.parent.mkdir(parents=True, exist_ok=True)
    try:
        yield draft
        with draft.open("r+b") as file:
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def sole_writer(lock: Path, target: Path) -> Iterator[None]:
    """Refuse at once if another process writes `target`. The system frees a dead one's lock."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    try:
        held = filelock.FileLock(lock).acquire(timeout=0)
    except filelock.Timeout:
        raise FeaturebankError(
            f"Another featurebank is writing {target}. Wait for it, or choose another -o."
        ) from None
    with held:
        yield


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def stamp_of(path: Path) -> tuple[int, ...]:
    """Changes whenever the file does."""
    # Copying tools preserve size and modification time, but cannot set the other two.
    # On Windows the third is the time of creation.
    status = path.stat()
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def is_model(path: Path) -> bool:
    return b"model.json" in _start_of(path)  # the name of the zip file's first member


def refuse_bank(path: Path) -> None:
    """For where a model is wanted."""
    if _start_of(path).startswith(b"\x89HDF"):
        raise FeaturebankError(
            f"{path} is not a featurebank model, but an HDF5 file such as a bank. `sweep` makes a "
            "model.fbm from a bank."
        )


def _start_of(path: Path) -> bytes:
    if not path.is_file():
        return b""
    with path.open("rb") as file:
        return file.read(64)


def cache_folder() -> Path:
    return Path(os.environ.get("FEATUREBANK_CACHE") or platformdirs.user_cache_dir("featurebank"))
