"""Time and peak memory of whole commands on a generated bank, and the scan of many files.

    python -m benchmarks.scale [--rows 1000000] [--width 384] [--heads logistic,ridge]

Memory is the largest sum over the command's processes, with shared pages counted once (Linux).
"""

import argparse
import tempfile
import time
from pathlib import Path

from benchmarks.common import measured, overlapping_classes, show
from featurebank.data import Choices, find_samples
from featurebank.spec import Reading

PARTS, CLASSES, FILES = 4, 4, 100_000


def cost(*arguments):
    seconds, peak = measured("-m", "featurebank", *arguments)
    return [f"{seconds:.0f} s", f"{peak / 1e9:.1f} GB"]


def scan_seconds(folder):
    for number in range(FILES):
        file = folder / f"class{number % CLASSES}" / f"patient{number % 1000}" / f"{number}.png"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    start = time.perf_counter()
    assert len(find_samples(folder, Choices(), Reading()).samples) == FILES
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
            overlapping_classes(folder / f"{n}.h5", arguments.rows // PARTS, arguments.width, n)
            for n in range(PARTS)
        ]
        rows = [
            [f"`merge` of {PARTS} banks", *cost("merge", *parts, "-o", bank)],
            ["`info`", *cost("info", bank)],
            ["`export` to Parquet", *cost("export", bank, "-o", folder / "table.parquet")],
            [
                f"`sweep --heads {arguments.heads}`, with its report",
                *cost("sweep", bank, "-o", folder / "out", "--heads", arguments.heads),
            ],
            [f"Scanning {FILES:,} files", f"{scan_seconds(folder / 'data'):.1f} s", ""],
        ]
    show(rows, [f"{arguments.rows:,} rows by {arguments.width:,} columns", "Time", "Peak memory"])


if __name__ == "__main__":
    main()
