"""Which files are masks, and of which images. Names decide, or else a look at a few files."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from featurebank.data.names import is_packaging, stem
from featurebank.data.pixels import read_frames
from featurebank.data.sample import Source
from featurebank.errors import UnreadableError, log, some
from featurebank.spec import Reading
from featurebank.support.extensions import is_slicer_segmentation
from featurebank.support.spelling import words

_WORD = r"masks?|segs?|segmentations?|gt|ground[_ -]?truth|labels?|annotations?"
MASK_WORD = re.compile(rf"(?<![a-zA-Z])(?i:{_WORD})(?![a-z])")
_SUFFIX = re.compile(rf"(?:^|[_. -]|(?<=\d))(?:(?:{_WORD})(?:[_ -]?\d+)?|(?<=.)mask[_. (-].*)$")
_PREFIX = re.compile(r"^(?:mask|seg|segmentation)[_ -]")
_IMAGE_WORD = re.compile(r"[_. -](?:image|img|0000)$|^(?:image|img|volume)[_ -]")
# What 3D Slicer calls a segmentation, or the label map that it exports from one.
_SLICER_NAME = re.compile(r"(?:^|[_ -])segmentation(?:_\d+)?(?:\.seg|(?:-.+)?-label(?:_\d+)?)$")

_LOOKS = 3  # files that are opened for each ending
_FLAT_LEVELS = 8

Masks = dict[str, tuple[Path, ...]]  # by the id of the file or DICOM folder that they outline
Place = tuple[str, ...]


def find_masks(ids: Iterable[str], series: Iterable[str]) -> dict[str, list[str]]:
    """Each mask among the files, with the files and DICOM folders that it outlines, if any."""
    ids, series = list(ids), list(series)
    suspects = _suspects(ids)
    if not suspects:
        return {}
    by_path, by_name, by_place = defaultdict(list), defaultdict(list), defaultdict(list)
    for id_ in (*ids, *series):
        if id_ not in suspects:
            place, name = _locate(id_)
            for spelling in {name, _IMAGE_WORD.sub("", name)}:
                by_path[place, spelling].append(id_)
            by_name[name].append(id_)
            by_place[place].append(id_)
    for folder in series:  # a mask may lie among the slices
        if (place := _place(folder)) != _locate(folder)[0]:
            by_place[place].append(folder)

    folders = set(series)
    slices = {id_ for id_ in ids if id_.rpartition("/")[0] in folders}

    def images_of(mask: str) -> list[str]:
        place, name = _locate(mask)
        base = _SUFFIX.sub("", name) if _SUFFIX.search(name) else _PREFIX.sub("", name)
        if slicer := _SLICER_NAME.search(name):
            base = base if by_path[place, base] else name[: slicer.start()]
        # In p1/, both mask.nii and p1_seg.nii outline whatever else lies there.
        whole_folder = MASK_WORD.fullmatch(name) or place[-1:] == ("".join(words(base)),)
        # Segmentation.seg.nrrd and tumour.seg.nrrd name no image, as case3.seg.nrrd does.
        is_unnamed = slicer and not base
        is_organ = is_slicer_segmentation(mask) and not (re.search(r"\d", base) or base in by_name)
        for spelling in (name, base, _PREFIX.sub("", name)):
            if found := by_path[place, spelling]:
                return found
        is_alone = is_organ and len({id_ for id_ in by_place[place] if id_ not in slices}) == 1
        if (whole_folder or is_unnamed or is_alone) and suspects[mask] == "name":
            return by_place[place]
        # A folder called 'mask' may be a class, whose files are numbered like any other's.
        is_plain = base != name or suspects[mask] == "masks"
        namesakes = by_name.get(base, [])
        return namesakes if is_plain and len(namesakes) == 1 else []

    images = {mask: images_of(mask) for mask in suspects}
    # Once some files of a kind have their images, the rest of that kind are masks too.
    proven = {suspects[mask] for mask in images if images[mask]} | ({"masks"} if by_name else set())
    masks = {m: images[m] for m in suspects if suspects[m] in proven or is_slicer_segmentation(m)}
    doubtful = [m for m in suspects if m not in masks and "mask" in m.lower()]
    if doubtful:
        log.warning(
            "Files named like masks, but with no image to match, are taken as samples (%d): %s. "
            "If they are masks, use --exclude.",
            *(len(doubtful), some(doubtful, 3)),
        )
    return masks


def find_drawn(pictures: Mapping[str, Path]) -> dict[str, list[str]]:
    """Masks under any other ending, such as 17_lesion.png beside 17.png: they have few levels."""
    by_name = defaultdict(list)
    by_ending: dict[str, dict[str, str]] = defaultdict(dict)  # each file's image
    for id_ in pictures:
        by_name[_locate(id_)[1]].append(id_)
    for name, ids in by_name.items():
        for gap in re.finditer(r"[_. -][a-z]", name):
            if len(images := by_name.get(name[: gap.start()], [])) == 1:
                by_ending[re.sub(r"\d", "", name[gap.start() :])] |= dict.fromkeys(ids, images[0])

    def is_flat(id_: str) -> bool:
        try:
            frame = next(read_frames(Source((pictures[id_],)), Reading()))
        except UnreadableError:
            return False
        return len(np.unique(frame.grey)) <= _FLAT_LEVELS

    found: dict[str, list[str]] = {}
    for pairs in sorted(by_ending.values(), key=len)[-10:]:
        tried = list(pairs.items())[:_LOOKS]
        if all(is_flat(mask) and not is_flat(image) for mask, image in tried):
            found |= {mask: [image] for mask, image in pairs.items()}
    return found


def _suspects(ids: list[str]) -> dict[str, str]:
    """Files that look like masks, each with the name of the folder that says so, or else 'name'."""
    stems = {id_: stem(id_).lower() for id_ in ids if MASK_WORD.search(id_)}
    folders = {folder for id_ in stems for folder in _mask_folders(id_.rpartition("/")[0])}
    # Dataset_with_GT is no folder of masks: it holds such folders, or images beside their masks.
    present = set(stems.values())
    bases = {id_: _SUFFIX.sub("", path) for id_, path in stems.items() if _SUFFIX.search(path)}
    beside = [id_ for id_, base in bases.items() if base in present]
    for directory in {path.rpartition("/")[0] for path in (*folders, *beside)}:
        folders -= set(_mask_folders(directory))

    suspects = {}
    for id_ in stems:
        directory, name = id_.rpartition("/")[0], _locate(id_)[1]
        if folder := next((f for f in _mask_folders(directory) if f in folders), ""):
            suspects[id_] = " ".join(words(folder.rpartition("/")[2]))
        elif _SUFFIX.search(name) or _PREFIX.match(name):
            suspects[id_] = "name"
    return suspects


@lru_cache(maxsize=4096)
def _mask_folders(directory: str) -> list[str]:
    """The paths of the folders on the way to a directory that have a word like 'mask' in them."""
    names = directory.split("/")
    return ["/".join(names[: n + 1]) for n, name in enumerate(names) if MASK_WORD.search(name)]


def _locate(id_: str) -> tuple[Place, str]:
    folder, _, file = id_.rpartition("/")
    return _place(folder), stem(file).lower()


@lru_cache(maxsize=4096)
def _place(folder: str) -> Place:
    """A path in which train/images, train/masks and train_masks are all the same."""
    kept = []
    for name in folder.split("/"):
        rest = words(MASK_WORD.sub("", " ".join(words(name))))
        kept.append("".join(word for word in rest if not is_packaging(word)))
    return tuple(filter(None, kept))
