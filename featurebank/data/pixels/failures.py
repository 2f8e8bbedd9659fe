"""Turn whatever a decoder raises into a reason that a user can read."""

import logging
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from featurebank.errors import FeaturebankError, UnreadableError

# These report departures from their standards that the user can do nothing about.
for _name in ("pydicom", "tifffile", "imagecodecs"):
    logging.getLogger(_name).propagate = False
    logging.getLogger(_name).addHandler(logging.NullHandler())
logging.getLogger("nibabel.global").disabled = True
_NOISY = re.compile(r"(PIL|pydicom|nibabel|tifffile)\b")
_BEST_DEFLATE = 1032  # no deflate stream expands more than this


@contextmanager
def decoding(path: Path | None) -> Iterator[None]:
    """Decoders raise every kind of exception on a damaged file, so all are caught."""
    # A lasting filter, because catch_warnings is not safe among threads and generators.
    # Setting it again would make Python forget which notices it has shown.
    if not any(module == _NOISY for *_, module, _ in warnings.filters):
        warnings.filterwarnings("ignore", module=_NOISY.pattern)
    try:
        if path and path.stat().st_size == 0:
            raise UnreadableError("the file is empty")
        yield
    except FeaturebankError:
        raise
    except MemoryError as error:
        raise UnreadableError("there is not enough memory to decode it") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UnreadableError(f"the file cannot be opened ({error.strerror})") from error
    except Exception as error:
        raise UnreadableError(f"damaged or cut short ({_detail(error, path)})") from error


def cut_short(stated: int) -> UnreadableError:
    return UnreadableError(
        f"damaged or cut short (its header states {stated:,} bytes of pixels, "
        "which it does not hold); copy or export it again"
    )


def check_holds(files: Sequence[Path], start: int, stated: int, is_packed: bool) -> None:
    """Decoders make room for whatever a header states before they read any of it."""
    size = sum(file.stat().st_size for file in files)
    if size * (_BEST_DEFLATE if is_packed else 1) < start + stated:
        raise cut_short(stated)


def _detail(error: Exception, path: Path | None) -> str:
    text = getattr(error, "strerror", None) or str(error) or type(error).__name__
    for folder in (path.resolve().parent, path.absolute().parent) if path else ():
        for spelling in (str(folder), repr(str(folder))[1:-1]):
            text = re.sub(re.escape(spelling) + r"[/\\]+", "", text)
    return " ".join(text.split())[:200]
