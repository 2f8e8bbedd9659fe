"""The folder beside a bank where one writer keeps its finished pieces, each a small bank."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from featurebank.bank.reader import Bank
from featurebank.errors import FeaturebankError, log
from featurebank.support.files import sole_writer


class Workspace:
    def __init__(self, bank: Path) -> None:
        self.bank = bank
        self.folder = bank.with_name(f".{bank.name}.work")

    def new_piece(self) -> Path:
        return self.folder / f"piece-{time.time_ns()}.h5"

    def pieces(self) -> list[Bank]:
        pieces = []
        for path in sorted(self.folder.glob("piece-*.h5")):
            try:
                pieces.append(Bank(path))
            except FeaturebankError:
                log.warning("A saved piece of work is damaged, and will be done again.")
                path.unlink()
        return pieces

    def discard(self, pieces: list[Bank]) -> None:
        for piece in pieces:
            piece.path.unlink()


@contextmanager
def writing(bank: Path) -> Iterator[Workspace]:
    if bank.is_dir():
        raise FeaturebankError(f"{bank} is a folder. Give -o a file, such as {bank / 'bank.h5'}.")
    with sole_writer(bank.with_name(f".{bank.name}.lock"), bank):
        workspace = Workspace(bank)
        for draft in workspace.folder.glob(".*.draft"):
            draft.unlink()
        yield workspace
        with suppress(OSError):  # another command's unfinished work stays
            workspace.folder.rmdir()
