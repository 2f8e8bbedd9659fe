"""One-vs-rest ElasticNetCV: python -m benchmarks.baselines.elasticnet TASK.npz OUT.npy"""

import sys

import numpy as np
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import ElasticNetCV
from sklearn.model_selection import PredefinedSplit, StratifiedKFold
from sklearn.preprocessing import StandardScaler


class OneVsRestSelector(TransformerMixin, BaseEstimator):
    def __init__(self, cv=None):
        self.cv = cv

    def fit(self, X, y):
        splits = list((self.cv or StratifiedKFold(shuffle=True, random_state=0)).split(X, y))
        model = ElasticNetCV(l1_ratio=0.5, alphas=30, eps=0.01, cv=splits)
        targets = [(y == label).astype(X.dtype) for label in np.unique(y)]
        fitted = Parallel(-1)(delayed(clone(model).fit)(X, target) for target in targets)
        self.support_ = np.any([each.coef_ != 0 for each in fitted], axis=0)
        return self

    def transform(self, X):
        return X[:, self.support_]


def main(task, output):
    task = np.load(task)
    selector = OneVsRestSelector(PredefinedSplit(task["inner"]))
    np.save(output, selector.fit(StandardScaler().fit_transform(task["X"]), task["y"]).support_)


if __name__ == "__main__":
    main(*sys.argv[1:])
