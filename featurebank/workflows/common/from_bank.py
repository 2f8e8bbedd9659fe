"""The start of `sweep` and `tune`, whose workers import scikit-learn while this process does."""

from pathlib import Path
from typing import TYPE_CHECKING

from featurebank.bank.reader import Bank
from featurebank.errors import UsageError
from featurebank.options import DataOptions, LabelOptions, SweepOptions, TuneOptions
from featurebank.options.calls import SweepCall, TuneCall
from featurebank.workflows.common.jobs import start_workers
from featurebank.workflows.common.result_folder import choose_folder

if TYPE_CHECKING:
    from featurebank.score.results import Results


def compare_bank(
    verb: str, call: SweepCall | TuneCall, options: SweepOptions | TuneOptions
) -> "Results":
    data = Path(call.data) if call.data else None
    if options.thumbnails and not (data and data.exists()):
        raise UsageError(
            "A bank holds no pictures. For --thumbnails, name their folder with --data."
        )
    bank, labels = Bank(call.bank), call.only(LabelOptions)
    jobs = start_workers(bank, options)

    from featurebank.workflows.common.comparison import checked_heads, compare_into
    from featurebank.workflows.common.provenance import provenance
    from featurebank.workflows.common.relabel import relabelled

    checked_heads(options)
    bank.index = relabelled(bank.index, labels)
    folder = choose_folder(call.output, "results", options.overwrite)
    origin = provenance([verb, bank.path.name], call.given, options, labels, call.only(DataOptions))
    return compare_into(folder, bank, options, origin, data, jobs)
