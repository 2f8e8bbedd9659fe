import json
import os
import subprocess
import time
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import featurebank
from benchmarks.common import made_bank
from featurebank import FeaturebankError, UsageError, load_model, open_bank
from featurebank.classify import fitting
from featurebank.classify.candidates import Candidate
from featurebank.classify.fitting import Fitted
from featurebank.classify.heads import SVM
from featurebank.cohort.cohort import load_cohort
from featurebank.cohort.splits import outer_splits
from featurebank.compute import executor as workers
from featurebank.options import CompareOptions
from featurebank.report.terminal import results_text
from featurebank.score.scoring import rule_for
from featurebank.workflows.common import comparison
from tests.helpers import CLI, blobs


@pytest.fixture
def sweep(tmp_path):
    def run(bank, output="out", **options):
        defaults = {"no_report": True, "overwrite": True, "heads": "logistic", "jobs": 2}
        return featurebank.sweep(bank, tmp_path / output, **defaults | options)

    return run


def scores_of(results):
    return results.leaderboard.filter(regex="^(?!.*_seconds)")


def test_the_files_keep_their_contract_and_agree_with_each_other(sweep, tmp_path):
    folder = sweep(
        blobs(tmp_path / "b.h5", (50, 20), gap=1.5), heads="logistic,svm", select="none,pca"
    ).folder
    board, rows = (pd.read_csv(folder / f"{name}.csv") for name in ("leaderboard", "predictions"))
    summary = json.loads((folder / "results.json").read_text())
    assert ",".join(board.columns[:12]) == (
        "features,select,balance,head,n_features,accuracy,balanced_accuracy,auc,f1,mcc,"
        "fit_seconds,predict_seconds"
    )
    assert len(board) == 4 and board["balanced_accuracy"].is_monotonic_decreasing
    assert list(rows) == ["id", "fold", "label", "predicted", "likeliest", "p_a", "p_b"]
    assert rows["id"].is_unique
    assert board["balanced_accuracy"][0] == pytest.approx(
        balanced_accuracy_score(rows["label"], rows["predicted"])
    )
    assert board["auc"][0] == pytest.approx(roc_auc_score(rows["label"] == "b", rows["p_b"]))
    estimate = summary["estimate"]
    assert estimate["low"] < estimate["value"] <= board["balanced_accuracy"][0] < estimate["high"]
    assert estimate["scope"] == "per image, patients unknown"
    assert summary["baseline"]["accuracy"] == pytest.approx(50 / 70)
    assert str(tmp_path) not in json.dumps(summary)


def test_predictions_match_a_scikit_learn_pipeline_on_the_same_folds(sweep, tmp_path):
    bank = open_bank(blobs(tmp_path / "b.h5", (40, 25, 30), gap=1))
    rows = sweep(bank, metric="accuracy").predictions.set_index("id").loc[bank.ids]
    X = bank.features("made")
    for fold in rows["fold"].unique():
        held_out = (rows["fold"] == fold).to_numpy()
        plain = make_pipeline(StandardScaler(), LogisticRegression(C=0.1)).fit(
            X[~held_out], bank.labels[~held_out]
        )
        assert plain.predict(X[held_out]).tolist() == rows["predicted"][held_out].tolist()


def test_selection_and_smote_score_at_chance_on_noise(sweep, tmp_path):
    scores = []
    for seed in range(2):
        bank = blobs(tmp_path / "b.h5", (120, 80), width=1000, gap=0, seed=seed)
        results = sweep(bank, select="elasticnet", keep=60, balance="smote", heads="svm,xgboost")
        scores += results.leaderboard["balanced_accuracy"].tolist()
    assert 0.42 < np.mean(scores) < 0.58


def test_recognising_patients_earns_nothing(sweep, tmp_path):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(60), 5)
    values = rng.normal(size=(60, 100))[patient] + 0.2 * rng.normal(size=(300, 100))
    bank = made_bank(tmp_path / "b.h5", values, patient % 2, patient)
    results = sweep(bank)
    assert results.estimate.low < 0.5 < results.estimate.high
    assert results.summary["cross_validation"]["per_patient"]["n"] == 60
    assert sweep(bank, ungrouped=True).estimate.value > 0.95


