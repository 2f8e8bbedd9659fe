"""Clinical columns beside thousands of others, their gaps, and the gain over them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.common import made_bank
from benchmarks.study import patients
from featurebank import extract_features, import_features, load_model, predict, sweep
from featurebank.classify.joining import set_shares
from featurebank.classify.loading import load_features
from featurebank.classify.transform import Transform
from featurebank.cohort.cohort import load_cohort
from featurebank.options import CompareOptions
from featurebank.targets.lesson import Lesson
from tests.helpers import class_folders

QUICK = {"no_report": True, "overwrite": True, "jobs": 2, "metric": "auc"}
SETS = "made,marker,made+marker"


def bank_with(path, in_images, in_marker, width=3456):
    images, marker, y = patients(300, width, in_images, in_marker, np.random.default_rng(0))
    return made_bank(path / "b.h5", images, y, range(300), marker=marker)


def aucs(results):
    return results.leaderboard.pivot_table("auc", ["select", "head"], "features")


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"heads": "lightgbm,random-forest", "params": "trees=40"},
        {"heads": "ridge", "select": "pca,elasticnet"},
    ],
)
def test_a_strong_column_does_not_drown(options, tmp_path):
    bank = bank_with(tmp_path, 0, 2.15)
    found = aucs(sweep(bank, tmp_path, features="marker,made+marker", **options, **QUICK))
    assert (found["made+marker"] > found["marker"] - 0.01).all() and found["marker"].max() > 0.85


def test_independent_signals_add_up_and_the_gain_is_paired(tmp_path):
    bank = bank_with(tmp_path, 3, 1.2)
    results = sweep(bank, tmp_path, features="made,made+marker", against="marker", **QUICK)
    found, board = aucs(results), pd.read_csv(tmp_path / "leaderboard.csv")
    assert (found["made+marker"] > found[["made", "marker"]].max(axis=1) + 0.02).all()
    assert board["gain"].tolist() == pytest.approx(board["auc"] - found["marker"].max(), abs=1e-6)
    assert (board["gain_low"] <= board["gain"]).all() and (
        board["gain"] <= board["gain_high"]
    ).all()
    assert board["gain_low"][0] > 0 and "Other features improve on marker alone" in results.text
    assert board["n_features"][0] == 3457 and "for marker" in results.methods

    every = pd.read_csv(tmp_path / "all-predictions.csv").groupby(["features", "head"])
    for row in board.itertuples():
        own = every.get_group((row.features, row.head))
        assert len(own) == 300 and roc_auc_score(own["label"], own["p_1"]) == pytest.approx(row.auc)
    rows = np.random.default_rng(1).normal(size=(9, 3457))
    np.testing.assert_array_equal(
        load_model(tmp_path).answer(rows)[1], results.model.answer(rows)[1]
    )


def test_trees_come_across_the_one_column_where_both_sets_count(tmp_path):
    bank = bank_with(tmp_path, 2.5, 1.8, width=1000)
    found = aucs(sweep(bank, tmp_path, features=SETS, heads="random-forest", **QUICK))
    assert found["made+marker"].item() > found[["made", "marker"]].max(axis=None) - 0.03


def test_a_smaller_error_is_a_gain(tmp_path):
    rng = np.random.default_rng(0)
    good, poor = rng.normal(size=(2, 120, 2))
    bank = made_bank(tmp_path / "b.h5", good, (good[:, 0] + 0.3 * poor[:, 0]).round(3), poor=poor)
    board = sweep(bank, tmp_path, against="poor", heads="ridge", no_report=True).leaderboard
    assert board["gain"].tolist() == pytest.approx([board["mae"][1] - board["mae"][0], 0])
    assert board["gain_low"][0] > 0


def test_being_missing_predicts_only_on_request(tmp_path):
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    ordered = rng.random(400) < np.where(y, 0.85, 0.15)
    table = pd.DataFrame({"id": [f"s{n}" for n in rng.permutation(400)], "label": y})
    table["lactate"] = np.where(ordered, rng.normal(5, 1, 400), np.nan)
    table["smear"] = np.where(ordered, rng.choice(["wet", "dry"], 400), "")
    table["BMI>=30"] = rng.integers(0, 2, 400)
    bank = import_features(table, tmp_path / "b.h5", name="labs")
    options = {"heads": "logistic,svm,lightgbm,random-forest", **QUICK}
    hidden = sweep(bank, tmp_path, **options)
    assert hidden.leaderboard["auc"].max() < 0.62
    assert "predictors in the set 'labs' were lactate, smear and BMI>=30" in hidden.methods
    assert "missing was no predictor" in hidden.methods
    asked = sweep(bank, tmp_path, use_missing=True, **options)
    assert asked.leaderboard["auc"].min() > 0.78 and "missing was a predictor" in asked.methods
    described = {each.name: each.rows for each in asked.findings.data.participants}
    assert described["lactate"]["(missing)"]["All"].startswith(f"{(~ordered).sum()} (")
    assert list(described["BMI>=30"]) == ["0", "1"]
    assert described["smear"]["wet"]["All"].startswith(f"{(table['smear'] == 'wet').sum()} (")


def test_imported_values_stand_beside_every_augmentation(tmp_path):
    data = class_folders(tmp_path / "data", count=6)
    bank = extract_features(data, tmp_path / "b.h5", texture="glcm", augment=2)
    ages = np.sin(np.arange(len(bank.ids)), dtype=np.float32)
    bank = import_features(pd.DataFrame({"id": bank.ids, "age": ages}), bank, name="t")
    cohort = load_cohort(bank, ("glcm",), CompareOptions())
    found = load_features(bank, cohort, "t+glcm", False).augmentations
    np.testing.assert_array_equal(found[..., 0], np.c_[ages, ages])
    np.testing.assert_array_equal(found[..., 1:], bank.features("glcm", augmented=True))


def test_a_stored_model_keeps_its_answers():
    folder = Path(__file__).parents[1] / "fixtures" / "version-2-joined"
    table = predict(folder, folder.parent / "version-1/data", table=folder / "marker.csv")
    expected = pd.read_csv(folder / "answers.csv", keep_default_na=False)
    pd.testing.assert_frame_equal(table, expected, check_dtype=False, rtol=1e-4)
    assert "Intended use" in load_model(folder).card


def test_selection_names_only_columns_that_have_a_weight(tmp_path):
    bank, options = (
        bank_with(tmp_path, 0, 2.15, width=20),
        {"features": "made+marker", "heads": "ridge"},
    )
    for select, kept in {"rfe": ["marker/x0"], "pca": []}.items():
        results = sweep(bank, tmp_path, select=select, keep=3, **options, **QUICK)
        assert results.summary["selection"]["kept_by_model"] == kept


def test_weak_images_are_not_dropped_for_a_column_that_knows_nothing():
    shares, rows = [], np.arange(50)
    for seed in range(20):
        images, marker, y = patients(50, 300, 2, 0, np.random.default_rng(seed))
        X, sets = np.hstack([images, marker]).astype(np.float32), np.r_[[0] * 300, 1]
        transform = Transform.standardising(X, rows, np.empty((0, 2), int))
        shares.append(set_shares(transform, X, rows, sets, Lesson("classes", y, y), rows)[0])
    assert np.count_nonzero(shares) >= 19
