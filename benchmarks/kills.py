"""Kill real `extract` processes at random moments, and check the bank after each.

    python -m benchmarks.kills [--kills 100]

Each round adds files and a feature set to a small bank, through kill after kill, until a run
finishes. The result must equal an uninterrupted run's, row for row.
"""

import argparse
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from itertools import cycle
from pathlib import Path

import numpy as np
from PIL import Image

import featurebank
from benchmarks.common import show

# The command line, with small pieces, so that a short run writes many. It kills itself at the
# audit event that it is given: just before the bank's rename, or just after, on clearing up.
PROGRAM = """
import os, signal, sys
import featurebank.extract.pieces
from featurebank.commands import main

featurebank.extract.pieces.PIECE_ROWS = 10
fatal = sys.argv.pop(1)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background shell switches it off

def audit(event, arguments):
    if event == fatal == "os.rename" and str(arguments[1]).endswith("bank.h5"):
        os.kill(os.getpid(), signal.SIGKILL)
    if event == fatal == "os.remove" and os.path.basename(arguments[0]).startswith("piece-"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(audit)
main()
"""
OPTIONS = ["--texture", "glcm", "--augment", "1", "--jobs", "1"]


def contents(path):
    bank = featurebank.open_bank(path)
    arrays = [bank.features(name) for name in bank.sets]
    arrays += [
        bank.features(name, augmented=True) for name in bank.sets if bank.sets[name].augmentations
    ]
    arrays += [bank.facts(name, "signature") for name in bank.sets]
    return bank.ids.tolist(), bank.labels.tolist(), list(bank.sets), [a.tobytes() for a in arrays]


def add_pictures(folder, numbers):
    for number in numbers:
        path = folder / "ab"[number % 2] / f"{number}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(number).integers(0, 256, (64, 64), np.uint8)).save(
            path
        )


def survive(folder, kills, pictures=150, seed=0):
    """Counts of what happened. Any damage or differing row raises AssertionError."""
    data, first, bank = folder / "data", folder / "first.h5", folder / "bank.h5"
    add_pictures(data, range(20))
    featurebank.extract_features(data, first, texture="glcm9")
    add_pictures(data, range(20, pictures))

    def start(fatal="none"):
        command = [sys.executable, "-c", PROGRAM, fatal, "extract", data, "-o", bank, *OPTIONS]
        return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)

    shutil.copy(first, bank)
    began = time.perf_counter()
    assert start().wait() == 0
    whole_run, before, after = time.perf_counter() - began, contents(first), contents(bank)

    rng, counts = np.random.default_rng(seed), Counter()
    ways = cycle(["SIGKILL", "SIGINT", "SIGKILL", "SIGKILL", "os.rename", "os.remove"])
    shutil.copy(first, bank)
    while counts["kills"] < kills:
        way = next(ways)
        process = start(way)
        if way.startswith("SIG"):
            time.sleep(rng.uniform(0.15, 0.75) * whole_run)
            process.send_signal(getattr(signal, way))
        if process.wait() != 0:
            counts.update(["kills", way])
        assert contents(bank) in (before, after), f"{way} left a bank that is neither old nor new"
        if contents(bank) == after or counts["kills"] == kills:
            assert start().wait() == 0 and contents(bank) == after
            assert not list(folder.glob(".bank.h5.work/*"))
            counts["rounds finished"] += 1
            shutil.copy(first, bank)
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=100)
    with tempfile.TemporaryDirectory() as folder:
        counts = survive(Path(folder), parser.parse_args().kills)
    show(sorted(counts.items()), ["Survived, with no damaged bank and no differing row", "Count"])


if __name__ == "__main__":
    main()