def test_the_test_split_changes_nothing_but_its_own_score(sweep, tmp_path):
    rng, y = np.random.default_rng(0), np.arange(120) % 2
    values, splits = rng.normal(size=(120, 8)) + y[:, None], ["train"] * 90 + ["test"] * 30
    options = {"select": "elasticnet", "heads": "ridge,svm", "positive": "1", "sensitivity": 0.9}
    honest = sweep(made_bank(tmp_path / "b.h5", values, y, splits=splits), **options)
    values[90:], y[90:] = 3 * values[90:] + 1, 1 - y[90:]
    spoilt = sweep(made_bank(tmp_path / "b.h5", values, y, splits=splits), **options)
    pd.testing.assert_frame_equal(scores_of(honest), scores_of(spoilt))
    np.testing.assert_array_equal(honest.model.answer(values)[1], spoilt.model.answer(values)[1])
    assert honest.model.description == spoilt.model.description
    assert honest.model.rule == spoilt.model.rule
    assert honest.estimate.value > 0.75 > 0.5 >= spoilt.estimate.value
    tested = spoilt.predictions.query("fold == 'test'")
    assert (
        tested["predicted"].tolist()
        == load_model(spoilt.folder).predict_features(values[90:]).tolist()
    )


def test_a_folds_probabilities_do_not_depend_on_its_own_rows(tmp_path):

    bank, options = open_bank(blobs(tmp_path / "b.h5")), CompareOptions()
    cohort = load_cohort(bank, ("made",), options)
    splits = outer_splits(cohort, 4, 1, 0)
    rng = np.random.default_rng(0)
    fits = {s: Fitted(np.eye(2)[cohort.y[s.held_out]] + rng.normal(size=(20, 2))) for s in splits}
    candidate = Candidate("made", None, None, SVM())
    before = [rule_for(cohort, candidate, split, fits) for split in splits]
    cohort.y[splits[0].held_out] = cohort.y[splits[0].held_out][::-1]
    after = [rule_for(cohort, candidate, split, fits) for split in splits]
    assert before[0] == after[0] and before[1] != after[1]


