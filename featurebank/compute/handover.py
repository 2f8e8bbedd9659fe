"""Large arrays from a worker to its parent through shared memory, where the system is Linux.

The memory has no name, so nothing of it outlives a kill, and a container's small /dev/shm is no
limit. Elsewhere the arrays take the pipe, like any other result.
"""

import mmap
import os
import pickle
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from featurebank.compute.executor import Call

MOST_SLOTS = 128  # each takes two of the 1,024 files that a process may often have open
SMALLEST = 16 << 10  # bytes; a smaller array travels sooner with the rest


@dataclass(frozen=True)
class _Handed:
    slot: int
    rest: bytes
    sizes: list[int]


class _Slot:
    def __init__(self) -> None:
        self.number, self._memory = os.memfd_create("pixels"), memoryview(b"")
        weakref.finalize(self, os.close, self.number)

    def view(self, size: int) -> np.ndarray:
        if len(self._memory) < size:  # a worker has made it grow
            self._memory = memoryview(mmap.mmap(self.number, size))
        return np.asarray(self._memory[:size])


class Handover:
    """A slot serves another call once the last array in it has been let go."""

    def __init__(self) -> None:
        self._free: list[_Slot] = []
        self._lent: dict[int, _Slot] = {}
        self._made = 0

    def call(self, function: Callable[..., Any], *args: Any) -> Call:
        if not self._free and self._made == MOST_SLOTS:
            return function, args
        with suppress(AttributeError, OSError):
            self._made += not self._free
            slot = self._free.pop() if self._free else _Slot()
            self._lent[slot.number] = slot
            return _into, (os.getpid(), slot.number, function, *args)
        return function, args

    def received(self, result: Any) -> Any:
        if not isinstance(result, _Handed):
            return result
        slot, ends = self._lent.pop(result.slot), [0, *accumulate(result.sizes)]
        weakref.finalize(whole := slot.view(ends[-1]), self._free.append, slot)
        buffers = [whole.data[start:stop] for start, stop in pairwise(ends)]
        return pickle.loads(result.rest, buffers=buffers)


def _into(parent: int, slot: int, function: Callable[..., Any], *args: Any) -> _Handed:
    result, sizes = function(*args), []
    with suppress(OSError), open(f"/proc/{parent}/fd/{slot}", "r+b") as file:  # noqa: PTH123

        def stays(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes >= SMALLEST:
                sizes.append(file.write(buffer.raw()))
            return buffer.raw().nbytes < SMALLEST

        return _Handed(slot, pickle.dumps(result, 5, buffer_callback=stays), sizes)
    return _Handed(slot, pickle.dumps(result, 5), [])
