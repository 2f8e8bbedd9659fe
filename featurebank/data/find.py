"""The search for samples under a folder."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

from featurebank.data import pixels
from featurebank.data.axes import with_orders
from featurebank.data.labels import Choices, read_labels
from featurebank.data.listed import Data, Listed
from featurebank.data.masks import MASK_WORD, Masks, find_drawn, find_masks
from featurebank.data.names import EXTENSION, PLANES
from featurebank.data.sample import Inventory, Sample, Source
from featurebank.data.slide_samples import BESIDE, as_slides
from featurebank.data.slides import companions
from featurebank.data.unread import name_unread
from featurebank.data.views import join_planes
from featurebank.data.walk import Listing, glob, walk
from featurebank.errors import (
    FeaturebankError,
    UnreadableError,
    UsageError,
    log,
    optional_module,
    some,
)
from featurebank.spec import Reading
from featurebank.support.extensions import KINDS, PAIR_DATA, extension_of

Companions = dict[str, tuple[Path, ...]]  # the data files of each header, by its id


def find_samples(
    data: Data,
    choices: Choices,
    reading: Reading,
    *,
    needs_labels: bool = True,
    jobs: int | None = None,
) -> Inventory:
    """Every sample in a folder, a file or a list, with its label, patient and split."""
    unread: dict[str, list[str]] = {}
    if isinstance(data, Listed):
        samples, listing = _in_list(data, choices, reading)
    else:
        samples, listing, unread = _under(data, choices, reading, cache(_masks_in), jobs)
        samples.sort(key=lambda sample: sample.id)
    samples, slicings = with_orders(samples, reading.slicings)
    samples = as_slides(samples, listing, reading.tile_microns, choices.pixel_microns)
    if isinstance(data, Listed):  # whoever lists a file expects a row for it, or a reason
        listing.skipped += [(id_, "it is no slide") for id_ in listing.left_out.pop(BESIDE, ())]
    if reading.per_frame and not any(sample.source.is_slide for sample in samples):
        samples = [frame for sample in samples for frame in _frames(sample, reading, listing)]
        samples = samples if isinstance(data, Listed) else sorted(samples, key=lambda s: s.id)

    left_out = {kind: sorted(ids) for kind, ids in listing.left_out.items() if ids}
    for kind, ids in left_out.items():
        what = kind if len(ids) > 1 else re.sub(r"(?<!')s\b", "", kind)
        log.info("Left out %d %s: %s.", len(ids), what, some(ids, 3))
    if not samples:
        named = set().union(*unread.values())
        reasons = [f"{ids[0]}: {reason}" for reason, ids in unread.items()]
        reasons += [f"{id_}: {reason}" for id_, reason in listing.skipped if id_ not in named]
        reasons += [f"{len(ids)} {kind} left out" for kind, ids in left_out.items()]
        why = f" ({some(reasons, 4)})" if reasons else ""
        place = data if isinstance(data, Path) else "the list"
        raise FeaturebankError(f"Found no images, volumes or clips in {place}{why}.")
    read = read_labels(samples, choices, needs_labels, any(s.source.files for s in samples))
    if read.unchosen:
        log.info("--where leaves out %d of %d samples.", len(read.unchosen), len(samples))
        left_out["samples that do not meet --where"] = sorted(read.unchosen)
    chosen = [sample for sample in read.samples if sample.id not in read.unchosen]
    skipped = sorted(listing.skipped)
    return replace(read, samples=chosen, skipped=skipped, left_out=left_out, slicings=slicings)


def _in_list(data: Listed, choices: Choices, reading: Reading) -> tuple[list[Sample], Listing]:
    """Each item is one sample, so that whatever else the program lists stays in step."""
    if choices.include or choices.exclude:
        raise UsageError("`include` and `exclude` choose among a folder's files, not from a list.")
    samples, listing, masks_in = [], Listing(), cache(_masks_in)
    for id_, item in data.items.items():
        if not isinstance(item, Path):
            samples.append(Sample(id_, {"": Source((), array=item)}))
            continue
        found, own, _ = _under(item, choices, reading, masks_in, 1)
        if len(found) > 1:
            raise FeaturebankError(
                f"{item} holds {len(found)} samples, and each item of a list must be one. List "
                "them, or give a folder in place of the list."
            )
        samples += [replace(sample, id=id_) for sample in found]
        why = own.skipped[0][1] if own.skipped else "it is no image, volume or clip"
        listing.skipped += [(id_, why)] * (not found)
    return samples, listing


def _under(
    root: Path,
    choices: Choices,
    reading: Reading,
    masks_in: Callable[[Path], Masks],
    jobs: int | None,
) -> tuple[list[Sample], Listing, dict[str, list[str]]]:
    """With what was set aside, and by reason the files that cannot be read."""
    if not root.exists():
        raise FeaturebankError(f"There is no folder or file at {root}.")
    # Absolute, because workers may start in another folder.
    listing = walk(pixels.pair_header(root.absolute()), choices.include)
    data = {id_: files for id_, path in listing.files.items() if (files := pixels.data_files(path))}
    beside = {id_: files for id_, path in listing.files.items() if (files := companions(path))}
    hidden = set().union(*beside.values())  # some of them show the slide's label
    listing.files = {id_: path for id_, path in listing.files.items() if path not in hidden}
    kinds, others = _kinds(listing, data := data | beside)
    if root.is_dir():
        masks = _set_aside(kinds, data, listing, choices)
        unread = name_unread(others, listing, choices.include, choices.exclude)
    else:
        [file] = listing.files.values()
        masks = {file.name: masks_in(file.parent).get(file.name, ())} if reading.masks else {}
        unread = name_unread(others, listing, (), ())
    if "video" in kinds.values():
        optional_module("av", "video")  # before any long work
    samples = list(_samples(kinds, data, masks, listing, root.resolve().name, jobs))
    if not _planes_are_classes(samples, choices.label_pattern):
        samples = join_planes(samples, reading.plane, listing)
    return samples, listing, unread


def _planes_are_classes(samples: list[Sample], pattern: str | None) -> bool:
    hits = (re.search(pattern, sample.id) for sample in samples) if pattern else ()
    return any((hit[1] or "").lower() in PLANES for hit in hits if hit)


def _masks_in(folder: Path) -> Masks:
    """By their images' names, for files that were given without their folder."""
    paths = sorted(filter(Path.is_file, folder.iterdir()))
    names = [p.name for p in paths if EXTENSION.search(p.name) and pixels.pair_header(p) == p]
    masks: Masks = defaultdict(tuple)
    for mask, images in find_masks(names, []).items():
        for image in images:
            masks[image] += (folder / mask, *pixels.data_files(folder / mask))
    return masks


