"""lazypredict on each fold: python -m benchmarks.baselines.lazy TASK.npz OUT.json

It runs as `pip install lazypredict` leaves it, without the boosters that it would find here.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from lazypredict.Supervised import CLASSIFIERS, LazyClassifier

SCIKIT_LEARNS = [kind for _, kind in CLASSIFIERS if kind.__module__.startswith("sklearn.")]


def accuracies(X, y, held_out, classifiers):
    lazy = LazyClassifier(classifiers=classifiers)
    return lazy.fit(X[~held_out], X[held_out], y[~held_out], y[held_out])[0]["Accuracy"]


def main(task, output):
    task = np.load(task)
    X, y, fold = pd.DataFrame(task["X"]).add_prefix("x"), task["y"], task["fold"]
    # In halves, so that five folds keep an even number of cores busy.
    found = Parallel(-1)(
        delayed(accuracies)(X, y, fold == number, SCIKIT_LEARNS[half::2])
        for half in (0, 1)
        for number in np.unique(fold)
    )
    pd.concat(found).groupby(level=0).mean().to_json(output)


if __name__ == "__main__":
    main(*sys.argv[1:])
