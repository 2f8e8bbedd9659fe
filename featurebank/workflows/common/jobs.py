"""How many local workers a comparison gets. This module must not import scikit-learn."""

import joblib
import psutil

from featurebank.bank.reader import Bank
from featurebank.compute.processes import warm_up
from featurebank.options import CompareOptions, SweepOptions

WORKER_BYTES = 400 * 10**6  # its libraries, and a head's working memory


def start_workers(bank: Bank, options: CompareOptions) -> int:
    """Gives their number. They take seconds to get ready, so call this before other work."""
    jobs = options.jobs or _default_jobs(bank, options)
    if not options.cluster:
        warm_up(jobs, "featurebank.classify.fitting")
    return jobs


def _default_jobs(bank: Bank, options: CompareOptions) -> int:
    """Every worker holds a fold, so a large bank does not get all the cores of a large machine."""
    widths = [
        sum(
            len(columns) * (1 + bank.sets[name].augmentations)
            for name, columns in bank.locate(features)
        )
        for features in options.features or bank.sets
    ]
    matrix = 4 * len(bank.index) * max(widths, default=0)
    room = psutil.virtual_memory().available // 2
    if isinstance(options, SweepOptions) and not options.heads and options.select == ("none",):
        room = min(room, 3 * matrix + 10**9)  # the default heads are quick, and gain little
    return min(joblib.cpu_count(), max(2, room // (matrix + WORKER_BYTES)))
