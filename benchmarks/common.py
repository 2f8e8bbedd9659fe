"""What the benchmarks share."""

import io
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
import psutil
from tabulate import tabulate

import featurebank
from featurebank.bank.layout import FeatureSet, Index, texts
from featurebank.bank.writer import write_bank
from featurebank.support.files import cache_folder

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
FIRST_RELEASE = "dce5f72"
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


def first_release(folder):
    """Its source, from this clone's history."""
    archive = subprocess.check_output(
        ["git", "archive", FIRST_RELEASE], cwd=Path(__file__).parents[1]
    )
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        files.extractall(folder / "first-release", filter="data")
    return folder / "first-release"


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
        name: FeatureSet(None, tuple(f"x{n}" for n in range(matrix.shape[1])))
        for name, matrix in matrices.items()
    }
    arrays = {n: {"values": np.asarray(m, np.float32)} for n, m in matrices.items()}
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


def measured(*arguments):
    """Wall seconds, and the peak bytes of all its processes, with shared pages counted once."""
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            family = [member.memory_full_info() for member in (process, *process.children(True))]
            peak = max(peak, sum(getattr(memory, "pss", memory.rss) for memory in family))
        time.sleep(0.25)
    if process.returncode:
        sys.exit(f"{arguments} failed.")
    return time.perf_counter() - start, peak


def alternating(runs, *contenders):
    """The median seconds of each. A contender is a function that gives the seconds of one run."""
    rounds = []
    for _ in range(runs):
        rounds.append([contender() for contender in contenders])
        print("Seconds:", *(f"{seconds:.1f}" for seconds in rounds[-1]), file=sys.stderr)
    return [median(times) for times in zip(*rounds, strict=True)]


def repeated(files, folder, count):
    """That many files under new names and with other bytes, so that none is known as a copy."""
    for number, file in enumerate(islice(cycle(sorted(files)), count)):
        copy = folder / file.parent.name / f"{number:06}{file.suffix}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes() + str(number).encode())
    return folder


def overlapping_classes(path, rows, width, seed=0):
    """A generated bank of four classes, with four rows to a patient."""
    rng, patient = np.random.default_rng(seed), np.arange(rows) // 4
    centres = np.random.default_rng(0).normal(size=(4, width)) * 1.5 / np.sqrt(width)
    values = rng.standard_normal((rows, width), np.float32)
    values += centres.astype(np.float32)[patient % 4]
    return made_bank(path, values, patient % 4, [f"{seed}-{p}" for p in patient])


def ratio_row(work, baseline, theirs, ours, quality):
    times = [f"{seconds:.{0 if seconds >= 10 else 1}f} s" for seconds in (theirs, ours)]
    ratio = theirs / ours
    return [work, baseline, *times, f"{ratio:.{2 if ratio < 10 else 1}f}x", quality]


def show(rows, headers):
    print(tabulate(rows, headers, "github", disable_numparse=True), end="\n\n", flush=True)
