"""Opening a bank's file, with a clear error for each way in which that fails."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import h5py

from featurebank.errors import FeaturebankError
from featurebank.support.files import is_model

# What h5py raises for a damaged file; the last, from within a walk through its groups.
_DAMAGE = (OSError, KeyError, OverflowError, ValueError, RuntimeError, TypeError, SystemError)


@dataclass
class BankFile:
    """Each read opens it anew, and must find the file that the first one found."""

    path: Path
    identity: tuple[int, ...] | None = None

    @contextmanager
    def open(self) -> Iterator[h5py.File]:
        if not self.path.is_file():
            advice = "`extract` makes one."
            if self.path.with_name("results.json").is_file():
                advice = "Name the bank that these results came from, with the same label options."
            raise FeaturebankError(f"There is no bank at {self.path}. {advice}")
        if not h5py.is_hdf5(self.path):
            if is_model(self.path):
                advice = "`predict`, `evaluate` and `info` take a model."
                raise FeaturebankError(f"{self.path} is a model, not a bank. {advice}")
            raise FeaturebankError(f"{self.path} is not a bank: it is not an HDF5 file.")
        try:
            # Through a Python file, HDF5 takes none of the locks that NFS may lack. A bank is
            # never changed in place, so it needs none.
            with self.path.open("rb") as stream, h5py.File(stream, "r") as file:
                status = os.fstat(stream.fileno())
                identity = (status.st_ino, status.st_mtime_ns, status.st_size)
                if self.identity not in (None, identity):
                    raise FeaturebankError(f"{self.path} has just been rewritten. Open it again.")
                self.identity = identity
                yield file
        except PermissionError:
            raise
        except _DAMAGE as error:
            state = "truncated" if "truncated file" in str(error) else "corrupted"
            raise FeaturebankError(
                f"The bank {self.path} is {state} ({error}). Copy it again, or delete it and "
                "extract again."
            ) from error
