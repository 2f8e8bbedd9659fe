from dataclasses import replace

import numpy as np
import pytest
from scipy.special import log_softmax

from benchmarks.common import made_bank
from featurebank import UsageError, load_model, open_bank, sweep, tune_head
from featurebank.classify.candidates import Candidate
from featurebank.classify.fitting import Fitted
from featurebank.classify.heads import Ridge
from featurebank.cohort.cohort import load_cohort
from featurebank.cohort.splits import final_split, outer_splits
from featurebank.compute.executor import OutOfTime
from featurebank.options import CompareOptions
from featurebank.score.ensemble import ensemble_of
from featurebank.score.scoring import Scored, rule_from, taught_by
from featurebank.targets import Classes
from featurebank.targets.rule import Rule
from featurebank.targets.weights import forward_selection
from featurebank.tune import search
from tests.helpers import blobs, cli

QUICK = {"no_report": True, "overwrite": True, "jobs": 2}


def halves(path, rows=3000, gap=1.6):
    """Two sets with a signal each, and one with none. A third of the rows are for testing."""
    rng, y = np.random.default_rng(0), np.arange(rows) % 2
    a, b, noise = (rng.normal(size=(rows, width)) for width in (3, 5, 4))
    a[:, 0] += gap * y
    b[:, 1] += gap * y
    splits = np.resize(["", "", "test"], rows)
    return open_bank(made_bank(path, noise, y, splits=splits, a=a, b=100 * b))


def test_weights_come_near_the_best_of_a_grid():
    rng, y = np.random.default_rng(0), np.arange(3000) % 3
    logits = [gap * (gap * np.eye(3)[y] + rng.normal(size=(len(y), 3))) for gap in (1.2, 1)]
    logits.append(3 * rng.normal(size=(len(y), 3)))
    weights = forward_selection(Classes(tuple("abc")), logits, [Rule(1, (0, 0, 0))] * 3, y)

    def loss(share):
        return -log_softmax(share * logits[0] + (1 - share) * logits[1], 1)[
            np.arange(3000), y
        ].sum()

    best = min(np.linspace(0, 1, 101), key=loss)
    np.testing.assert_allclose(weights, [best, 1 - best, 0], atol=0.051)


def test_an_ensemble_joins_what_its_members_know_and_is_saved_as_scored(tmp_path):
    bank = halves(tmp_path / "b.h5")
    results = sweep(bank, tmp_path, heads="ridge,ensemble", **QUICK)
    board, model = results.leaderboard, load_model(tmp_path / "model.fbm")
    assert board["head"][0] == "ensemble"
    assert board["auc"][0] > board["auc"][1] + 0.03
    weights = model.description.weights
    assert min(weights["a > ridge"], weights["b > ridge"]) > 0.3 and sum(weights.values()) == 1
    tested = results.predictions.query("fold == 'test'")
    _, probabilities = model.answer(bank.features(model.description.features)[2::3])
    np.testing.assert_allclose(probabilities, tested.filter(like="p_"), atol=1e-6)
    assert results.estimate.value > 0.83  # either set alone allows 0.79
    assert "forward selection" in results.methods
    assert "ensemble: 0." in cli("info", tmp_path / "model.fbm").stdout


@pytest.mark.parametrize(("metric", "cutoff"), [("balanced_accuracy", 0.25), ("accuracy", 0.5)])
def test_a_finding_that_shows_in_either_of_two_sets_is_found(metric, cutoff, tmp_path):
    rng, number = np.random.default_rng(0), np.arange(400)
    a, b = (rng.normal(size=(400, 2)) + 8 * (number % 8 == n)[:, None] for n in (0, 1))
    bank = made_bank(tmp_path / "b.h5", a, np.where(number % 8 < 2, "ill", "well"), b=b)
    results = sweep(bank, tmp_path, heads="ridge,ensemble", metric=metric, **QUICK)
    assert results.estimate.value > 0.97
    assert load_model(tmp_path).cutoffs["ill"] == pytest.approx(cutoff)


def test_members_may_share_sets_and_differ_in_their_steps(tmp_path):
    bank = halves(tmp_path / "b.h5")
    options = {"features": "b,made+a", "select": "none,pca", "heads": "logistic,svm,ensemble"}
    results = sweep(bank, tmp_path, **options, **QUICK)
    assert results.model.description.head == "ensemble" and results.estimate.value > 0.83
    rows = bank.features(results.model.description.features)
    assert (load_model(tmp_path).predict_features(rows) == bank.labels).mean() > 0.83


