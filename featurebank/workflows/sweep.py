"""`sweep`: compare candidates on a bank."""

from featurebank.options.calls import SweepCall, takes
from featurebank.score.results import Results
from featurebank.workflows.common.comparison import compare_bank


@takes(SweepCall)
def sweep(call: SweepCall) -> Results:
    """Compare every combination of features, selection, balancing and head on the same folds.

    `bank` is a Bank or its path. The results go to the folder `output`, or else to `results`.
    """
    return compare_bank("sweep", call)
