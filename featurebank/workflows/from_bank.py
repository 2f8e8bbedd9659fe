"""`sweep` and `tune`. They start their workers before they import scikit-learn themselves."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurebank.bank.reader import Bank
from featurebank.errors import UsageError
from featurebank.options import (
    CompareOptions,
    DataOptions,
    LabelOptions,
    SweepOptions,
    TuneOptions,
    check_names,
    pick,
)
from featurebank.support.files import PathLike
from featurebank.workflows.common.jobs import start_workers
from featurebank.workflows.common.provenance import provenance

if TYPE_CHECKING:
    from featurebank.score.results import Results


def sweep(bank: PathLike, output: PathLike | None = None, **options: Any) -> "Results":
    """Compare every combination of features, selection, balancing and head on the same folds.

    Takes the options of `featurebank sweep`, with underscores: `heads=["svm", "xgboost"]`.
    """
    return _from_bank("sweep", SweepOptions, bank, output, options)


def tune_head(
    bank: PathLike, head: str, output: PathLike | None = None, **options: Any
) -> "Results":
    """Search a head's settings on inner folds, and score the search on outer ones.

    Takes the options of `featurebank tune`, with underscores: `optimizer="tpe", budget=30`.
    """
    return _from_bank("tune", TuneOptions, bank, output, options | {"head": head})


def _from_bank(
    verb: str,
    kind: type[CompareOptions],
    path: PathLike,
    output: PathLike | None,
    given: dict[str, Any],
) -> "Results":
    check_names(given, kind, LabelOptions, DataOptions)
    options, labels = pick(kind, given), pick(LabelOptions, given)
    data = pick(DataOptions, given).data
    if options.thumbnails and not (data and Path(data).exists()):
        raise UsageError(
            "A bank holds no pictures. For --thumbnails, name their folder with --data."
        )
    bank = Bank(path)
    jobs = start_workers(bank, options)

    from featurebank.workflows.common.comparison import checked_heads, compare_into
    from featurebank.workflows.common.relabel import relabelled
    from featurebank.workflows.common.result_folder import choose_folder

    checked_heads(options)
    bank.index = relabelled(bank.index, labels)
    folder = choose_folder(output, "results", options.overwrite)
    origin = provenance([verb, bank.path.name], given, options, labels, DataOptions(data))
    return compare_into(folder, bank, options, origin, Path(data) if data else None, jobs)
