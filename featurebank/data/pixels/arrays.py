"""NumPy's .npy files, and MedMNIST's .npz archives."""

import functools
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from featurebank.data.pixels.failures import decoding
from featurebank.data.pixels.stack import Stack, without_alpha
from featurebank.errors import Notice, UnreadableError

logger = logging.getLogger(__name__)

_SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class ArchiveItem:
    part: str  # such as "train/7"
    label: str
    split: str


def open_array(path: Path) -> Stack:
    return _as_stack(np.lib.format.open_memmap(path, mode="r"))


def archive_items(path: Path) -> list[ArchiveItem]:
    """Every item of a MedMNIST archive, without decompressing its images."""
    items = []
    with decoding(path), path.open("rb") as file, NpzFile(file) as archive:
        splits = [split for split in _SPLITS if f"{split}_images" in archive]
        if not splits:
            raise UnreadableError(
                "it is not a MedMNIST archive: it has no train_images, val_images or test_images"
            )
        labels = {split: _labels(archive, split) for split in splits}
    multi_label = any(table.shape[1] > 1 for table in labels.values())
    if multi_label:
        logger.warning(
            "%s has several labels per image, so its samples are unlabelled. "
            "Give one label per image with --labels.",
            path.name,
        )
    for split, table in labels.items():
        for number, row in enumerate(table):
            label = "" if multi_label else str(row[0])
            items.append(ArchiveItem(f"{split}/{number}", label, split))
    return items


def open_archive_item(path: Path, part: str) -> Stack:
    split, _, number = part.partition("/")
    if split in _SPLITS and number.isdigit():
        status = path.stat()
        images = _images(path, split, (status.st_mtime_ns, status.st_size))
        if int(number) < len(images):
            return _as_stack(images[int(number)])
    raise UnreadableError(f"the archive has no item '{part}'")


def _labels(archive: NpzFile, split: str) -> np.ndarray:
    """A row of labels per image."""
    assert archive.zip is not None
    with archive.zip.open(f"{split}_images.npy") as member:
        np.lib.format.read_magic(member)
        count = np.lib.format.read_array_header_1_0(member)[0][0]
    labels = archive.get(f"{split}_labels", np.full(count, ""))
    if len(labels) != count:
        raise UnreadableError(f"its {split} split has {count} images but {len(labels)} labels")
    return labels if labels.ndim == 2 else labels[:, None]


@functools.lru_cache(maxsize=1)
def _images(path: Path, split: str, version: tuple[int, int]) -> np.ndarray:
    """Kept, because a split can only be decompressed whole. `version` notices a rewritten file."""
    with path.open("rb") as file, NpzFile(file) as archive:
        return archive[f"{split}_images"]


def _as_stack(array: np.ndarray) -> Stack:
    if array.dtype.kind not in "buif":
        raise UnreadableError(f"its values are of type {array.dtype}, not real numbers")
    has_channels = array.ndim > 2 and array.shape[-1] in (1, 3, 4)
    if has_channels and array.shape[-1] == 4 and array.dtype != np.uint8:  # not RGBA
        raise UnreadableError("it has 4 channels; save it as grey or RGB")
    dimensions = array.ndim - has_channels
    if dimensions not in (2, 3):
        raise UnreadableError(f"an array of shape {array.shape} is not a picture or a volume")
    frames = array[None] if dimensions == 2 else array
    count, height, width = frames.shape[:3]
    if count == height != width and count > 1:
        text = "Some arrays look like (height, width, slices), but slices are read along axis 0."
        warnings.warn(text, Notice, stacklevel=1)
    return Stack(
        (count, height, width),
        lambda numbers: (without_alpha(np.array(frames[number])) for number in numbers),
        is_volume=count > 1,
    )
