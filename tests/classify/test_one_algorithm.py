"""The folds set a model's calibration and cut-offs, so they must be fitted as the model is."""

import numpy as np
import pytest
from sklearn.metrics import recall_score

import featurebank
from featurebank.classify import fitting
from featurebank.classify.heads import svm
from featurebank.compute import executor as workers
from tests.helpers import blobs, class_folders

QUICK = {"no_report": True, "jobs": 2}


@pytest.fixture
def fits(monkeypatch):
    """Each SVM's training rows and solver. The work is done here, where the limits are patched."""
    done = []

    def note(name, solver):
        method = getattr(svm.SVM, name)

        def noting(self, X, *rest):
            done.append((len(X), solver))
            return method(self, X, *rest)

        monkeypatch.setattr(svm.SVM, name, noting)

    note("_solve", "exact")
    note("_approximate", "landmarks")

    def run(self, calls, with_torch=False):
        return ((key, workers._attempt(call, False, *args)) for key, (call, args) in calls.items())

    monkeypatch.setattr(workers.Executor, "run", run)
    monkeypatch.setattr(fitting, "_warm_up", lambda name: None)
    return done


def test_the_reported_specificity_holds_just_above_the_limit(fits, tmp_path, monkeypatch):
    monkeypatch.setattr(svm, "EXACT_ROWS", 1000)
    monkeypatch.setattr(svm, "LANDMARKS", 200)
    bank = blobs(tmp_path / "b.h5", (520, 520), gap=2)
    results = featurebank.sweep(bank, tmp_path, heads="svm", positive="b", sensitivity=0.9, **QUICK)
    assert {solver for _, solver in fits} == {"landmarks"}
    new = featurebank.open_bank(blobs(tmp_path / "new.h5", (4000, 4000), gap=2, seed=1))
    predicted = results.model.predict_features(new.features("made"))
    reported = [results.summary["per_class"][name]["recall"] for name in "ab"]
    assert recall_score(new.labels, predicted, average=None) == pytest.approx(reported, abs=0.04)


@pytest.mark.parametrize(
    ("limit", "options", "solver"),
    [
        (80, {}, "exact"),
        (79, {}, "landmarks"),
        (79, {"params": "solver=exact"}, "exact"),
        (120, {"balance": "smote"}, "exact"),
        (119, {"balance": "smote"}, "landmarks"),
    ],
)
def test_inner_outer_and_final_fits_agree(limit, options, solver, fits, tmp_path, monkeypatch):
    monkeypatch.setattr(svm, "EXACT_ROWS", limit)
    bank = blobs(tmp_path / "b.h5", (60, 20))
    featurebank.tune_head(bank, "svm", tmp_path, budget=2, folds=2, **options, **QUICK)
    assert {used for _, used in fits} == {solver}
    assert np.min([rows for rows, _ in fits]) < limit / 2


def test_augmentations_count_as_rows(fits, tmp_path, monkeypatch):
    monkeypatch.setattr(svm, "EXACT_ROWS", 23)
    data = class_folders(tmp_path / "data")
    bank = featurebank.extract_features(data, tmp_path / "b.h5", texture="glcm", augment=1)
    featurebank.sweep(bank, tmp_path / "out", heads="svm", folds=2, **QUICK)
    assert fits[-1] == (24, "landmarks") and {used for _, used in fits} == {"landmarks"}