def test_a_folds_own_labels_do_not_choose_its_weights(tmp_path):
    bank = open_bank(blobs(tmp_path / "b.h5"))
    cohort = load_cohort(bank, ["made"], CompareOptions())
    splits, final, rng = (
        outer_splits(cohort, 4, 1, 0),
        final_split(cohort),
        np.random.default_rng(0),
    )
    logits = [
        {s: Fitted(np.eye(2)[cohort.y[s.held_out]] + rng.normal(size=(20, 2))) for s in splits}
        for _ in range(8)
    ]

    def answers(cohort):
        rivals = []
        for fits in logits:
            rules = {s: rule_from(cohort, *taught_by(s, fits)) for s in (*splits, final)}
            rivals.append(Scored(Candidate("made", None, None, Ridge()), fits, rules, (), {}, 1, 0))
        return ensemble_of(cohort, rivals, splits, final, "auc").answers.probabilities

    flipped = cohort.y.copy()
    flipped[splits[0].held_out] ^= 1
    before, after = answers(cohort), answers(replace(cohort, y=flipped))
    np.testing.assert_array_equal(before[:20], after[:20])
    assert not np.allclose(before[20:], after[20:], atol=0.01)


def test_an_ensemble_needs_members_and_cannot_be_tuned(tmp_path):
    bank = blobs(tmp_path / "b.h5")
    board = sweep(bank, tmp_path, heads="ensemble", **QUICK).leaderboard
    assert set(board["head"]) == {"logistic", "ridge", "svm", "ensemble"}
    with pytest.raises(UsageError, match="needs two other candidates"):
        sweep(bank, tmp_path, heads="ridge,ensemble", **QUICK)
    with pytest.raises(UsageError, match="Name one head to tune"):
        tune_head(bank, "ensemble", tmp_path, **QUICK)


def test_no_time_at_all_still_gives_a_model(tmp_path, capfd):
    bank = open_bank(blobs(tmp_path / "b.h5"))
    results = sweep(bank, tmp_path, time_limit=0.001, **QUICK)
    assert results.leaderboard["head"].tolist() == ["ridge"]
    assert "no room for made > logistic" in " ".join(results.summary["notes"])
    tuned = tune_head(
        bank, "svm", tmp_path, time_limit=0.001, budget=10_000, jobs=2, overwrite=True
    )
    assert tuned.leaderboard["optimizer"].tolist() == ["defaults"]
    assert "Each search" not in tuned.methods
    assert "Traceback" not in capfd.readouterr().err
    assert (
        load_model(tmp_path).predict_features(bank.features("made")) == bank.labels
    ).mean() > 0.8


def test_spare_time_goes_to_settings_that_were_not_fixed(tmp_path):
    bank = blobs(tmp_path / "b.h5")
    options = {"heads": "ridge,svm,ensemble", "params": "C=2", "folds": 2}
    board = sweep(bank, tmp_path, time_limit=3600, **options, **QUICK).leaderboard
    varied = board[board["settings"] != ""].groupby("head")["settings"]
    assert set(varied.groups) == {"ridge", "svm"} and varied.nunique().between(10, 12).all()
    assert all(text.startswith("gamma=") for text in varied.get_group("svm"))
    assert (board["head"] == "ensemble").sum() == 1


def test_a_fit_that_outlasts_the_limit_is_ended(tmp_path, monkeypatch):
    # It would take days. The clock is frozen for the planner, so that the fit is always begun.
    monkeypatch.setattr("featurebank.score.budget.Budget._left", lambda self: 2.0)
    monkeypatch.setattr("featurebank.score.budget.Budget._improve", lambda self: False)
    options = {"heads": "ridge,mlp", "params": "epochs=100000000", "time_limit": 2}
    results = sweep(blobs(tmp_path / "b.h5"), tmp_path, **options, **QUICK)
    assert results.model.description.head == "ridge"
    assert "no room for made > mlp" in " ".join(results.summary["notes"])


def test_a_search_that_is_cut_short_says_how_far_it_got(tmp_path, monkeypatch):
    told, tell = [], search._Search.tell

    def tell_until_time_is_up(self, batch):
        if len(told) == 6:  # one round of two optimisers, on two folds and the final split
            raise OutOfTime
        told.append(tell(self, batch))

    monkeypatch.setattr(search._Search, "tell", tell_until_time_is_up)
    options = {"budget": 400, "population": 8, "folds": 2, "time_limit": 3600}
    results = tune_head(blobs(tmp_path / "b.h5"), "ridge", tmp_path, **options, **QUICK)
    made = results.trials.query("optimizer == 'random'")["evaluation"].max()
    assert made < 400 and f"{made} for random" in " ".join(results.summary["notes"])
    assert "400" not in results.methods
