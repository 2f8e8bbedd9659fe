"""By default no saved model gives back a person's imported values."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles

import featurebank
from benchmarks.common import made_bank
from featurebank.classify.candidates import combinations, named_heads
from featurebank.classify.heads import SVM, svm
from featurebank.classify.privacy import without_rows
from featurebank.classify.transform import Transform
from featurebank.options import SweepOptions
from tests.helpers import blobs, class_folders, rows_held

QUICK = {"no_report": True, "overwrite": True, "folds": 2, "jobs": 2}


def rows_in_file(results, bank):
    values = featurebank.open_bank(bank).features(results.model.description.features)
    forms = (
        values,
        results.model.lead.transform.standardise(values),
        results.model.lead.transform.apply(values),
    )
    with np.load(results.folder / "model.fbm") as saved:
        arrays = [saved[name] for name in saved if name != "model.json"]
    return max(rows_held(arrays, rows) for rows in forms)


def warned(results):
    return any("can be read back" in text for text in results.summary["warnings"])


@pytest.mark.parametrize("select", ["none", "pca"])
def test_an_svm_that_would_win_stores_rows_only_when_named(select, tmp_path):
    bank = made_bank(tmp_path / "b.h5", *make_circles(200, noise=0.1, factor=0.5, random_state=0))
    default = featurebank.sweep(bank, tmp_path, select=select, **QUICK)
    assert rows_in_file(default, bank) == 0 and not warned(default)
    assert default.leaderboard["saved"][0] and default.estimate.value < 0.75
    assert "kernel=linear" in default.leaderboard.set_index("head")["note"]["svm"]
    named = featurebank.sweep(bank, tmp_path, select=select, heads="ridge,svm", **QUICK)
    assert rows_in_file(named, bank) > 20 and warned(named) and named.estimate.value > 0.9


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_tuning_warns_if_its_svm_stores_rows(kernel, tmp_path):
    bank = blobs(tmp_path / "b.h5")
    options = {"params": f"kernel={kernel}", "budget": 1}
    results = featurebank.tune_head(bank, "svm", tmp_path, **options, **QUICK)
    assert warned(results) == (rows_in_file(results, bank) > 0) == (kernel == "rbf")


def test_any_imported_part_counts_and_image_features_do_not(tmp_path):
    data = class_folders(tmp_path / "data")
    bank = featurebank.extract_features(data, tmp_path / "b.h5", texture="glcm")
    table = pd.DataFrame({"id": bank.ids, "age": np.random.default_rng(0).uniform(20, 80, 12)})
    bank = featurebank.import_features(table, bank, name="clinical")

    def kernels(**given):
        options = SweepOptions(**given)
        heads = named_heads(options.heads, options)
        made = combinations(bank, ["glcm", "clinical", "glcm+clinical"], heads, options)
        private = [without_rows(each, bank, options.heads).head for each in made]
        return [head.kernel for head in private if head.name == "svm"]

    for given in ({}, {"heads": ("all",)}, {"params": ("kernel=rbf",)}):
        assert kernels(**given) == ["rbf", "linear", "linear"]
    assert kernels(heads=("all", "svm")) == ["rbf"] * 3
    assert not warned(
        featurebank.sweep(bank, tmp_path / "out", features="glcm", heads="svm", **QUICK)
    )


def test_a_linear_svm_keeps_no_landmarks(monkeypatch):
    monkeypatch.setattr(svm, "LANDMARKS", 20)
    y = np.arange(40) % 2
    X = (np.random.default_rng(0).normal(size=(40, 7)) + y[:, None]).astype(np.float32)
    states = [SVM(kernel, solver="landmarks").fit(X, y).state_ for kernel in ("rbf", "linear")]
    assert [rows_held(state.values(), X) for state in states] == [20, 0]


def test_the_only_value_of_a_column_is_not_kept_as_its_mean():
    measured = np.arange(10) == 3
    X = np.c_[417.0 * measured, ~measured].astype(np.float32)
    transform = Transform.standardising(X, np.arange(10), np.array([[0, 1]]))
    assert 417 not in transform.mean and not transform.apply(X)[:, 0].any()
