"""`sweep`: compare candidates on a bank."""

from typing import TYPE_CHECKING

from featurebank.bank.reader import Bank
from featurebank.options.calls import SweepCall, takes
from featurebank.workflows.common.workers import warm_up

if TYPE_CHECKING:
    from featurebank.score.results import Results


@takes(SweepCall)
def sweep(call: SweepCall) -> "Results":
    """Compare every combination of features, selection, balancing and head on the same folds.

    `bank` is a Bank or its path. The results go to the folder `output`, or else to `results`.
    """
    warm_up(bank := Bank(call.bank), call)
    from featurebank.workflows.common.comparison import compare_bank

    return compare_bank("sweep", bank, call)
