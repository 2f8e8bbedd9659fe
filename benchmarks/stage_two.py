"""Stage two against scikit-learn. Each function gives rows of the speed table."""

import json

import numpy as np
import pandas as pd

import featurebank
from benchmarks.common import alternating, ratio_row, real_bank, timed
from featurebank.cohort.folds import assign_folds

WIDE = "efficientnet_b0:final"  # 1,280 columns
SELECTING = """
import sys, numpy as np
from featurebank.select import ElasticNetSelector
task = np.load(sys.argv[1])
np.save(sys.argv[2], ElasticNetSelector().fit(task["X"], task["y"]).support_)
"""


def task(folder, features):
    """The blood cells' bank, and the same rows and folds in a file for the baseline."""
    bank = real_bank("blood-cells", backbone=features.partition(":")[0])
    y, fold = np.unique(bank.labels, return_inverse=True)[1], np.empty(len(bank.ids), int)
    for number, (_, held_out) in enumerate(featurebank.cv_folds(bank, features=features)):
        fold[held_out] = number
    inner = assign_folds(y, None, np.full(5, 0.2), 0)  # those of the selector on all rows
    np.savez(folder / "task.npz", X=bank.features(features), y=y, fold=fold, inner=inner)
    return bank.path, folder / "task.npz"


def race(folder, runs, baseline, features, verb, *options, theirs=()):
    """Both sides' median seconds, what the baseline found, and our leaderboard."""
    bank, file = task(folder, features)
    ours = [verb, bank, "--features", features, "-o", folder / "out", "--overwrite", *options]
    times = alternating(
        runs,
        lambda: timed(
            "-m", f"benchmarks.baselines.{baseline}", file, folder / "found.json", *theirs
        ),
        lambda: timed("-m", "featurebank", *ours),
    )
    found = json.loads((folder / "found.json").read_text())
    return times, found, pd.read_csv(folder / "out" / "leaderboard.csv")


def elasticnet(folder, runs):
    _, file = task(folder, WIDE)
    times = alternating(
        runs,
        lambda: timed("-m", "benchmarks.baselines.elasticnet", file, folder / "theirs.npy"),
        lambda: timed("-c", SELECTING, file, folder / "ours.npy"),
    )
    theirs, ours = (np.load(folder / name) for name in ("theirs.npy", "ours.npy"))
    overlap = (theirs & ours).sum() / (theirs | ours).sum()
    quality = f"{theirs.sum():,} and {ours.sum():,} columns; Jaccard {overlap:.3f}"
    yield ratio_row("ElasticNet selection", "`ElasticNetCV`", *times, quality)


def sweep(folder, runs):
    heads = ["logistic", "svm", "random-forest", "lightgbm"]
    options = ["--select=elasticnet", "--balance=smote", f"--heads={','.join(heads)}"]
    times, theirs, board = race(folder, runs, "sweep", WIDE, "sweep", *options)
    ours = board.set_index("head")["accuracy"]
    pairs = (f"{head} {100 * theirs[head]:.1f} and {100 * ours[head]:.1f}" for head in heads)
    work = "`sweep` with ElasticNet, SMOTE and four heads"
    yield ratio_row(work, "imbalanced-learn", *times, "accuracy: " + "; ".join(pairs))


def tune(folder, runs):
    for head in ("svm", "ridge", "logistic"):
        options = "tune", f"--head={head}", "--budget=50"
        times, theirs, board = race(folder, runs, "tune", WIDE, *options, theirs=[head])
        ours = board.set_index("optimizer")["balanced_accuracy"]["grey-wolf"]
        quality = f"balanced accuracy {100 * theirs:.1f} and {100 * ours:.1f}"
        yield ratio_row(f"`tune --head {head} --budget 50`", "Optuna", *times, quality)


def lazypredict(folder, runs):
    times, theirs, board = race(folder, runs, "lazy", "dinov2_s", "sweep")
    best = max(theirs, key=theirs.get)
    quality = (
        f"best accuracy {100 * theirs[best]:.1f} (`{best}`, of {len(theirs)}) and "
        f"{100 * board['accuracy'][0]:.1f} (`{board['head'][0]}`)"
    )
    yield ratio_row("Default `sweep`", "lazypredict", *times, quality)
