"""Many short texts in little memory. As strings of their own, cells take nine times their text."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest
from operator import methodcaller
from typing import Any

_RUN = 128  # cells to a string
_SPLIT = methodcaller("split", "\0")


class Packed(Sequence[str]):
    """Texts without NUL. Going through them is quick; picking one is slower than in a list."""

    __slots__ = ("_length", "_runs")

    def __init__(self, cells: Sequence[str]) -> None:
        self._length = len(cells)
        self._runs = ["\0".join(cells[at : at + _RUN]) for at in range(0, len(cells), _RUN)]

    def __len__(self) -> int:
        return self._length

    def __iter__(self) -> Iterator[str]:
        return chain.from_iterable(map(_SPLIT, self._runs))

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[at] for at in range(self._length)[index]]
        run, place = divmod(range(self._length)[index], _RUN)
        return _SPLIT(self._runs[run])[place]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Packed) and self._runs == other._runs


def packed(cells: Iterable[str]) -> Sequence[str]:
    """A few cells gain too little, and stay a list."""
    listed = list(cells)
    return Packed(listed) if len(listed) > 16 else listed


def transposed(rows: Sequence[Sequence[str]], width: int) -> list[Sequence[str]]:
    """The columns, with empty cells where a row is short. One block is unpacked at a time."""
    columns = [Packed(()) for _ in range(width)]
    for at in range(0, len(rows), _RUN):
        block = rows[at : at + _RUN]
        cut = zip_longest(*block, fillvalue="")
        for column in columns:
            column._runs.append("\0".join(next(cut, ()) or [""] * len(block)))
            column._length += len(block)
    return [*columns]
