"""Time and peak memory of whole commands on a generated bank, and the scan of many files.

    python -m benchmarks.scale [--rows 1000000] [--width 384] [--heads logistic,ridge]

Memory is the largest sum over the command's processes, with shared pages counted once (Linux).
"""

import argparse
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import made_bank, show
from featurebank.data import Selection, find_samples
from featurebank.spec import Reading

PARTS, CLASSES, FILES = 4, 4, 100_000


def measured(*arguments):
    start, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "featurebank", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in family))
        time.sleep(0.25)
    assert process.returncode == 0
    return [f"{time.perf_counter() - start:.0f} s", f"{peak / 1e9:.1f} GB"]


def part(path, rows, width, seed):
    """Overlapping classes, and four rows to a patient."""
    rng, patient = np.random.default_rng(seed), np.arange(rows) // 4
    centres = np.random.default_rng(0).normal(size=(CLASSES, width)) * 1.5 / np.sqrt(width)
    values = rng.standard_normal((rows, width), np.float32)
    values += centres.astype(np.float32)[patient % CLASSES]
    return made_bank(path, values, patient % CLASSES, [f"{seed}-{p}" for p in patient])


def scan_seconds(folder):
    for number in range(FILES):
        file = folder / f"class{number % CLASSES}" / f"patient{number % 1000}" / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    start = time.perf_counter()
    assert len(find_samples(folder, Selection(), Reading()).samples) == FILES
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--width", type=int, default=384)
    parser.add_argument("--heads", default="logistic,ridge")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        bank = folder / "bank.h5"
        parts = [
            part(folder / f"{n}.h5", arguments.rows // PARTS, arguments.width, n)
            for n in range(PARTS)
        ]
        rows = [
            [f"`merge` of {PARTS} banks", *measured("merge", *parts, "-o", bank)],
            ["`info`", *measured("info", bank)],
            ["`export` to Parquet", *measured("export", bank, "-o", folder / "table.parquet")],
            [
                f"`sweep --heads {arguments.heads}`, with its report",
                *measured("sweep", bank, "-o", folder / "out", "--heads", arguments.heads),
            ],
            [f"Scanning {FILES:,} files", f"{scan_seconds(folder / 'data'):.1f} s", ""],
        ]
    show(rows, [f"{arguments.rows:,} rows by {arguments.width:,} columns", "Time", "Peak memory"])


if __name__ == "__main__":
    main()
