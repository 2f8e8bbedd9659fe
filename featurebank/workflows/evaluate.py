"""`evaluate`: a saved model's score on a labelled second cohort."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from featurebank.classify.model import Model
from featurebank.cohort.columns import column_values
from featurebank.data.labels import Choices, choices_of
from featurebank.data.listed import Data, as_data, name_of
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, keeping_warnings
from featurebank.extract.fingerprints import as_read, described
from featurebank.options import LabelOptions, PredictOptions
from featurebank.options.calls import EvaluateCall, takes
from featurebank.options.provenance import provenance
from featurebank.report.output import write_results
from featurebank.score.results import Results
from featurebank.score.second_cohort import check_labels, score_cohort
from featurebank.workflows.common.new_samples import find_for, model_for, rows_for
from featurebank.workflows.common.result_folder import choose_folder, filling
from featurebank.workflows.common.thumbnails import thumbnails


@takes(EvaluateCall)
def evaluate(call: EvaluateCall) -> Results:
    """Score a saved model on the labelled samples under `data`, and write a report.

    `model` is a Model or its path. The results go to the folder `output`, or else to `evaluation`.
    """
    data = as_data(call.data)
    model = model_for(call)
    if not model.extracted:
        raise FeaturebankError(
            "This model has only imported features, so it cannot tell whether it was trained on "
            "these samples. Put both cohorts in one bank, and use `sweep --hold-out`."
        )
    folder = choose_folder(call.output, "evaluation", call.overwrite)
    saved = None if isinstance(call.model, Model) else Path(call.model).resolve()
    if saved and folder.resolve() in (saved, saved.parent):
        raise FeaturebankError(f"{folder} holds the model and its results. Choose another -o.")
    with keeping_warnings() as warnings:
        inventory = find_for(
            model, data, _choices(call, model, data), needs_labels=True, jobs=call.jobs
        )
        if not any(sample.label for sample in inventory.samples):
            warnings.clear()  # they would say that nothing is a class
            samples = [_by_folder(sample, model) for sample in inventory.samples]
            inventory = replace(inventory, samples=samples)
        check_labels(model, listed := as_read(described(inventory.samples), inventory))
    for column in call.by:
        column_values(listed, column)

    with filling(folder, call.overwrite) as (_, draft):
        replayed, rows = rows_for(model, inventory, call.only(PredictOptions))
        index = replace(
            as_read(described(replayed.samples), inventory),
            skipped=replayed.skipped,
            warnings=tuple(warnings),
        )
        origin = provenance(["evaluate", "model.fbm", name_of(data)], call.given, call)
        from_parts = model.logits_of(replayed.from_parts)
        results = score_cohort(model, index, rows, from_parts, replayed.facts, call, origin)
        pictures = None
        if call.thumbnails and (spec := next(iter(model.extracted.values())).spec):
            found = dict(zip(index.ids, replayed.from_parts, strict=True))
            pictures = thumbnails(
                replayed.samples, spec, model, lambda id: found[id][model.reads[0]]
            )
        return write_results(results, folder, draft, pictures)


def _choices(call: EvaluateCall, model: Model, data: Data) -> Choices:
    """The column that the model learnt from, if the table has one of that name."""
    heading, options = model.description.label_column, call.only(LabelOptions)
    if heading and call.labels and not (call.label_column or call.label_pattern):
        with suppress(FeaturebankError):
            return choices_of(replace(options, label_column=(heading,)), call, data)
    return choices_of(options, call, data)


def _by_folder(sample: Sample, model: Model) -> Sample:
    """A cohort of one class has one folder, which only the model's own names show to be a class."""
    folders = sample.id.casefold().split("/")[:-1]
    named = (name for name in model.target.folder_names if name.casefold() in folders)
    return replace(sample, label=next(named, ""))
