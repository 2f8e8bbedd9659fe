"""Result folders, which are never overwritten by surprise."""

import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from featurebank.errors import FeaturebankError, some
from featurebank.options import PathLike
from featurebank.report import FIGURE_NAMES
from featurebank.support.files import sole_writer

# results.json is moved into place last, and marks a finished folder.
RESULT_FILES = (
    *("leaderboard.csv", "predictions.csv", "duplicates.csv", "trials.csv"),
    *("all-predictions.csv", "suspects.csv", "model-card.txt"),
    *(f"figures/{name}.{suffix}" for name in FIGURE_NAMES for suffix in ("svg", "png")),
    *("model.fbm", "report.html", "results.json"),
)


def choose_folder(
    output: PathLike | None, stem: str, overwrite: bool, files: Sequence[str] = RESULT_FILES
) -> Path:
    """The folder that was asked for, or else the first of `stem`, `stem-2`... with no results."""
    if output is not None:
        return Path(output)
    folders = (Path(stem if number == 1 else f"{stem}-{number}") for number in count(1))
    return next(f for f in folders if not f.is_file() and (overwrite or not _results_in(f, files)))


def check_free(folder: Path, overwrite: bool, files: Sequence[str] = RESULT_FILES) -> None:
    if folder.is_file():
        raise FeaturebankError(f"{folder} is a file. Give -o a folder for the results.")
    if not overwrite and (present := _results_in(folder, files)):
        raise FeaturebankError(
            f"{folder} already holds {some(present, 3)}. Choose another -o, or add --overwrite."
        )


@contextmanager
def filling(folder: Path, overwrite: bool) -> Iterator[tuple[Path, Path]]:
    """Yield a folder for work that a rerun resumes, and one for the new results.

    Old results stay whole until the new ones are complete.
    """
    check_free(folder, overwrite)
    work, draft = folder / ".work", folder / ".work" / "draft"
    with sole_writer(folder / ".lock", folder):
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        yield work, draft
        # A file that is open in Excel must stop us before any is gone.
        for name in _results_in(folder, RESULT_FILES):
            (folder / name).open("r+b").close()
        for name in reversed(RESULT_FILES):
            (folder / name).unlink(missing_ok=True)
        for file in sorted(draft.rglob("*.*"), key=lambda file: file.name == "results.json"):
            target = folder / file.relative_to(draft)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
        shutil.rmtree(work, ignore_errors=True)


def _results_in(folder: Path, files: Sequence[str]) -> list[str]:
    return [name for name in files if (folder / name).is_file()]
