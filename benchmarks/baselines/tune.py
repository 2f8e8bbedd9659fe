"""A nested search with Optuna: python -m benchmarks.baselines.tune TASK.npz OUT.json HEAD"""

import json
import sys
from pathlib import Path

import numpy as np
import optuna
from joblib import Parallel, delayed
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.metrics import balanced_accuracy_score
from sklearn.model_selection import StratifiedKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

BUDGET = 50
DEFAULTS = {
    "svm": {"kernel": "rbf", "C": 10, "gamma": 0.3},
    "ridge": {"penalty": 0.3},
    "logistic": {"C": 0.1},
}


def pipeline(name, width, trial):
    """Over the ranges that featurebank searches."""
    if name == "ridge":
        head = RidgeClassifier(width * trial.suggest_float("penalty", 0.001, 100, log=True))
    elif name == "logistic":
        head = LogisticRegression(C=trial.suggest_float("C", 0.001, 1000, log=True), max_iter=500)
    else:
        kernel = trial.suggest_categorical("kernel", ["rbf", "linear"])
        C = trial.suggest_float("C", 0.01, 1000, log=True)
        C = C / width if kernel == "linear" else C  # the same as dividing the kernel
        head = SVC(
            kernel=kernel, C=C, gamma=trial.suggest_float("gamma", 0.01, 100, log=True) / width
        )
    return make_pipeline(StandardScaler(), head.set_params(class_weight="balanced"))


def search(name, X, y, seed):
    def objective(trial):
        model = pipeline(name, X.shape[1], trial)
        folds = StratifiedKFold(3, shuffle=True, random_state=0)
        return cross_val_score(model, X, y, cv=folds, scoring="balanced_accuracy").mean()

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed))
    study.enqueue_trial(DEFAULTS[name])
    study.optimize(objective, BUDGET)
    return pipeline(name, X.shape[1], study.best_trial).fit(X, y)


def main(task, output, name):
    task = np.load(task)
    X, y, fold = task["X"], task["y"], task["fold"]
    # The first holds nothing out, and gives the final model.
    numbers = [-1, *np.unique(fold).tolist()]
    models = Parallel(-1)(delayed(search)(name, X[fold != n], y[fold != n], n + 1) for n in numbers)
    predicted = np.empty_like(y)
    for number, model in zip(numbers[1:], models[1:], strict=True):
        predicted[fold == number] = model.predict(X[fold == number])
    Path(output).write_text(json.dumps(balanced_accuracy_score(y, predicted)))


if __name__ == "__main__":
    main(*sys.argv[1:])
