"""What `predict` and `evaluate` share: from new files to the rows that a model takes."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from featurebank.classify.model import Model
from featurebank.data import Choices, Inventory, find_samples
from featurebank.data.imported import FeatureTable
from featurebank.extract.replay import Replayed, replay, search_for
from featurebank.options import PredictOptions
from featurebank.spec import Reading
from featurebank.workflows.importing import imported_rows


def find_for(model: Model, data: Path, choices: Choices, needs_labels: bool) -> Inventory:
    reading = search_for(model.extracted) if model.extracted else Reading()
    return find_samples(data, choices, reading, needs_labels=needs_labels)


def rows_for(
    model: Model, inventory: Inventory, options: PredictOptions, own: FeatureTable | None = None
) -> tuple[Replayed, np.ndarray]:
    """Tables come first: what is wrong with them should not wait for the networks."""
    imported, lacking = imported_rows(model, inventory.samples, options, own)
    usable = [sample for sample in inventory.samples if sample.id not in lacking]
    inventory = replace(inventory, samples=usable, skipped=[*inventory.skipped, *lacking.items()])
    replayed = replay(model.extracted, inventory, options)
    ids = [sample.id for sample in replayed.samples]
    features = replayed.features | {
        name: rows.loc[ids].to_numpy() for name, rows in imported.items()
    }
    return replayed, np.hstack([features[each.name][:, each.columns] for each in model.inputs])
