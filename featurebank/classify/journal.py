"""Finished fits, kept on disk until the comparison ends, so that a killed one resumes."""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import numpy as np
from msgspec import DecodeError, msgpack

from featurebank.compute.executor import Failure

T = TypeVar("T")


@dataclass(frozen=True)
class Journal:
    """A file per key. Work that could not be written whole is simply done again."""

    folder: Path
    failed: dict[str, Failure] = field(default_factory=dict)  # not on disk: the cause may be mended

    def get(self, key: str, kind: type[T]) -> T | Failure | None:
        with suppress(OSError, DecodeError):
            return msgpack.decode((self.folder / key).read_bytes(), type=kind, dec_hook=_array_from)
        return self.failed.get(key)

    def put(self, key: str, outcome: T) -> T:
        if isinstance(outcome, Failure):
            self.failed[key] = outcome
        else:
            with suppress(OSError):
                (self.folder / key).write_bytes(msgpack.encode(outcome, enc_hook=_bytes_of))
        return outcome


def _bytes_of(array: np.ndarray) -> bytes:
    np.save(buffer := io.BytesIO(), array, allow_pickle=False)
    return buffer.getvalue()


def _array_from(kind: type, saved: bytes) -> np.ndarray:
    return np.load(io.BytesIO(saved), allow_pickle=False)
