"""`tune`: search one head's settings on a bank."""

from featurebank.options.calls import TuneCall, takes
from featurebank.score.results import Results
from featurebank.workflows.common.comparison import compare_bank


@takes(TuneCall)
def tune_head(call: TuneCall) -> Results:
    """Search a head's settings on inner folds, and score the search on outer ones.

    `bank` is a Bank or its path. The results go to the folder `output`, or else to `results`.
    """
    return compare_bank("tune", call)
