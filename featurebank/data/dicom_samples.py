"""The samples among a data set's DICOM files. Import this late: pydicom is slow to load."""

import logging
from collections.abc import Iterator, Mapping
from concurrent.futures import BrokenExecutor
from pathlib import Path

from featurebank.compute.devices import cores
from featurebank.compute.processes import Pool
from featurebank.data.masks import Masks
from featurebank.data.names import EXTENSION
from featurebank.data.pixels.dicom.series import OF_SLIDE, Series, find_series
from featurebank.data.sample import ASIDES, Sample, Source
from featurebank.data.slides import dicom_slides
from featurebank.data.walk import Listing
from featurebank.errors import FeaturebankError, keeping_warnings, log

FILES_PER_WORKER = 500
Found = tuple[list[Series], list[tuple[Path, str]]]


def dicom_samples(
    dicom: Mapping[str, Mapping[Path, str]],
    masks: Masks,
    listing: Listing,
    root: str,
    jobs: int | None,
) -> Iterator[Sample]:
    """`dicom` has each file's id, by folder."""
    found: dict[str, list[Series]] = {}
    slides = {}
    searched = _searched([list(ids) for ids in dicom.values()], jobs or cores())
    for (folder, ids), (found[folder], refused) in zip(dicom.items(), searched, strict=True):
        listing.skipped += [(ids[path], reason) for path, reason in refused if reason != OF_SLIDE]
        slides[folder] = dicom_slides(path for path, reason in refused if reason == OF_SLIDE)
    roles = {(_study(series, folder), series.role) for folder in found for series in found[folder]}

    for folder, ids in dicom.items():
        name = folder or ("." if root in dicom else root)
        damaged = [ids[s.files[0]] for s in found[folder] if s.is_damaged and slides[folder]]
        if damaged:
            listing.skipped += [(id_, "damaged or cut short, beside a slide") for id_ in damaged]
            found[folder] = [series for series in found[folder] if not series.is_damaged]
        for slide in slides[folder]:
            listing.left_out["labels and overviews of slides"] += map(ids.__getitem__, slide.others)
            if slide.files:
                id_ = name if len(slides[folder]) + len(found[folder]) == 1 else ids[slide.files[0]]
                source = Source(slide.files, is_slide=True)
                if damaged and slide.is_reduced:
                    listing.skipped.append(
                        (id_, f"its finest level may be the damaged {damaged[0]}")
                    )
                else:
                    yield Sample(id_, {"": source}, header_id=slide.patient)
        endings = _endings([series for series in found[folder] if len(series.files) > 1])
        kept, asides = set(), []
        for series in found[folder]:
            id_ = ids[series.files[0]]
            if any((_study(series, folder), role) in roles for role in series.gives_way_to):
                asides.append(series)
                continue
            kept.add(series.files[0])
            if len(series.files) > 1:
                source = Source(series.files, masks=masks.get(folder, ()))
                id_ = name + endings[series.files[0]]
            else:
                source = Source(series.files, series.part, masks.get(id_, ()))
                id_ = _part_id(id_, series.part)
            yield Sample(id_, {"": source}, header_id=series.patient_id)
        named = (_part_id(ids[f], s.part * (f in kept)) for s in asides for f in s.files)
        listing.left_out[ASIDES] += dict.fromkeys(named)


def _searched(folders: list[list[Path]], jobs: int) -> Iterator[Found]:
    """Parsing a header takes a millisecond or two, and starting a worker most of a second."""
    if (jobs := min(jobs, len(folders), sum(map(len, folders)) // FILES_PER_WORKER)) < 2:
        yield from map(find_series, folders)
        return
    pool = Pool(jobs)
    try:
        for future in [pool.submit(_with_warnings, files) for files in folders]:
            found, warnings = future.result()
            for text in warnings:
                log.warning("%s", text)
            yield found
    except BrokenExecutor:
        raise FeaturebankError("A worker died reading DICOM headers. Try --jobs 1.") from None
    finally:
        pool.stop()


def _with_warnings(files: list[Path]) -> tuple[Found, list[str]]:
    log.handlers = [logging.NullHandler()]  # the parent shows them
    with keeping_warnings() as warnings:
        return find_series(files), warnings


def _study(series: Series, folder: str) -> tuple[str, ...]:
    return (series.patient_id, series.study) if series.patient_id or series.study else (folder,)


def _endings(stacks: list[Series]) -> dict[Path, str]:
    """What follows the folder's name in each one's id, by its first file.

    Version 1 made a series of every run. They keep their numbers, since tables hold these ids.
    """
    runs = sorted(run for series in stacks for run in series.runs)
    numbers = {run: number for number, run in enumerate(runs, 1)}
    endings, last = {}, len(runs)
    for series in stacks:
        number = numbers[min(series.runs)] if series.runs else (last := last + 1)
        is_only = len(stacks) == 1 or (bool(series.runs) and len(runs) == 1)
        endings[series.files[0]] = "" if is_only else f"#series{number}"
    return endings


def _part_id(id_: str, part: str) -> str:
    # Without an extension, IM_1#series2 would be read as a series in a folder.
    word = part if EXTENSION.search(id_) else part.replace("series", "volume")
    return f"{id_}#{word}" if part else id_
