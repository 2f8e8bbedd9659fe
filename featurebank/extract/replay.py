"""Computing a saved model's features for new files, through the code that made its bank."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from featurebank.bank.layout import PICTURE_FACTS, FeatureSet
from featurebank.data import Inventory
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError
from featurebank.extract.decode import Row, Skipped
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.encoders.weights import matching_weights
from featurebank.extract.pipeline import (
    compute_rows,
    local_options,
    report_notices,
    report_skipped,
    strict_error,
)
from featurebank.extract.plan import search_reading
from featurebank.options import RuntimeOptions
from featurebank.spec import FeatureSpec, Reading


@dataclass(frozen=True)
class Replayed:
    samples: list[Sample]
    features: dict[str, np.ndarray]  # by set
    facts: dict[str, np.ndarray]  # as the first set reads the files
    skipped: dict[str, str]


def replay(
    sets: Mapping[str, FeatureSet], inventory: Inventory, options: RuntimeOptions
) -> Replayed:
    specs = _specs(sets)
    passes: dict[object, dict[str, Encoder]] = defaultdict(dict)
    for name, spec in specs.items():
        if spec.network:
            matching_weights(spec.network, options.weights)
        stored = replace(sets[name], spec=spec)
        passes[spec.reading, spec.views][name] = Encoder(spec, local_options(options), stored)

    skipped = dict(inventory.skipped)
    if options.strict and skipped:
        raise strict_error(*inventory.skipped[0])
    rows: dict[str, Row] = {}
    for encoders in passes.values():
        jobs = [(s, 0, tuple(encoders)) for s in inventory.samples if s.id not in skipped]
        for outcome in compute_rows(jobs, encoders, options):
            if isinstance(outcome, Skipped):
                skipped[outcome.id] = outcome.reason
            else:
                row = rows.setdefault(outcome.id, outcome)
                row.features |= outcome.features
                row.notices |= outcome.notices

    report_notices(Counter(text for row in rows.values() for text in row.notices))
    report_skipped(skipped)
    samples = [sample for sample in inventory.samples if sample.id not in skipped]
    if not samples:
        raise FeaturebankError("No sample could be used.")
    return Replayed(
        samples,
        {name: np.stack([rows[s.id].features[name][0] for s in samples]) for name in specs},
        {f: np.stack([rows[s.id].facts[f] for s in samples]) for f in PICTURE_FACTS if specs},
        skipped,
    )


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