def test_training_rows_of_a_test_patient_are_left_out(sweep, tmp_path):
    splits = ["test" if row % 10 == 0 else "train" for row in range(80)]
    results = sweep(blobs(tmp_path / "b.h5", groups=np.arange(80) // 2, splits=splits))
    assert results.summary["data"]["left_out"] == {
        "share their patient or a copy with the test split": 8
    }
    assert len(results.predictions) == 72 and "b/0000001" not in set(results.predictions["id"])


def test_hold_out_and_by(sweep, tmp_path):
    sites, splits = ["North", "South"] * 40, ["train", "train", "train", "val"] * 20
    bank = blobs(tmp_path / "b.h5", splits=splits, columns={"site": sites})
    assert sweep(bank).summary["test"] is None
    assert sweep(bank, hold_out="valid").summary["test"]["n"] == 20
    results = sweep(bank, hold_out="south", by="split")
    assert {k: part["n"] for k, part in results.summary["test"]["by"]["split"].items()} == {
        "train": 20,
        "val": 20,
    }
    with pytest.raises(UsageError, match="Did you mean 'site'"):
        sweep(bank, by="sites")


def test_repeats_and_test_size(sweep, tmp_path):
    rows = sweep(
        blobs(tmp_path / "b.h5", groups=np.arange(80) // 2), repeats=3, test_size=0.2
    ).predictions
    tested = rows["fold"] == "test"
    assert rows[tested]["label"].value_counts().tolist() == [8, 8]
    assert set(rows[~tested]["id"].value_counts()) == {3} and rows["fold"].nunique() == 16


def test_a_rare_class_is_not_drowned_and_an_operating_point_is_met(sweep, tmp_path):
    bank = blobs(tmp_path / "b.h5", (900, 100), gap=1.2)

    def sensitivity(**options):
        rows = sweep(bank, **options).predictions
        return recall_score(rows["label"], rows["predicted"], pos_label="b")

    assert sensitivity(metric="accuracy") < 0.3 < 0.6 < sensitivity() < 0.8
    assert sensitivity(positive="B", sensitivity=0.9) == pytest.approx(0.9, abs=0.04)


def test_new_labels_need_no_new_extraction(sweep, tmp_path):
    bank = open_bank(blobs(tmp_path / "b.h5"))
    large = bank.features("made")[:, 1] > 0
    pd.DataFrame({"id": bank.ids, "label": np.where(large, "up", "down")}).to_csv(
        tmp_path / "t.csv", index=False
    )
    results = sweep(bank, labels=tmp_path / "t.csv")
    assert results.model.classes == ("down", "up") and results.estimate.value > 0.85
    assert set(open_bank(bank).labels) == {"a", "b"}


def test_a_failing_head_gets_a_row_and_the_others_finish(sweep, tmp_path):
    bank = blobs(tmp_path / "b.h5")
    board = sweep(bank, heads="svm,ridge", params="kernel=cubic").leaderboard
    assert (
        board["head"].tolist() == ["ridge", "svm"] and "Unknown kernel 'cubic'" in board["note"][1]
    )
    with pytest.raises(FeaturebankError, match="Unknown kernel"):
        sweep(bank, heads="svm", params="kernel=cubic")


def test_a_fit_that_kills_its_process_fails_alone(tmp_path):
    calls = {"before": (abs, (-1,)), "fatal": (os._exit, (1,)), "after": (abs, (-2,))}
    outcomes = dict(workers.Executor(1, tmp_path).run(calls))
    assert isinstance(outcomes.pop("fatal"), workers.Failure) and outcomes == {
        "before": 1,
        "after": 2,
    }


def test_constant_and_huge_features_do_no_harm(sweep, tmp_path):
    values = open_bank(blobs(tmp_path / "b.h5", gap=6)).features("made")
    odd = np.c_[values * 1e30, np.full(80, 0.1), np.zeros(80)]
    labels = ["a"] * 40 + ["b"] * 40
    results = sweep(
        made_bank(tmp_path / "b.h5", odd, labels, flat=np.ones((80, 3))), heads="svm,logistic"
    )
    assert results.leaderboard["balanced_accuracy"].tolist() == pytest.approx(
        [1, 1, 0.5, 0.5], abs=0.04
    )
    assert load_model(results.folder).predict_features(odd[:1]) == ["a"]


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["a"] * 40, "Every sample has the label 'a'"),
        ([""] * 40, "No sample has a label"),
        (["a"] * 39 + ["lone"], "samples of lone come from one"),
        (range(40), "look like ids"),
    ],
)
def test_hopeless_labels_are_refused(labels, message, sweep, tmp_path):
    with pytest.raises(FeaturebankError, match=message):
        sweep(made_bank(tmp_path / "b.h5", np.eye(40), list(labels)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"heads": "xgbost"}, "Did you mean 'xgboost'"),
        ({"select": "elastic"}, "Did you mean 'elasticnet'"),
        ({"fold": 3}, "Did you mean 'folds'"),
        ({"folds": 1}, "--folds cannot be 1"),
        ({"features": "mad"}, "Did you mean 'made'"),
        ({"keep": 3}, "--keep needs --select"),
        ({"sensitivity": 0.9}, "--positive"),
        ({"params": "depth=3"}, "Unknown setting of logistic 'depth'"),
    ],
)
def test_wrong_options_are_named(options, message, sweep, tmp_path):
    with pytest.raises(UsageError, match=message):
        sweep(blobs(tmp_path / "b.h5"), **options)


def test_results_are_replaced_only_on_request(sweep, tmp_path, monkeypatch):
    bank = blobs(tmp_path / "b.h5")
    first = (sweep(bank).folder / "results.json").read_bytes()
    with pytest.raises(FeaturebankError, match="--overwrite"):
        sweep(bank, heads="svm", overwrite=False)
    with pytest.raises(FeaturebankError, match="No candidate"):
        sweep(bank, heads="svm", params="kernel=cubic")
    assert (tmp_path / "out" / "results.json").read_bytes() == first
    monkeypatch.chdir(tmp_path)
    folders = [
        featurebank.sweep(bank, heads="ridge", no_report=True, jobs=2).folder.name for _ in range(2)
    ]
    assert folders == ["results", "results-2"]


@pytest.fixture
def fits_done(monkeypatch):
    done, run = [], workers.Executor.run

    def counting(self, calls, *rest):
        for key, (function, arguments) in calls.items():
            done.extend(arguments[-2] if function is fitting.fit else [key])
        return run(self, calls, *rest)

    monkeypatch.setattr(workers.Executor, "run", counting)
    return done


def journalled(folder):
    return len(list(folder.glob(".work/journal/*")))


