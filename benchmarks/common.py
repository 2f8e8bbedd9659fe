"""What the benchmarks share."""

import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

import featurebank
from featurebank.bank.layout import FeatureSet, Index, texts
from featurebank.bank.writer import write_bank
from featurebank.files import cache_folder

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
SETS = {
    "blood-cells": (DATA / "blood-cells" / "train", {}),
    "blood-cells-test": (DATA / "blood-cells" / "test", {}),
    "breast-ultrasound": (DATA / "breast-ultrasound", {}),
    "chest-xray": (
        DATA / "chest-xray",
        {"labels": DATA / "chest-xray" / "data.csv", "label_column": "sex"},
    ),
}


def real_bank(name, **options):
    """A bank of one of the public sets. It is kept in the cache, so it is extracted only once."""
    data, labelling = SETS[name]
    bank = cache_folder() / "benchmarks" / f"{name}.h5"
    return featurebank.extract_features(data, bank, **labelling, **options)


def made_bank(path, values, labels, groups=None, splits=None, columns=None, **more_sets):
    """A bank of generated features, as another program would write it."""
    blank = [""] * len(labels)
    described = {
        "id": [f"{Path(path).stem}/{row:07}" for row in range(len(labels))],
        "label": labels,
        "group": blank if groups is None else groups,
        "split": blank if splits is None else splits,
    }
    index = Index(
        {name: texts([str(value) for value in column]) for name, column in described.items()},
        {name: texts(list(column)) for name, column in (columns or {}).items()},
    )
    matrices = {"made": values, **more_sets}
    sets = {
        name: FeatureSet(None, tuple(f"x{n}" for n in range(matrix.shape[1])), np.empty(0))
        for name, matrix in matrices.items()
    }
    arrays = {f"features/{n}/values": np.asarray(m, np.float32) for n, m in matrices.items()}
    write_bank(Path(path), index, sets, arrays)
    return Path(path)


def timed(*arguments, **settings):
    """The wall seconds of a whole Python process."""
    start = time.perf_counter()
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, **settings)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr}")
    return time.perf_counter() - start


def show(rows, headers):
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n", flush=True)
