"""Images as a Python program has them: arrays, PIL images and paths, in an order of its own."""

import os
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from featurebank.data.names import IN_MEMORY
from featurebank.data.pixels.pictures import pixels_of
from featurebank.errors import FeaturebankError, UsageError
from featurebank.options.objects import wrong_type
from featurebank.support.ids import exam_of

if TYPE_CHECKING:
    from pandas import DataFrame

_WANTED = "a folder, a file, an array of images, or a list of arrays, PIL images or paths"
_CHANNELS = (1, 3, 4)


@dataclass(frozen=True)
class Listed:
    items: dict[str, Path | np.ndarray]  # by id


Data: TypeAlias = Path | Listed


def as_data(given: Any) -> Data:
    if isinstance(given, str | os.PathLike):
        return Path(given)
    if (
        hasattr(given, "columns")
        or hasattr(given, "batch_size")
        or isinstance(given, Mapping | set | bytes)
    ):
        raise wrong_type("data", given, _WANTED)
    shape: tuple[int, ...] = getattr(given, "shape", ())
    is_torchs = hasattr(given, "detach") and len(shape) == 3 and shape[0] == 3
    if isinstance(given, Image.Image) or len(shape) == 2 or is_one_picture(shape) or is_torchs:
        given = [given]
    if not isinstance(given, Iterable) or getattr(given, "ndim", 1) == 0:
        raise wrong_type("data", given, _WANTED)
    if not (items := list(map(_item, given))):
        raise FeaturebankError("`data` holds no images.")
    return Listed(dict(zip(_ids(items), items, strict=True)))


def ids_of(data: Data) -> list[str] | None:
    """In the user's order, which a folder does not have."""
    return list(data.items) if isinstance(data, Listed) else None


def name_of(data: Data) -> str:
    return "IMAGES" if isinstance(data, Listed) else data.resolve().name


def in_order(table: "DataFrame", data: Data) -> "DataFrame":
    """Its rows by id, or as their samples were listed."""
    place = {id: number for number, id in enumerate(ids_of(data) or ())}
    key = (lambda ids: ids.map(exam_of).map(place)) if place else None
    return table.sort_values("id", key=key, kind="stable", ignore_index=True)


def refuse_rows(given: Any, width: int | None, advice: str) -> None:
    """A table of features would pass for one grey picture."""
    shape: tuple[int, ...] = getattr(given, "shape", ())
    if len(shape) == 2 and width in (None, shape[1]) and not hasattr(given, "columns"):
        raise UsageError(
            f"An array of shape {tuple(shape)} looks like features, not images. {advice} If it "
            "is one picture, put it in a list."
        )


def is_one_picture(shape: tuple[int, ...]) -> bool:
    return len(shape) == 3 and shape[2] in _CHANNELS


def _item(given: Any) -> Path | np.ndarray:
    if isinstance(given, str | os.PathLike):
        if not Path(given).exists():
            raise FeaturebankError(f"There is no folder or file at {given}.")
        return Path(os.path.abspath(given))  # noqa: PTH100 (without `..`, but with its links)
    if isinstance(given, Image.Image):
        return pixels_of(ImageOps.exif_transpose(given))
    if len(getattr(given, "shape", ())) < 2:
        raise wrong_type("data", given, _WANTED.replace("a list of", "a list that holds only"))
    if hasattr(given, "detach"):  # a tensor, perhaps of a type that NumPy lacks
        given = (given.float() if given.is_floating_point() else given).detach().cpu()
    pixels = np.asarray(given)
    if pixels.dtype.kind not in "buif":
        raise UsageError(f"An image's values must be real numbers, not {pixels.dtype}.")
    # torch puts the channels before the rows, in a picture and in a clip's frames.
    channels = _CHANNELS if hasattr(given, "detach") and pixels.dtype == np.uint8 else (1, 3)
    frame = pixels.shape[-3:]
    is_torchs = pixels.ndim in (3, 4) and frame[0] in channels and not is_one_picture(frame)
    return np.moveaxis(pixels, -3, -1) if is_torchs else pixels


def _ids(items: list[Path | np.ndarray]) -> list[str]:
    """Files are named as if the folder that holds them all had been given."""
    parents = [item.parent for item in items if isinstance(item, Path)]
    root = os.path.commonpath(parents) if parents else ""
    ids, seen = [], Counter[str]()
    for number, item in enumerate(items):
        id = item.relative_to(root).as_posix() if isinstance(item, Path) else f"{IN_MEMORY}{number}"
        seen[id] += 1
        ids.append(id + f"#copy{seen[id]}" * (seen[id] > 1))
    return ids
