"""Computing a saved model's features for new files, through the code that made its bank."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

import numpy as np

from featurebank.bank.layout import PICTURE_FACTS, FeatureSet
from featurebank.bank.parts import Parts
from featurebank.data import Inventory
from featurebank.data.sample import Sample
from featurebank.errors import UsageError
from featurebank.extract.encoders import Encoder, encoder_for
from featurebank.extract.pipeline import check_strict, compute_rows, nothing_usable, report_skipped
from featurebank.extract.plan import search_reading
from featurebank.extract.precision import for_stored_set
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec, Reading
from featurebank.support.loaded import Loaded

T = TypeVar("T")


@dataclass(frozen=True)
class Replayed(Generic[T]):
    samples: list[Sample]
    features: dict[str, np.ndarray]  # by set
    from_parts: list[dict[str, T]]  # for each sample, by set
    facts: dict[str, np.ndarray]  # as the first set reads the files
    skipped: dict[str, str]


def replay(
    sets: Mapping[str, FeatureSet],
    inventory: Inventory,
    options: RuntimeOptions,
    digest: Callable[[str, Parts], T],
    loaded: Loaded,
) -> Replayed[T]:
    """Parts are large, so only what `digest` makes of a set's name and parts is kept.

    The networks stay in `loaded`, for the next call with the same sets.
    """
    with loaded.lock:  # a runtime serves one thread at a time
        encoders = _encoders(sets, len(inventory.samples) == 1, options, loaded)
        return _computed(encoders, inventory, options, digest)


def _encoders(
    sets: Mapping[str, FeatureSet], is_single: bool, options: RuntimeOptions, loaded: Loaded
) -> dict[str, Encoder]:
    encoders = {}
    for name, spec in _specs(sets).items():
        alone = is_single and not spec.reading.is_tiled
        key = name, alone, options.device, options.precision, options.jobs, options.cluster
        if key not in loaded or _given(options) not in ([], _given(loaded[key].options)):
            if options.precision == "int8" and spec.network and spec.network.precision != "int8":
                raise UsageError(
                    "This model was not trained on int8 features. Leave out --precision."
                )
            here = for_stored_set(spec, options)
            is_stand_in = here != spec and options.precision == "auto"
            own = replace(options, precision="fp32") if is_stand_in else options
            encoder = encoder_for(here, own, replace(sets[name], spec=here))
            encoder.alone = alone
            encoder.check_files()
            loaded[key] = encoder
        encoders[name] = loaded[key]
    return encoders


def _computed(
    encoders: Mapping[str, Encoder],
    inventory: Inventory,
    options: RuntimeOptions,
    digest: Callable[[str, Parts], T],
) -> Replayed[T]:
    skipped = dict(inventory.skipped)
    check_strict(options, skipped)
    jobs = [(s, 0, tuple(encoders)) for s in inventory.samples if s.id not in skipped]
    features: dict[tuple[str, str], np.ndarray] = {}
    facts: dict[str, Mapping[str, np.ndarray]] = {}
    digested: dict[str, dict[str, T]] = defaultdict(dict)
    for encoded in compute_rows(jobs, encoders, options, skipped):
        digested[encoded.id] |= {name: digest(name, parts) for name, parts in encoded.parts.items()}
        features |= {(name, encoded.id): rows[0] for name, rows in encoded.features.items()}
        facts.setdefault(encoded.id, encoded.facts)

    report_skipped(skipped)
    samples = [sample for sample in inventory.samples if sample.id not in skipped]
    if not samples:
        raise nothing_usable(skipped)
    return Replayed(
        samples,
        {name: np.stack([features[name, s.id] for s in samples]) for name in encoders},
        [digested[sample.id] for sample in samples],
        {f: np.stack([facts[s.id][f] for s in samples]) for f in PICTURE_FACTS if encoders},
        skipped,
    )


def _given(options: RuntimeOptions) -> list[object]:
    return [getattr(each, "value", each) for each in options.weights]


def _specs(sets: Mapping[str, FeatureSet]) -> dict[str, FeatureSpec]:
    return {name: replace(held.spec, augment=0) for name, held in sets.items() if held.spec}


def search_for(sets: Mapping[str, FeatureSet]) -> Reading:
    """How to search a folder for the samples that these sets describe."""
    specs = list(_specs(sets).values())
    views = {view for spec in specs for view in spec.views}
    reading = specs[0].reading
    if len(views) == 1 and views != {""}:
        return replace(reading, plane=views.pop())
    return search_reading(reading)