def _kinds(listing: Listing, data: Companions) -> tuple[dict[str, str], list[str]]:
    """The kind of each file that is read, and the files that are neither read nor part of one."""
    kinds: dict[str, str] = {}
    others = []
    claimed = {file for files in data.values() for file in files}
    for id_, path in listing.files.items():
        # A header may point into a file that is an image in its own right.
        extension = extension_of(path.name)
        if path in claimed and (extension in PAIR_DATA or extension not in KINDS):
            continue
        if pixels.pair_header(path) == path and (kind := pixels.kind_of(path)):
            kinds[id_] = kind
        else:
            others.append(id_)
    return kinds, others


def _set_aside(
    kinds: dict[str, str], data: Companions, listing: Listing, choices: Choices
) -> Masks:
    """Take masks and unwanted files out of `kinds`."""
    include, exclude = glob(choices.include), glob(choices.exclude)
    for pattern in (*choices.include, *choices.exclude):
        if not any(map(glob([pattern]).match, listing.files)):
            log.warning("The pattern '%s' matches no file.", pattern)
    # '*.png' should not turn masks into samples, but '*_mask.png' asks for just that.
    rescued = glob([pattern for pattern in choices.include if MASK_WORD.search(pattern)])
    series = {id_.rpartition("/")[0] for id_, kind in kinds.items() if kind == "dicom"}
    # An excluded image still shows that its mask is one.
    evidence = [id_ for id_ in kinds if not (exclude.match(id_) and MASK_WORD.search(id_))]
    outlined = find_masks(evidence, sorted(series - {""}))
    pictures = {id_: listing.files[id_] for id_ in evidence if kinds[id_] == "picture"}
    drawn = find_drawn({id_: path for id_, path in pictures.items() if id_ not in outlined})
    # '*.bmp' does not ask for these either, but '*_lesion.bmp' does.
    spelt_out = glob([pattern for pattern in choices.include if re.search(r"\w\.", pattern)])
    outlined |= {id_: images for id_, images in drawn.items() if not spelt_out.match(id_)}
    masks: Masks = defaultdict(tuple)
    ids = {path: id_ for id_, path in listing.files.items()} if data else {}
    for id_ in list(kinds):
        # A pattern may name either a header or its data.
        names = [id_, *(ids[file] for file in data.get(id_, ()) if file in ids)]
        if any(map(exclude.match, names)):
            why = "excluded files"
        elif id_ in outlined and not rescued.match(id_):
            why = "masks"
            for image in outlined[id_]:
                masks[image] += (listing.files[id_], *data.get(id_, ()))
        elif choices.include and not any(map(include.match, names)):
            why = "excluded files"
        else:
            continue
        listing.left_out[why].append(id_)
        del kinds[id_]
    return masks


def _samples(
    kinds: dict[str, str],
    data: Companions,
    masks: Masks,
    listing: Listing,
    root: str,
    jobs: int | None,
) -> Iterator[Sample]:
    dicom: dict[str, dict[Path, str]] = defaultdict(dict)
    for id_, kind in kinds.items():
        path = listing.files[id_]
        if kind == "dicom":
            dicom[id_.rpartition("/")[0]][path] = id_
        elif kind == "archive":
            yield from _archive(id_, path, listing)
        else:
            files = (path, *data.get(id_, ()))
            yield Sample(id_, {"": Source(files, masks=masks.get(id_, ()))})
    if dicom:
        from featurebank.data.dicom_samples import dicom_samples

        yield from dicom_samples(dicom, masks, listing, root, jobs)


def _archive(id_: str, path: Path, listing: Listing) -> Iterator[Sample]:
    try:
        for part, label in pixels.archive_items(path).items():
            views, split = {"": Source((path,), part)}, part.partition("/")[0]
            yield Sample(f"{id_}#{part}", views, label=label, split=split)
    except UnreadableError as error:
        listing.skipped.append((id_, str(error)))


def _frames(sample: Sample, reading: Reading, listing: Listing) -> list[Sample]:
    if len(sample.views) > 1:
        raise FeaturebankError(
            f"--per-frame needs one plane. Choose it with --plane: {', '.join(sample.views)}."
        )
    [(plane, source)] = sample.views.items()
    if plane:  # a view that is named after its plane already lies in that plane
        reading = replace(reading, plane="acquired")
    try:
        numbers = pixels.frame_numbers(source, reading)
    except UnreadableError as error:
        listing.skipped.append((sample.id, str(error)))
        return []
    if numbers == [0]:  # a still picture is a row already
        return [sample]
    return [replace(sample, id=f"{sample.id}#{n}", frame=n) for n in numbers]
