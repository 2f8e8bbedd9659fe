"""MedMNIST's .npz archives."""

import functools
import math
from pathlib import Path

import numpy as np
from numpy.lib.npyio import NpzFile

from featurebank.data.pixels.arrays import open_array
from featurebank.data.pixels.failures import cut_short, decoding
from featurebank.data.pixels.stack import Stack
from featurebank.errors import UnreadableError
from featurebank.support import findings
from featurebank.support.files import stamp_of

MAX_ITEMS = 1_000_000  # the largest of MedMNIST's sets has 236,386
MOST_FINDINGS = 200
_SPLITS = ("train", "val", "test")
_CHEST = (  # ChestMNIST's findings, in the order of its columns
    *("atelectasis", "cardiomegaly", "effusion", "infiltration", "mass", "nodule", "pneumonia"),
    *("pneumothorax", "consolidation", "edema", "emphysema", "fibrosis", "pleural", "hernia"),
)


def archive_items(path: Path) -> dict[str, str]:
    """The label of each item, by names such as "train/7". No image is decompressed."""
    with decoding(path), path.open("rb") as file, NpzFile(file) as archive:
        labels = {split: _labels(archive, split, n) for split, n in _counts(archive).items()}
    return {
        f"{split}/{number}": label
        for split, table in labels.items()
        for number, label in enumerate(_as_texts(table, path.name))
    }


def _as_texts(table: np.ndarray, file: str) -> list[str]:
    """Several columns are findings, which the file does not name."""
    if table.shape[1] == 1:
        return [str(row[0]) for row in table]
    if table.shape[1] > MOST_FINDINGS:
        raise UnreadableError(f"it has over {MOST_FINDINGS} labels for each image")
    is_chest = "chestmnist" in file.lower() and table.shape[1] == len(_CHEST)
    names = _CHEST if is_chest else [f"finding{number}" for number in range(table.shape[1])]
    rows, places = np.unique(table.astype(float), axis=0, return_inverse=True)
    texts = [findings.stated(zip(names, map("{:g}".format, row), strict=True)) for row in rows]
    return [texts[place] for place in places.ravel()]


def open_archive_item(path: Path, part: str, in_doubt: str) -> list[Stack]:
    split, _, number = part.partition("/")
    if split in _SPLITS and number.isdigit():
        images = _images(path, split, stamp_of(path))
        if int(number) < len(images):
            return open_array(images[int(number)], in_doubt=in_doubt)
    raise UnreadableError(f"the archive has no item '{part}'")


def _counts(archive: NpzFile) -> dict[str, int]:
    """The number of images in each split."""
    names = {split: f"{split}_images" for split in _SPLITS if f"{split}_images" in archive}
    if not names:
        raise UnreadableError(
            "it is not a MedMNIST archive: it has no train_images, val_images or test_images"
        )
    splits = {split: _header(archive, name) for split, name in names.items()}
    if (count := sum(shape[0] for shape, _ in splits.values())) > MAX_ITEMS:
        raise UnreadableError(
            f"its {count:,} images are over the limit of {MAX_ITEMS:,}; cut it into parts"
        )
    if any(shape[0] and not math.prod(shape) * dtype.itemsize for shape, dtype in splits.values()):
        raise UnreadableError("it holds no pixels")
    return {split: shape[0] for split, (shape, _) in splits.items()}


def _header(archive: NpzFile, name: str) -> tuple[tuple[int, ...], np.dtype]:
    """A member's shape and type, if it can hold that much."""
    assert archive.zip is not None
    entry = archive.zip.getinfo(f"{name}.npy")
    with archive.zip.open(entry) as member:
        if np.lib.format.read_magic(member) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(member)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(member)
    if dtype.hasobject:
        raise UnreadableError(f"its {name} are pickled, which can run code; save them as numbers")
    if (stated := math.prod(shape) * dtype.itemsize) > entry.file_size or min(shape) < 0:
        raise cut_short(stated)
    return shape, dtype


def _labels(archive: NpzFile, split: str, count: int) -> np.ndarray:
    """A row of labels per image."""
    if (name := f"{split}_labels") not in archive:
        return np.full((count, 1), "")
    if (stated := _header(archive, name)[0][0]) != count:
        raise UnreadableError(f"its {split} split has {count} images but {stated} labels")
    labels = archive[name]
    return labels if labels.ndim == 2 else labels[:, None]


@functools.lru_cache(maxsize=1)
def _images(path: Path, split: str, stamp: object) -> np.ndarray:
    """Kept, because a split can only be decompressed whole. `stamp` notices a rewritten file."""
    with path.open("rb") as file, NpzFile(file) as archive:
        _header(archive, f"{split}_images")
        return archive[f"{split}_images"]
