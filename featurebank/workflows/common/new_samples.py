"""What `predict`, `explain` and `evaluate` share: from new files to the rows that a model takes."""

from dataclasses import replace
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd

from featurebank.bank.layout import FeatureSet
from featurebank.classify.model import Evidence, Model
from featurebank.classify.model_file import load_model
from featurebank.data import Choices, Inventory, find_samples
from featurebank.data.imported import FeatureTable, encode, read_features
from featurebank.data.listed import Data, Listed, as_data, is_one_picture
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, UsageError
from featurebank.extract.replay import Replayed, replay, search_for
from featurebank.options import ColumnOptions, FileOptions, PredictOptions
from featurebank.options.calls import Applying
from featurebank.options.checking import options_in
from featurebank.spec import EVEN, Reading
from featurebank.workflows.importing import table_rows


def model_for(call: Applying) -> Model:
    return call.model if isinstance(call.model, Model) else load_model(call.model, call.trust)


def data_for(model: Model, given: Any) -> Data:
    """To a model of volumes or clips, an array of pictures is one of those."""
    data, shape = as_data(given), getattr(given, "shape", ())
    if (
        isinstance(data, Listed)
        and len(shape) > 2
        and any(map(_takes_stacks, model.extracted.values()))
    ):
        first = next(iter(data.items.values()))
        if isinstance(first, np.ndarray) and (first.ndim == 2 or is_one_picture(first.shape)):
            return as_data([given])
    return data


def _takes_stacks(made: FeatureSet) -> bool:
    if not made.spec or made.spec.reading.per_frame:
        return False
    if made.spec.pool.startswith(EVEN):
        return made.spec.pool != f"{EVEN}1"
    return made.parts == "frames" or bool(made.spec.reading.slicings)


def unlabelled(call: Applying, grouped: bool = False) -> Choices:
    """A table of imported values may have a row per patient."""
    files = {name: getattr(call, name) for name in options_in(FileOptions)}
    return Choices(**files, ungrouped=not (grouped or call.table))


def find_for(
    model: Model, data: Data, choices: Choices, needs_labels: bool, jobs: int | None
) -> Inventory:
    reading = search_for(model.extracted) if model.extracted else Reading()
    return find_samples(data, choices, reading, needs_labels=needs_labels, jobs=jobs)


def rows_for(
    model: Model, inventory: Inventory, options: PredictOptions, own: FeatureTable | None = None
) -> tuple[Replayed[Evidence], np.ndarray]:
    """Tables come first: what is wrong with them should not wait for the networks."""
    imported, lacking = _imported_rows(model, inventory.samples, options, own)
    usable = [sample for sample in inventory.samples if sample.id not in lacking]
    inventory = replace(inventory, samples=usable, skipped=[*inventory.skipped, *lacking.items()])
    replayed = replay(model.extracted, inventory, options, model.evidence, model.loaded)
    ids = [sample.id for sample in replayed.samples]
    features = replayed.features | {
        name: rows.loc[ids].to_numpy() for name, rows in imported.items()
    }
    return replayed, np.hstack([features[each.name][:, each.columns] for each in model.inputs])


def notes_on(model: Model, rows: np.ndarray) -> np.ndarray:
    far = model.familiar.distances(rows) > model.familiar.margin * model.description.usual_distance
    return np.where(far, "unlike the training data", "")


def _imported_rows(
    model: Model, samples: list[Sample], options: PredictOptions, own: FeatureTable | None
) -> tuple[dict[str, pd.DataFrame], dict[str, str]]:
    """By set, the new samples' values of a model's imported features; and why some have none.

    `own` is a table that has been read already, and serves if the options name none.
    """
    sets = {part.name: part.made for part in model.inputs if part.name not in model.extracted}
    if not sets and options.table:
        raise UsageError("This model has no imported features. Leave out --table.")
    tables = [
        read_features(file, ColumnOptions(id_column=options.table_id)) for file in options.table
    ]
    tables = tables or ([own] if own else [])
    if sets and len(tables) not in (1, len(sets)):
        raise FeaturebankError(
            f"This model needs features that were imported: {', '.join(sets)}. Give the new "
            "samples' values with --table FILE, once for each set or once for all."
        )
    ids = [sample.id for sample in samples]
    values, lacking = {}, {}
    for (name, made), table in zip(sets.items(), cycle(tables)):
        rows = table_rows(table, samples)
        values[name] = pd.DataFrame(encode(table, made.names, rows), ids, list(made.names))
        gaps = values[name].isna()
        for id, column in gaps.idxmax(axis=1)[gaps.any(axis=1)].items():
            lacking[id] = f"its {column.partition('=')[0]} is empty or of a kind new to the model"
        lacking |= {ids[n]: f"it has no row in {table.file}" for n in np.flatnonzero(rows < 0)}
    return values, lacking