@pytest.mark.parametrize("verb", ["sweep", "tune"])
def test_a_killed_comparison_resumes_to_the_same_result(verb, fits_done, tmp_path):
    bank = blobs(tmp_path / "b.h5", gap=1)
    options = (
        {"heads": "logistic,ridge,svm", "repeats": 8}
        if verb == "sweep"
        else {"head": "svm", "budget": 6}
    )
    flags = [f"--{name}={value}" for name, value in options.items()]
    process = subprocess.Popen([*CLI, verb, bank, "-o", tmp_path / "out", "--jobs=1", *flags])
    while journalled(tmp_path / "out") < 60:
        assert process.poll() is None
        time.sleep(0.005)
    process.kill()
    process.wait()

    run = featurebank.sweep if verb == "sweep" else featurebank.tune_head
    resumed = run(bank, output=tmp_path / "out", no_report=True, jobs=2, **options)
    repeated = len(fits_done)
    whole = run(bank, output=tmp_path / "whole", no_report=True, jobs=2, **options)
    assert len(fits_done) - repeated >= repeated + 55
    pd.testing.assert_frame_equal(scores_of(resumed), scores_of(whole))
    pd.testing.assert_frame_equal(resumed.predictions, whole.predictions)


@pytest.mark.parametrize(
    ("data", "options"), [({"seed": 1}, {}), ({}, {"params": "C=0.001"}), ({}, {"keep": 2})]
)
def test_saved_work_is_not_served_for_other_data_or_settings(
    data, options, sweep, tmp_path, monkeypatch
):
    with monkeypatch.context() as patch:
        patch.setattr(comparison, "write_results", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            sweep(blobs(tmp_path / "b.h5", gap=1), select="pca")
    assert journalled(tmp_path / "out") == 12
    bank = blobs(tmp_path / "b.h5", gap=1, **data)
    changed, fresh = (sweep(bank, name, select="pca", **options) for name in ("out", "fresh"))
    pd.testing.assert_frame_equal(changed.predictions, fresh.predictions)


def test_saved_work_that_was_cut_short_is_done_again(sweep, fits_done, tmp_path, monkeypatch):
    bank = blobs(tmp_path / "b.h5", gap=1)
    with monkeypatch.context() as patch:
        patch.setattr(comparison, "write_results", Mock(side_effect=KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            sweep(bank)
    for kept, file in zip([0, 1, 100, -1], tmp_path.glob("out/.work/journal/*"), strict=False):
        file.write_bytes(file.read_bytes()[:kept])
    fits_done.clear()
    resumed = sweep(bank)
    assert len(fits_done) == 4
    pd.testing.assert_frame_equal(resumed.predictions, sweep(bank, "fresh").predictions)


def test_a_few_known_patients_do_not_vouch_for_the_rest(sweep, tmp_path):
    summary = sweep(blobs(tmp_path / "b.h5", groups=["p", "p"] + [""] * 78)).summary
    assert summary["estimate"]["scope"] == "per image, patients unknown"
    assert "unknown for 78 samples" in summary["warnings"][0]


def test_holding_out_another_split_never_trains_on_the_test_split(sweep, tmp_path):
    bank = blobs(tmp_path / "b.h5", splits=["train", "train", "val", "test"] * 20)
    data = sweep(bank, hold_out="valid").summary["data"]
    assert (data["train"], data["test"], sum(data["left_out"].values())) == (40, 20, 20)


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
def test_a_test_split_of_one_class_reports_only_what_it_can_show(metric, sweep, tmp_path):
    bank = blobs(tmp_path / "b.h5", splits=["test"] * 15 + ["train"] * 65)
    results = sweep(bank, metric=metric, positive="b", by="split", no_report=metric == "auc")
    assert results.estimate.metric == "accuracy" and np.isnan(results.summary["test"]["mcc"])
    text = results_text(results)
    assert "No sample of b was scored" in text and "nan" not in text and "For b" not in text


def test_an_operating_point_out_of_reach_is_reported(sweep, tmp_path):
    results = sweep(blobs(tmp_path / "b.h5", (60, 10)), positive="b", sensitivity=np.float64(0.99))
    assert any("needs 99 cases" in warning for warning in results.summary["warnings"])


def test_a_users_own_figure_is_not_replaced(sweep, tmp_path):
    (tmp_path / "out" / "figures").mkdir(parents=True)
    (tmp_path / "out" / "figures" / "roc.png").touch()
    with pytest.raises(FeaturebankError, match=r"figures/roc\.png"):
        sweep(blobs(tmp_path / "b.h5"), overwrite=False)
