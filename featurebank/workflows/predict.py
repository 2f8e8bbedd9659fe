"""`predict`: a saved model's answers for new files."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurebank.bank.layout import texts
from featurebank.classify.model import Evidence, Model
from featurebank.data import Inventory
from featurebank.data.imported import is_table, read_features
from featurebank.data.labels import choices_of
from featurebank.data.listed import Data, in_order, refuse_rows
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, log
from featurebank.extract.replay import Replayed
from featurebank.options import ColumnOptions, LabelOptions, PredictOptions
from featurebank.options.calls import PredictCall, takes
from featurebank.options.checking import checked, options_in
from featurebank.score.patients import patient_columns
from featurebank.support.csv_files import write_csv
from featurebank.targets import Answers
from featurebank.workflows.common.new_samples import (
    data_for,
    find_for,
    model_for,
    notes_on,
    rows_for,
    unlabelled,
)


@takes(PredictCall)
def predict(call: PredictCall) -> pd.DataFrame:
    """An answer, with its probabilities or interval, for each sample under `data`.

    One that fails gets only a note. `model` is a Model or its path. A CSV file is written only
    if `output` is given.
    """
    if call.output is not None:
        _check_replaceable(Path(call.output))
    model = model_for(call)
    data, replayed, rows = _computed(model, call)
    answers = model.answer(rows, model.logits_of(replayed.from_parts))
    answered = pd.DataFrame(
        {"id": [sample.id for sample in replayed.samples]}
        | model.target.columns(answers)
        | {"note": notes_on(model, rows)}
    )
    patients = texts([sample.group for sample in replayed.samples])
    if (model.takes_slides or _names_patients(call)) and patients.any():
        answered = answered.join(patient_columns(model.target, answers, patients))
    blank = dict.fromkeys(answered.select_dtypes(exclude="number"), "")
    skipped = [
        blank | {"id": id, "note": f"skipped: {why}"} for id, why in replayed.skipped.items()
    ]
    table = in_order(pd.concat([answered, pd.DataFrame(skipped)]), data)
    if call.output is not None:
        write_csv(table, Path(call.output))
    return table


def answers_for(model: Model, images: Any, options: dict[str, Any]) -> Answers:
    """With no place for a note, a sample that cannot be read is an error."""
    given = checked(options_in(PredictOptions), options | {"strict": True})
    _, replayed, rows = _computed(model, PredictCall(model, images, **given))
    if unusual := (notes_on(model, rows) != "").sum():
        log.warning("%d of these %d samples are unlike the training data.", unusual, len(rows))
    return model.answer(rows, model.logits_of(replayed.from_parts))


def _computed(model: Model, call: PredictCall) -> tuple[Data, Replayed[Evidence], np.ndarray]:
    refuse_rows(call.data, model.width, "`model.predict_features` answers them.")
    data, own = data_for(model, call.data), None
    # With nothing to compute, rows can be the samples.
    if not model.extracted and isinstance(data, Path) and is_table(data):
        own = read_features(data, ColumnOptions(id_column=call.table_id))
        ids = dict.fromkeys(row.id for row in own.described.rows)
        inventory = Inventory([Sample(id, {}) for id in ids])
    else:
        choices = unlabelled(call, grouped=model.takes_slides)
        if _names_patients(call):
            choices = choices_of(call.only(LabelOptions), call, data)
        inventory = find_for(model, data, choices, needs_labels=False, jobs=call.jobs)
    return data, *rows_for(model, inventory, call, own)


def _names_patients(call: PredictCall) -> bool:
    return call.only(LabelOptions) != LabelOptions()


def _check_replaceable(path: Path) -> None:
    """Earlier predictions may be replaced, but not a label table or a sweep's own predictions."""
    if path.is_dir():
        raise FeaturebankError(f"{path} is a folder. Give -o a file, such as predictions.csv.")
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(32)
        if start and not re.match(rb"id,predicted,((likeliest,)?p_|low,high,)", start):
            raise FeaturebankError(
                f"{path} holds something else than `predict` wrote. Choose another -o."
            )
