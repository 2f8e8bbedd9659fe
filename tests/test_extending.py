"""A head and a metric are each added in one place, as docs/architecture.md says."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap, entropy
from sklearn.metrics import brier_score_loss

import featurebank
from featurebank.classify.heads import Ridge
from featurebank.targets import Metric
from featurebank.targets.class_metrics import METRICS
from tests.helpers import blobs

QUICK = {"no_report": True, "jobs": 2, "overwrite": True}


def test_the_manuals_head_works_from_a_file_of_its_own(tmp_path):
    package = Path(featurebank.__file__).parent
    manual = (package.parent / "docs" / "architecture.md").read_text("utf-8")
    shutil.copytree(package, tmp_path / "featurebank")
    (tmp_path / "featurebank/classify/heads/centroid.py").write_text(
        manual.split("```py\n")[1].split("```")[0]
    )
    bank = featurebank.open_bank(blobs(tmp_path / "b.h5"))
    featurebank.export_bank(bank, tmp_path / "rows.csv")

    def run(command):
        words = [sys.executable, "-m", "featurebank", *command.split()]
        done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    assert "sharpness=1.0  (searched: 0.01 to 100, log)" in run("list heads centroid")
    assert "Model: made > centroid" in run("tune b.h5 --head centroid --budget 2 --no-report")
    run("predict results/model.fbm rows.csv")
    assert np.mean(pd.read_csv(tmp_path / "predictions.csv")["predicted"] == bank.labels) > 0.9


@pytest.fixture
def errors(monkeypatch):
    """Two metrics of which less is better. The first mirrors accuracy, and the second is open."""

    def brier(rows):
        return rows.mean(np.square(rows.probabilities[:, 1] - rows.y))

    def wrong(rows):
        return rows.mean(rows.y != rows.predicted)

    monkeypatch.setitem(METRICS, "wrong", Metric("wrong", "", wrong, worst=1, best=0))
    monkeypatch.setitem(METRICS, "brier", Metric("brier", "", brier, worst=np.inf, best=0))


@pytest.mark.parametrize("patients", [8, 80])
def test_an_error_is_ranked_corrected_and_bounded_like_the_score_it_mirrors(
    patients, errors, tmp_path
):
    bank = blobs(tmp_path / "b.h5", gap=1, groups=np.arange(80) * patients // 80)
    options = QUICK | {"select": "none,pca", "params": "class_weight=none"}
    score, error = (
        featurebank.sweep(bank, tmp_path, metric=name, **options) for name in ("accuracy", "wrong")
    )
    assert error.leaderboard["wrong"].tolist() == pytest.approx(1 - score.leaderboard["accuracy"])
    assert error.leaderboard["wrong"].nunique() > 1
    assert error.summary["tied_with_best"] == score.summary["tied_with_best"]
    assert error.estimate.value > error.leaderboard["wrong"][0]
    mirrored = [1 - score.estimate.value, 1 - score.estimate.high, 1 - score.estimate.low]
    assert [error.estimate.value, error.estimate.low, error.estimate.high] == pytest.approx(
        mirrored
    )
    assert len(error.summary["warnings"]) == len(score.summary["warnings"])


def test_a_search_minimises_an_error_and_the_report_shows_it(errors, tmp_path):
    bank = blobs(tmp_path / "b.h5", gap=2)
    results = featurebank.tune_head(bank, "logistic", tmp_path, metric="brier", budget=4, jobs=2)
    rows, estimate = results.predictions, results.estimate
    best = results.leaderboard["brier"][0]
    assert best == pytest.approx(brier_score_loss(rows["label"] == "b", rows["p_b"]))
    assert results.leaderboard["brier"].is_monotonic_increasing
    assert 0 < estimate.low < best <= estimate.value < estimate.high < 0.25
    assert 0 < results.trials["objective"].min() < 0.2
    assert "The searches minimised brier." in (tmp_path / "report.html").read_text("utf-8")


def test_a_loss_on_probabilities_gets_a_sane_interval_and_baseline(tmp_path, monkeypatch):
    def loss(rows):
        return rows.mean(-np.log(rows.probabilities[np.arange(len(rows.y)), rows.y]))

    monkeypatch.setitem(METRICS, "loss", Metric("loss", "", loss, worst=np.inf, best=0))
    bank = blobs(tmp_path / "b.h5", (150, 50), gap=2)
    results = featurebank.sweep(bank, tmp_path, heads="ridge", metric="loss", **QUICK)
    rows = results.predictions
    losses = -np.log(rows["p_b"].where(rows["label"] == "b", rows["p_a"]))
    plain = bootstrap([losses], np.mean, rng=0).confidence_interval
    assert (results.estimate.low, results.estimate.high) == pytest.approx(plain, abs=0.05)
    assert results.summary["baseline"]["loss"] == pytest.approx(entropy([150, 50]))


def test_a_head_that_always_stores_rows_is_warned_of(tmp_path, monkeypatch):
    monkeypatch.setattr(Ridge, "stores_rows", True)
    results = featurebank.sweep(blobs(tmp_path / "b.h5"), tmp_path, heads="ridge", **QUICK)
    assert results.summary["warnings"][-1].endswith("as patient data, or choose another head.")


def test_a_head_that_cannot_answer_the_question_says_so_first(tmp_path, monkeypatch):
    monkeypatch.setattr(Ridge, "targets", ("number",))
    with pytest.raises(featurebank.UsageError, match="ridge cannot serve --target classes"):
        featurebank.sweep(blobs(tmp_path / "b.h5"), tmp_path / "out")
    assert not (tmp_path / "out").exists()
