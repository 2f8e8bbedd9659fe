"""`predict` and `evaluate`: a saved model on new files."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurebank.bank.layout import texts
from featurebank.classify.model import Model, load_model
from featurebank.cohort.cohort import column_values
from featurebank.data import Choices, Inventory, find_samples
from featurebank.data.imported import FeatureTable, is_table, read_features
from featurebank.data.labels import choices_of
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, keeping_warnings
from featurebank.extract.fingerprints import described
from featurebank.extract.replay import Replayed, replay, search_for
from featurebank.options import ColumnOptions, EvaluateOptions, PredictOptions, check_names, pick
from featurebank.report.output import write_results
from featurebank.score.breakdown import answer_columns
from featurebank.score.results import Results
from featurebank.score.second_cohort import class_codes, score_cohort
from featurebank.spec import Reading
from featurebank.support.csv_files import write_csv
from featurebank.support.files import PathLike
from featurebank.workflows.common.provenance import provenance
from featurebank.workflows.common.result_folder import choose_folder, filling
from featurebank.workflows.common.thumbnails import thumbnails
from featurebank.workflows.importing import imported_rows

# One held-out sample in a hundred lies beyond the usual distance; this is well beyond that.
UNUSUAL = 1.2


def predict(
    model: Model | PathLike, data: PathLike, output: PathLike | None = None, **options: Any
) -> pd.DataFrame:
    """A label and probabilities for each sample under `data`; one that fails gets only a note.

    Takes the options of `featurebank predict`. Writes a CSV file only if `output` is given.
    """
    check_names(options, PredictOptions)
    chosen = pick(PredictOptions, options)
    if output is not None:
        _check_replaceable(Path(output))
    loaded = model if isinstance(model, Model) else load_model(model)
    if not loaded.extracted and is_table(Path(data)):
        samples, values, reasons = _own_rows(loaded, Path(data), chosen)
    else:
        # A table may have a row per patient.
        choices = Choices(
            include=chosen.include, exclude=chosen.exclude, ungrouped=not chosen.table
        )
        replayed, values = _features(loaded, _find(loaded, data, choices, False), chosen)
        samples, reasons = replayed.samples, replayed.skipped

    distances = loaded.transform.distances(values, np.arange(len(values)))
    far = distances > UNUSUAL * loaded.description.usual_distance
    answered = pd.DataFrame(
        {"id": [sample.id for sample in samples]}
        | answer_columns(loaded.classes, loaded.answer(values))
        | {"note": np.where(far, "unlike the training data", "")}
    )
    skipped = [
        {"id": id, "predicted": "", "likeliest": "", "note": f"skipped: {why}"}
        for id, why in reasons.items()
    ]
    table = pd.concat([answered, pd.DataFrame(skipped)]).sort_values("id", ignore_index=True)
    if output is not None:
        write_csv(table, Path(output))
    return table


def evaluate(
    model: Model | PathLike, data: PathLike, output: PathLike | None = None, **options: Any
) -> Results:
    """Score a saved model on a labelled second cohort, and write a report.

    Takes the options of `featurebank evaluate`, with underscores.
    """
    check_names(options, EvaluateOptions)
    chosen = pick(EvaluateOptions, options)
    loaded = model if isinstance(model, Model) else load_model(model)
    if not loaded.extracted:
        raise FeaturebankError(
            "This model has only imported features, so it cannot tell whether it was trained on "
            "these samples. Put both cohorts in one bank, and use `sweep --hold-out`."
        )
    folder = choose_folder(output, "evaluation", chosen.overwrite)
    if not isinstance(model, Model) and folder.resolve() in (
        Path(model).resolve(),
        Path(model).resolve().parent,
    ):
        raise FeaturebankError(f"{folder} holds the model and its results. Choose another -o.")
    with keeping_warnings() as warnings:
        inventory = _find(loaded, data, choices_of(chosen, chosen), needs_labels=True)
    if not any(sample.label for sample in inventory.samples):
        warnings = []  # they would say that nothing is a class
        inventory = replace(inventory, samples=[_by_folder(s, loaded) for s in inventory.samples])
    class_codes(loaded, texts([sample.label for sample in inventory.samples]))
    for column in chosen.by:
        column_values(described(inventory.samples), column)

    with filling(folder, chosen.overwrite) as (_, draft):
        replayed, values = _features(loaded, inventory, chosen)
        index = replace(
            described(replayed.samples),
            skipped=replayed.skipped,
            groups_from=inventory.groups_from,
            unit=inventory.unit,
            warnings=tuple(warnings),
        )
        results = score_cohort(loaded, index, values, replayed.facts, chosen)
        results.summary |= provenance(
            ["evaluate", "model.fbm", Path(data).resolve().name], options, chosen
        )
        results.folder = folder
        spec = next(iter(loaded.extracted.values())).spec
        pictures = thumbnails(replayed.samples, spec) if chosen.thumbnails and spec else None
        write_results(results, draft, with_model=False, pictures=pictures)
    return results


def _by_folder(sample: Sample, model: Model) -> Sample:
    """A cohort of one class has one folder, which only the model's own names show to be a class."""
    folders = sample.id.casefold().split("/")[:-1]
    return replace(sample, label=next((c for c in model.classes if c.casefold() in folders), ""))


def _find(model: Model, data: PathLike, choices: Choices, needs_labels: bool) -> Inventory:
    reading = search_for(model.extracted) if model.extracted else Reading()
    return find_samples(Path(data), choices, reading, needs_labels=needs_labels)


def _features(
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
    return replayed, np.hstack([features[part.name][:, part.columns] for part in model.parts])


def _own_rows(
    model: Model, path: Path, options: PredictOptions
) -> tuple[list[Sample], np.ndarray, dict[str, str]]:
    """With no features to compute, a table's rows can be the samples."""
    table = read_features(path, ColumnOptions(options.table_id))
    samples = [Sample(id, {}) for id in dict.fromkeys(row.id for row in table.described.rows)]
    replayed, values = _features(model, Inventory(samples, [], {}, ""), options, table)
    return replayed.samples, values, replayed.skipped


def _check_replaceable(path: Path) -> None:
    """Earlier predictions may be replaced, but not a label table or a sweep's own predictions."""
    if path.is_dir():
        raise FeaturebankError(f"{path} is a folder. Give -o a file, such as predictions.csv.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(32)
        if start and not re.match(rb"id,predicted,(likeliest,)?p_", start):
            raise FeaturebankError(
                f"{path} holds something else than `predict` wrote. Choose another -o."
            )
