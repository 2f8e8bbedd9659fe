"""The cost of extreme inputs, each beside an ordinary one of its kind.

python -m benchmarks.limits
"""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import measured, show
from featurebank.data.walk import MOST_DEPTH

SEARCH = (
    "import pathlib, sys; from featurebank import data, spec; "
    "data.find_samples(pathlib.Path(sys.argv[1]), data.Choices(), spec.Reading())"
)


def table(folder, columns, suffix):
    values = np.random.default_rng(0).normal(size=(100, columns)).round(4)
    ids, path = [f"s{row}" for row in range(100)], folder / f"table{columns}{suffix}"
    if suffix == ".npz":
        np.savez(path, values=values.astype(np.float32), ids=ids)
    else:
        pd.DataFrame(values, pd.Index(ids, name="id")).add_prefix("x").to_csv(path)
    return measured("-m", "featurebank", "import", path, "-o", f"{path}.h5")


def tree(folder, depth):
    root = folder / f"tree{depth}"
    for patient in range(200):
        own = root / "ab"[patient % 2] / f"patient{patient}" / ("d/" * (depth - 2))
        own.mkdir(parents=True)
        for number in range(10):
            (own / f"{number}.png").touch()
    return measured("-c", SEARCH, root)


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        small = table(folder, 10, ".csv")
        costs = {
            "100 x 50,000 CSV, beside 100 x 10": (table(folder, 50_000, ".csv"), small),
            "The same as NPZ": (table(folder, 50_000, ".npz"), small),
            f"200 folders {MOST_DEPTH} deep, beside 8": (tree(folder, MOST_DEPTH), tree(folder, 8)),
        }
    rows = [
        [name, f"{time:.1f} s", f"{time / usual:.1f}x", f"{(peak - base) / 1e6:.0f} MB"]
        for name, ((time, peak), (usual, base)) in costs.items()
    ]
    show(rows, ["Input", "Time", "Ratio", "More memory"])


if __name__ == "__main__":
    main()
