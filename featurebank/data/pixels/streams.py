"""The bytes of a volume's voxels, decoded a little at a time and without holding a file open."""

import bz2
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from featurebank.errors import UnreadableError

Encoding = Literal["raw", "deflate", "bzip2", "text", "hex"]

AT_THE_END = -1
BEST_DEFLATE = 1032  # no deflate stream expands more than this
_CHUNK = 2**18
_SURPLUS = 2**26  # how far past the voxels a checksum is looked for


@dataclass(frozen=True)
class Storage:
    """Where the voxels lie. Several files hold equal shares."""

    files: tuple[Path, ...]
    encoding: Encoding
    start: int = 0  # bytes before the encoded data of each file
    skip: int = 0  # decoded bytes before the voxels, or AT_THE_END


def cut_short(stated: int) -> UnreadableError:
    return UnreadableError(
        f"damaged or cut short (its header states {stated:,} bytes of pixels, "
        "which is more than it holds); copy or export it again"
    )


class Stream:
    """Going forwards costs only the bytes between, so ascending reads take linear time."""

    _position: int  # among the bytes of the voxels
    _held: memoryview  # what is decoded from there on
    _chunks: Iterator[bytes]  # and the rest

    def __init__(self, storage: Storage, dtype: np.dtype, count: int) -> None:
        self._storage, self._dtype, self._size = storage, dtype, count * dtype.itemsize
        self._share, rest = divmod(self._size, len(storage.files))
        if rest or storage.start < 0 or storage.skip < AT_THE_END:
            raise UnreadableError("damaged (its header does not fit its data); export it again")
        growth = {"deflate": BEST_DEFLATE, "bzip2": self._size, "text": dtype.itemsize}
        for path in storage.files:
            room = (path.stat().st_size - storage.start) * growth.get(storage.encoding, 1)
            if room < self._share + max(storage.skip, 0):
                raise cut_short(self._size)
        self._is_checked = storage.encoding == "raw"
        self._restart(0)

    def read(self, start: int, count: int) -> np.ndarray:
        """`count` values, from the one numbered `start`."""
        start *= self._dtype.itemsize
        if start < self._position or (start > self._position and self._storage.encoding == "raw"):
            self._restart(start)
        values = np.empty(count * self._dtype.itemsize, np.uint8)
        while (filled := self._position - start) < len(values):
            self._held = self._held or memoryview(next(self._chunks))
            piece = self._held[: -filled if filled < 0 else len(values) - filled]
            if filled >= 0:
                values[filled : filled + len(piece)] = piece
            self._held = self._held[len(piece) :]
            self._position += len(piece)
        return values.view(self._dtype)

    def check(self) -> None:
        """Decode the rest, once: compressed data only shows damage at its end."""
        if not self._is_checked:
            rest = self._chunks
            self._restart(0)
            for _ in rest:
                pass
            self._is_checked = True

    def _restart(self, position: int) -> None:
        first, offset = divmod(position, self._share)
        self._position, self._held = position, memoryview(b"")
        self._chunks = (
            chunk
            for number, path in enumerate(self._storage.files[first:])
            for chunk in self._share_of(path, 0 if number else offset)
        )

    def _share_of(self, path: Path, offset: int) -> Iterator[bytes]:
        start, skip = self._storage.start, self._storage.skip
        is_raw = self._storage.encoding == "raw"
        if skip == AT_THE_END:
            skip = self._length(path) - self._share
        if skip < 0:
            raise cut_short(self._size)
        first, last = skip + offset, skip + self._share
        position = first if is_raw else 0
        for chunk in self._decoded(path, start + position):
            yield chunk[max(first - position, 0) : max(last - position, 0)]
            position += len(chunk)
            if position > last + _SURPLUS:
                break
        if position < last:
            raise cut_short(self._size)

    def _length(self, path: Path) -> int:
        if self._storage.encoding == "deflate":
            return sum(map(len, self._decoded(path, self._storage.start)))
        return path.stat().st_size - self._storage.start

    def _decoded(self, path: Path, start: int) -> Iterator[bytes]:
        chunks = _stored(path, start)
        match self._storage.encoding:
            case "raw":
                yield from chunks
            case "deflate":
                yield from _inflated(chunks)
            case "bzip2":
                yield from _bunzipped(chunks)
            case "hex":
                yield bytes.fromhex("".join(b"".join(chunks).decode().split()))
            case "text":
                text = b"".join(chunks).replace(b",", b" ")
                yield np.fromstring(text, sep=" ").astype(self._dtype).tobytes()


def _stored(path: Path, start: int) -> Iterator[bytes]:
    # Opened for each chunk, because Windows cannot replace a file that a sample keeps open.
    while True:
        with path.open("rb") as file:
            file.seek(start)
            chunk = file.read(_CHUNK)
        if not chunk:
            return
        start += len(chunk)
        yield chunk


def _inflated(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """zlib, or gzip in one or several members."""
    either = zlib.MAX_WBITS | 32
    decoder = zlib.decompressobj(either)
    for data in chunks:
        while data:
            if decoder.eof:
                if not data.startswith(b"\x1f"):  # padding, and not another member
                    return
                decoder = zlib.decompressobj(either)
            yield decoder.decompress(data, _CHUNK)
            data = decoder.unused_data if decoder.eof else decoder.unconsumed_tail
    if not decoder.eof:
        raise EOFError("the compressed data ends early")


def _bunzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    decoder = bz2.BZ2Decompressor()
    while not decoder.eof:
        data = next(chunks, None) if decoder.needs_input else b""
        if data is None:
            raise EOFError("the compressed data ends early")
        yield decoder.decompress(data, _CHUNK)
