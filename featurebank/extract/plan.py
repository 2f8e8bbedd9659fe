"""From the user's options to named specs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace

from featurebank.bank.layout import FeatureSet
from featurebank.data.names import PLANES
from featurebank.data.pixels import check_reading, kind_of
from featurebank.data.sample import Inventory, Sample
from featurebank.data.slides import TILE_MICRONS
from featurebank.data.views import plane_in, plane_of
from featurebank.errors import FeaturebankError, UsageError
from featurebank.extract.encoders.backbones import DEFAULT_BACKBONE, find_backbone, set_name
from featurebank.extract.encoders.choosing import choose_network
from featurebank.extract.encoders.texture import FETAL_HEART_NAMES
from featurebank.extract.filters import parse_filters, short_name
from featurebank.extract.pooling import check_pool
from featurebank.options import ExtractOptions, ViewOptions, check_set_name, flag
from featurebank.spec import (
    AUTO,
    EVEN,
    PER_FILE,
    FeatureSpec,
    Reading,
    Texture,
    gives_rows_of,
    spec_differences,
)

TEXTURE_SIZE = 256
TEXTURES = {"glcm": Texture(), "glcm9": Texture(features=FETAL_HEART_NAMES)}


def reading_of(options: ViewOptions) -> Reading:
    chosen = {each.name: getattr(options, each.name) for each in fields(Reading) if each.compare}
    return check_reading(Reading(**chosen))


def kept_reading(options: ExtractOptions, stored: Mapping[str, FeatureSet]) -> Reading:
    """A stored set's tiles, and with --per-frame its volumes, decide which samples there are."""
    specs = (stored[name].spec for name in set_names(options) if name in stored)
    kept, reading = [spec.reading for spec in specs if spec], reading_of(options)
    any_kept = kept or [held.spec.reading for held in stored.values() if held.spec]
    if any_kept and options.tile_microns is None:
        reading = replace(reading, tile_microns=any_kept[0].tile_microns)
    is_first = any(each.volumes == "first" for each in kept)
    return replace(reading, volumes="first" if is_first else options.volumes)


def backbones_of(options: ViewOptions) -> tuple[str, ...]:
    default = () if options.texture else (DEFAULT_BACKBONE,)
    return tuple(dict.fromkeys(options.backbone)) or default


def search_reading(reading: Reading) -> Reading:
    """A sample has all of its planes whichever is used, so that one bank can hold each of them."""
    return reading if reading.per_frame else replace(reading, plane="acquired")


def views_of(samples: Sequence[Sample], reading: Reading) -> tuple[tuple[str, ...], Reading]:
    """The planes to read, and how: an exam that has a file per plane needs no reslicing."""
    if any(sample.source.is_slide for sample in samples):
        return ("",), _of_slides(reading)
    if reading.tiles:
        raise UsageError(
            "--tiles is for slides, and these are none. If they are, add --tile-microns."
        )
    reading = replace(reading, tile_microns=0)
    counts = Counter(tuple(sorted(sample.views)) for sample in samples)
    views = counts.most_common(1)[0][0] if counts else ("",)
    if views == ("",):
        if 2 * sum(_is_only_named(sample, reading.plane) for sample in samples) <= len(samples):
            return views, reading
        views = (reading.plane,)
    if reading.plane == "acquired":
        return views, reading
    if reading.plane not in views:
        raise UsageError(f"These exams have no {reading.plane} plane, only {', '.join(views)}.")
    return (reading.plane,), replace(reading, plane="acquired")


def _of_slides(reading: Reading) -> Reading:
    tiled = Reading(tile_microns=reading.tile_microns, tiles=reading.tiles)
    if other := [name for name, value in vars(reading).items() if value != vars(tiled)[name]]:
        raise UsageError(
            f"{flag(other[0])} is not for slides. They take --tile-microns and --tiles."
        )
    return replace(tiled, window=PER_FILE, tile_microns=reading.tile_microns or TILE_MICRONS)


def _is_only_named(sample: Sample, plane: str) -> bool:
    """Whether its path names the plane, in a format that has no orientation of its own."""
    if not (file := sample.source.file):
        return False
    is_named = plane in PLANES and plane in (plane_in(sample.id), plane_of(file))
    return is_named and kind_of(file) not in ("dicom", "volume")


def set_names(options: ExtractOptions) -> dict[str, str]:
    """The name of each set, with its backbone or texture. Checks all that needs no data."""
    check_pool(options.pool)
    backbones = backbones_of(options)
    for backbone in backbones:
        if not find_backbone(backbone).has_logits and options.readout == "logits":
            raise UsageError(f"{backbone} has no ImageNet logits. Use --readout depths or final.")
    if options.weights and len(options.weights) != len(backbones):
        raise UsageError("Give one --weights file for each --backbone, in the same order.")
    if (options.mean or options.std) and len(backbones) != 1:
        raise UsageError(
            "--mean and --std describe one --backbone. Extract it in a call of its own."
        )

    filters = parse_filters(options.preprocess)
    filtered = f"@{short_name(filters)}" if filters else ""
    readout = "" if options.readout == "depths" else f":{options.readout}"
    names = {set_name(b) + filtered + readout: b for b in backbones}
    if len(names) < len(backbones):
        raise UsageError("Two of these backbones would share a name. Extract one with --name.")
    if options.texture:
        names[options.texture + filtered] = options.texture
    if options.name is None:
        return names
    if len(names) > 1:
        raise UsageError("--name names one feature set. Extract each in a call of its own.")
    check_set_name(options.name)
    return {options.name: next(iter(names.values()))}


def plan_specs(
    options: ExtractOptions, found: Inventory, stored: Mapping[str, FeatureSet]
) -> dict[str, FeatureSpec]:
    tiled = replace(reading_of(options), tile_microns=kept_reading(options, stored).tile_microns)
    (views, reading), pool = views_of(found.samples, tiled), check_pool(options.pool)
    if reading.is_tiled:
        if pool.startswith(EVEN):
            raise UsageError("A slide's tiles are pooled by --pool mean or max.")
        pool = "mean" if pool == AUTO else pool  # a maximum would tell how much tissue there is
    common = FeatureSpec(
        size=options.size or TEXTURE_SIZE,
        reading=replace(reading, slicings=found.slicings),
        filters=parse_filters(options.preprocess),
        pool=pool,
        views=views,
        augment=options.augment,
    )
    files = dict(zip(backbones_of(options), options.weights, strict=False))
    specs = {}
    for name, source in set_names(options).items():
        old = stored[name].spec if name in stored else None
        if source == options.texture:
            spec = replace(common, texture=TEXTURES[source])
        else:
            network, size = choose_network(source, options, files.get(source), old)
            spec = replace(common, network=network, size=size)
        spec = spec.following(old)
        if name in stored and not gives_rows_of(old, spec):
            raise FeaturebankError(
                f"The bank's '{name}' was made another way ({spec_differences(old, spec)}). Repeat "
                "the same options to extend it, or add --name NAME to keep both."
            )
        specs[name] = spec
    return specs
