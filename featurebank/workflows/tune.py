"""`tune`: search one head's settings on a bank."""

from typing import TYPE_CHECKING

from featurebank.options import TuneOptions
from featurebank.options.calls import TuneCall, takes
from featurebank.workflows.common.from_bank import compare_bank

if TYPE_CHECKING:
    from featurebank.score.results import Results


@takes(TuneCall)
def tune_head(call: TuneCall) -> "Results":
    """Search a head's settings on inner folds, and score the search on outer ones.

    `bank` is a Bank or its path. The results go to the folder `output`, or else to `results`.
    """
    return compare_bank("tune", call, call.only(TuneOptions))
