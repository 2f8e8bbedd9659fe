"""How many workers a comparison gets, and starting them before scikit-learn has loaded here."""

import importlib

import psutil

from featurebank.bank.reader import Bank
from featurebank.compute.devices import cores
from featurebank.compute.processes import kept_pool
from featurebank.options import CompareOptions, SweepOptions

WORKER_BYTES = 400 * 10**6  # its libraries, and a head's working memory


def jobs_for(bank: Bank, options: CompareOptions) -> int:
    """Every worker holds a fold, so a large bank does not get all the cores of a large machine."""
    if options.jobs:
        return options.jobs
    features = filter(None, [*(options.features or bank.sets), options.against])
    widths = [
        sum(len(columns) * (1 + bank.sets[name].augmentations) for name, columns in sets)
        for sets in map(bank.locate, features)
    ]
    matrix = 4 * len(bank.index) * max(widths, default=0)
    room = psutil.virtual_memory().available // 2
    if isinstance(options, SweepOptions) and not options.heads and options.select == ("none",):
        room = min(room, 3 * matrix + 10**9)  # the default heads are quick, and gain little
    return min(cores(), max(2, room // (matrix + WORKER_BYTES)))


def warm_up(bank: Bank, options: CompareOptions) -> None:
    """They take as long to load their libraries as this process does, so all do it at once."""
    jobs = 0 if options.cluster else jobs_for(bank, options)
    for _ in range(jobs):
        kept_pool(jobs).submit(_load)


def _load() -> None:
    importlib.import_module("featurebank.classify.fitting")
