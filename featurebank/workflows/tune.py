"""`tune`: search one head's settings on a bank."""

from typing import TYPE_CHECKING

from featurebank.bank.reader import Bank
from featurebank.options.calls import TuneCall, takes
from featurebank.workflows.common.workers import warm_up

if TYPE_CHECKING:
    from featurebank.score.results import Results


@takes(TuneCall)
def tune_head(call: TuneCall) -> "Results":
    """Search a head's settings on inner folds, and score the search on outer ones.

    `bank` is a Bank or its path. The results go to the folder `output`, or else to `results`.
    """
    warm_up(bank := Bank(call.bank), call)
    from featurebank.workflows.common.comparison import compare_bank

    return compare_bank("tune", bank, call)
