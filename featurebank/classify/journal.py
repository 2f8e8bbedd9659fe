"""Finished fits, kept on disk until the comparison ends, so that a killed one resumes."""

import io
import sqlite3
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import msgspec
import numpy as np

from featurebank.errors import FeaturebankError

T = TypeVar("T")


class Journal:
    def __init__(self, path: Path) -> None:
        try:
            try:
                self._database = _connect(path)
            except sqlite3.DatabaseError as error:
                if isinstance(error, sqlite3.OperationalError):  # the disk's fault: keep the work
                    raise
                path.unlink(missing_ok=True)  # damaged: the work is simply done again
                self._database = _connect(path)
        except sqlite3.Error as error:
            raise FeaturebankError(
                f"Cannot keep finished fits in {path} ({error}). Make room on that disk and see "
                "that the file can be written, or choose another -o."
            ) from error

    def get(self, key: str, kind: type[T]) -> T | None:
        row = None
        with suppress(sqlite3.DatabaseError):  # after a write that failed halfway
            row = self._database.execute("SELECT value FROM done WHERE key = ?", (key,)).fetchone()
        return row and msgspec.msgpack.decode(row[0], type=kind, dec_hook=_array_from)

    def put(self, key: str, value: object) -> None:
        encoded = msgspec.msgpack.encode(value, enc_hook=_bytes_of)
        # A value too large for SQLite, or for the disk, only goes unsaved.
        with suppress(sqlite3.DatabaseError, OverflowError):
            self._database.execute("INSERT OR REPLACE INTO done VALUES (?, ?)", (key, encoded))

    def close(self) -> None:
        self._database.close()


def _connect(path: Path) -> sqlite3.Connection:
    # The result folder's own lock keeps other writers out, and NFS may offer SQLite none.
    # Not Path.as_uri(): SQLite refuses the address that it gives a Windows network drive.
    address = f"file:{quote(str(path.resolve()), safe='')}?nolock=1"
    with ExitStack() as on_failure:  # Windows cannot delete a file that is still open
        database = sqlite3.connect(address, uri=True, isolation_level=None)
        on_failure.callback(database.close)
        database.execute("PRAGMA synchronous = OFF")
        database.execute("CREATE TABLE IF NOT EXISTS done (key TEXT PRIMARY KEY, value BLOB)")
        if database.execute("PRAGMA quick_check").fetchone() != ("ok",):
            raise sqlite3.DatabaseError
        on_failure.pop_all()
    return database


def _bytes_of(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _array_from(kind: type, saved: bytes) -> np.ndarray:
    return np.load(io.BytesIO(saved), allow_pickle=False)
