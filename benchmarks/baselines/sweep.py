"""imbalanced-learn pipelines: python -m benchmarks.baselines.sweep TASK.npz OUT.json"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_validate
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.baselines.elasticnet import OneVsRestSelector

WIDTH = 1000  # about what the selection keeps; featurebank scales two settings by it
HEADS = {
    "logistic": LogisticRegression(C=0.1, max_iter=500),
    "svm": SVC(C=10, gamma=0.3 / WIDTH),
    "random-forest": RandomForestClassifier(200, max_depth=30, random_state=0),
    "lightgbm": LGBMClassifier(
        learning_rate=0.2,
        max_depth=3,
        num_leaves=8,
        max_bin=32,
        colsample_bytree=4 / WIDTH**0.5,
        reg_lambda=1,
        force_col_wise=True,
        n_jobs=1,
        verbosity=-1,
    ),
}


def main(task, output):
    task, scores = np.load(task), {}
    X, y, folds = task["X"], task["y"], PredefinedSplit(task["fold"])
    with tempfile.TemporaryDirectory() as cache:
        for name, head in HEADS.items():
            steps = StandardScaler(), OneVsRestSelector(), SMOTE(random_state=0), head
            # The selection fills the cores by itself. Once it is cached, the folds do.
            found = cross_validate(
                make_pipeline(*steps, memory=cache), X, y, cv=folds, n_jobs=-1 if scores else 1
            )
            scores[name] = found["test_score"].mean()
    Path(output).write_text(json.dumps(scores))


if __name__ == "__main__":
    main(*sys.argv[1:])
