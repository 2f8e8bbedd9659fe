"""`preview`: a sheet of samples exactly as the backbone will see them."""

import warnings
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from featurebank.data import find_samples
from featurebank.data.labels import choices_of
from featurebank.data.listed import as_data
from featurebank.data.pixels import frame_numbers, read_frames
from featurebank.data.pixels.stack import evenly_spaced
from featurebank.data.sample import Frame, Sample
from featurebank.errors import FeaturebankError, UnreadableError, UsageError
from featurebank.extract import plan
from featurebank.extract.decode import view_source
from featurebank.extract.encoders.choosing import input_size
from featurebank.extract.filters import apply_filters, parse_filters, short_name
from featurebank.extract.filters.definitions import luminance, to_levels
from featurebank.extract.inputs import network_image, resized
from featurebank.extract.pipeline import report_skipped
from featurebank.extract.survey import Survey
from featurebank.extract.tiles import lay_out, opened, sharp_tiles
from featurebank.options.calls import PreviewCall, takes
from featurebank.report.sheet import Tile, draw_sheet, is_sheet
from featurebank.report.slide_pictures import tissue_picture
from featurebank.spec import FeatureSpec
from featurebank.support.findings import present_in

TILES = 48  # by default, shared among the classes
MOST_TILES = 600
MOST_SECTIONS = 30
SLIDE_SIDES = 896, 448  # for a few slides, and for many
MOST_CHECKED = 2000  # tiles of a slide, for blur: each has to be read


@takes(PreviewCall)
def preview(call: PreviewCall) -> Path:
    """Draw samples from `data` after windowing, resizing and each filter, in the PNG `output`."""
    output = Path(call.output)
    if output.suffix.lower() != ".png":
        raise UsageError("The preview is a PNG file. End -o in .png.")
    backbones, filters = plan.backbones_of(call), parse_filters(call.preprocess)
    size = call.size or (input_size(backbones[0]) if backbones else plan.TEXTURE_SIZE)
    reading, data = plan.reading_of(call), as_data(call.data)
    inventory = find_samples(data, choices_of(call, call, data), plan.search_reading(reading))
    _check_replaceable(output, inventory.samples)
    views, reading = plan.views_of(inventory.samples, reading)

    # A pool is named, since only the window is to be settled.
    common = FeatureSpec(size, reading=reading, filters=filters, pool="max", views=views)
    common = Survey(inventory.samples, None).settled(common)

    by_class: dict[str, list[Sample]] = defaultdict(list)
    for sample in inventory.samples:
        for name in present_in(sample.label):
            by_class[name].append(sample)
    if len(by_class) > MOST_SECTIONS:  # as measurements have; by length first, 9 is before 10
        by_class = {
            "all": sorted(inventory.samples, key=lambda s: (len(s.label.split(".")[0]), s.label))
        }
    wanted = call.per_class or max(8, TILES // len(by_class) // (1 + len(filters)) // 8 * 8)
    if reading.is_tiled:  # each takes a second or more
        wanted = call.per_class or max(1, 16 // len(by_class))
    shown = sum(min(wanted, len(samples)) for samples in by_class.values())
    if shown * (1 + len(filters)) * len(views) > MOST_TILES:
        raise UsageError(f"A sheet holds at most {MOST_TILES} pictures. Lower --per-class.")

    sections, skipped = {}, dict(inventory.skipped)
    for label, samples in sorted(by_class.items()):
        tiles = []
        for place in np.unique(np.linspace(0, len(samples) - 1, min(wanted, len(samples))).round()):
            for view in views:
                spec = replace(common, views=(view,))
                try:
                    sample = samples[int(place)]
                    if reading.is_tiled:
                        tiles.append(_slide(sample, spec, SLIDE_SIDES[shown > 4]))
                    else:
                        tiles.append(_tile(sample, spec, bool(backbones), label))
                except UnreadableError as error:
                    skipped[samples[int(place)].id] = str(error)
        if tiles:
            drawn = f"{wanted} of " * (wanted < len(samples))
            sections[f"{label or 'unlabelled'} ({drawn}{len(samples)})"] = tiles
    report_skipped(skipped)
    if not sections:
        raise FeaturebankError("No sample could be read, so there is nothing to draw.")
    steps = ["resized", *(short_name([step]) for step in filters)]
    draw_sheet(sections, ["tissue", "tiles"] if reading.is_tiled else steps, output)
    return output


def _check_replaceable(output: Path, samples: list[Sample]) -> None:
    if output.is_file() and not is_sheet(output):
        sources = (source for sample in samples for source in sample.views.values())
        files = (file for source in sources for file in (*source.files, *source.masks))
        if any(
            file.name.lower() == output.name.lower() and output.samefile(file) for file in files
        ):
            raise FeaturebankError(f"{output} is one of the data's own files. Choose another -o.")


def middle_frame(sample: Sample, spec: FeatureSpec) -> tuple[Frame, int]:
    """The frame that stands for a sample, and how many frames its row is made from."""
    source, reading = view_source(sample, spec.views[0], spec)
    with warnings.catch_warnings(action="ignore"):
        numbers = frame_numbers(source, reading) if sample.frame is None else [sample.frame]
        [frame] = read_frames(source, reading, [numbers[len(numbers) // 2]])
    return frame, len(numbers)


def _tile(sample: Sample, spec: FeatureSpec, for_network: bool, section: str) -> Tile:
    frame, count = middle_frame(sample, spec)
    plain = resized(frame, spec.size, crop=for_network)
    steps = [
        network_image(apply_filters(plain, spec.filters[:n])) for n in range(len(spec.filters) + 1)
    ]
    if not for_network:
        steps = [np.dstack([to_levels(luminance(step / 255))] * 3) for step in steps]
    label = "|".join(present_in(sample.label))[:30]
    details = [label * (label != section), spec.views[0], f"middle of {count} frames" * (count > 1)]
    return Tile(sample.id, ", ".join(filter(None, details)), steps)


def _slide(sample: Sample, spec: FeatureSpec, side: int) -> Tile:
    """Its tissue with the grid, and some of its tiles as they are prepared."""
    across, mosaic = max(1, side // spec.size), Image.new("RGB", (side, side), "white")
    with opened(sample.source) as slide:
        tiles, tiling = lay_out(slide, spec.reading)
        if is_checked := len(tiles) <= MOST_CHECKED:
            tiles = tiles.take(np.array([n for n, _ in sharp_tiles(slide, tiles, spec.size)], int))
        some = tiles.take(np.array(evenly_spaced(len(tiles), across**2), int))
        for place, (_, frame) in enumerate(sharp_tiles(slide, some, spec.size)):
            pixels = network_image(apply_filters(frame, spec.filters))
            mosaic.paste(
                Image.fromarray(pixels), (place % across * spec.size, place // across * spec.size)
            )
        detail = (
            f"{'up to ' * (not is_checked)}{len(tiles):,} tiles; {slide.microns:.3g} µm a pixel"
        )
    picture = tissue_picture(tiling.overview, tiling.tissue, tiles.boxes)
    fitted = ImageOps.pad(picture, (side, side), Image.Resampling.LANCZOS, "white")
    return Tile(sample.id, detail, [np.asarray(fitted), np.asarray(mosaic)])
