"""Whether a data set is one of whole slides, and which of its samples then count."""

import re
from contextlib import suppress
from dataclasses import replace

from featurebank.data import slides
from featurebank.data.pixels.stack import TILE_FIRST
from featurebank.data.sample import Sample, Source
from featurebank.data.walk import Listing
from featurebank.errors import UnreadableError, optional_module
from featurebank.support.extensions import SLIDES, TIFF, extension_of

LEAST_SHARE = 0.25  # of the samples; beside each slide there may be other pictures of it
BESIDE = "images beside slides"
_WORDS = "(label|barcode|overview|thumb(nail)?)s?"
# In its name or as its folder. "macro" is also a class of metastasis, so it counts only at the end.
_ASIDE = re.compile(rf"(?i)(?<![a-z])({_WORDS}(?![a-z\d])[^/]*|macros?\.\w+)$|(^|/){_WORDS}/[^/]*$")


def as_slides(
    samples: list[Sample], listing: Listing, tile_microns: float | None, pixel_microns: float | None
) -> list[Sample]:
    """All are marked as slides, or none. With no `tile_microns`, the files decide."""
    found = {sample.id for sample in samples if _is_slide(sample.source)}
    if not (found or tile_microns or pixel_microns):
        return samples
    asides = {s.id for s in samples if s.id not in found and _ASIDE.search(s.id)}
    is_evident = bool(found) and len(found) >= LEAST_SHARE * (len(samples) - len(asides))
    is_tiled = tile_microns or (tile_microns is None and (pixel_microns or is_evident))
    if (is_tiled or is_evident) and len(asides) < len(samples):
        if found:
            listing.left_out[BESIDE] += sorted(asides)
        else:  # only their names tell them from the others
            listing.skipped += [
                (id, "it is named like a slide's label or overview") for id in asides
            ]
        samples = [sample for sample in samples if sample.id not in asides]
    if not is_tiled:
        # As a picture, a slide might be read by its label.
        named = {s.id for s in samples if s.id in found and slides.has_asides(s.source.files[0])}
        listing.skipped += [(id, f"it is a whole-slide image; {TILE_FIRST}") for id in named]
        return [_marked(s, False) if s.id in found else s for s in samples if s.id not in named]
    kept = []
    for sample in samples:
        extension = extension_of(sample.source.file.name) if sample.source.file else ""
        if sample.source.is_slide or extension in SLIDES:
            optional_module("openslide", "slides")  # before any long work
        if found and sample.id not in found and extension not in TIFF:  # it may show a label
            listing.left_out[BESIDE].append(sample.id)
        else:
            kept.append(_marked(sample, True, _supplied(sample.source, pixel_microns)))
    return kept


def _is_slide(source: Source) -> bool:
    return source.is_slide or bool(source.file and slides.is_slide(source.file))


def _marked(sample: Sample, is_slide: bool, microns: float | None = None) -> Sample:
    return replace(sample, views={"": replace(sample.source, is_slide=is_slide, microns=microns)})


def _supplied(source: Source, microns: float | None) -> float | None:
    """Only for a slide that needs it, so that the others' rows stay valid."""
    if microns and source.files:
        with suppress(UnreadableError), slides.open_slide(source.files, None):
            return None
    return microns
