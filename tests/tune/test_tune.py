import numpy as np
import pandas as pd
import pytest

import featurebank
from benchmarks.common import made_bank
from featurebank import UsageError, extract_features
from featurebank.classify import fitting
from featurebank.classify.features import Features, Fold, Task
from featurebank.classify.heads import HEADS
from featurebank.classify.heads.space import Real, decode, encode
from featurebank.compute import executor as workers
from featurebank.options import TuneOptions
from featurebank.targets import Classes
from featurebank.targets.class_metrics import METRICS
from featurebank.tune import search
from featurebank.tune.objectives import Attempt, find_objective
from featurebank.tune.paths import Paths
from tests.helpers import blobs, grainy, save


@pytest.fixture
def tune(tmp_path):
    def run(bank, head="svm", **options):
        defaults = {"no_report": True, "overwrite": True, "budget": 8, "folds": 3, "jobs": 2}
        return featurebank.tune_head(bank, head, tmp_path / "out", **defaults | options)

    return run


@pytest.mark.parametrize("name", HEADS)
def test_a_heads_defaults_are_a_point_of_its_space(name):
    space, defaults = HEADS[name].space, HEADS[name]().get_params()
    assert decode(space, encode(space, defaults)) == {key: defaults[key] for key in space}


TWO = Classes(("a", "b"))


def cost_of(name):
    return find_objective(TuneOptions(objective=name), TWO).cost


def test_the_papers_objectives():
    y = np.repeat([0, 1], 5)
    logits = np.eye(2)[[0] * 5 + [1] * 4 + [0]]
    attempt = Attempt(TWO, y, logits, size=0.5)
    loss = (9 * np.log1p(np.exp(-1)) + np.log1p(np.e)) / 10
    assert cost_of("loss-error-size")(attempt) == pytest.approx(0.5 * loss + 0.07 + 0.1)
    assert cost_of("error")(attempt) == pytest.approx(0.1)
    assert cost_of("precision")(attempt) == pytest.approx(1 - (5 / 6 + 1) / 2)
    assert cost_of("accuracy-precision")(
        Attempt(Classes(("a", "b"), "b"), y, logits)
    ) == pytest.approx(0.1)
    # A class that is never predicted has precision 0.
    assert cost_of("precision")(Attempt(TWO, y, np.eye(2)[0 * y])) == 0.75


@pytest.mark.parametrize("name", [*METRICS, "error", "accuracy-precision"])
@pytest.mark.parametrize("positive", [None, "a", "b"])
def test_no_objective_prefers_a_constant_or_nearly_constant_answer(name, positive):
    y = np.repeat([0, 1], [120, 80])
    fair = np.where(np.arange(200) % 4 == 0, 1 - y, y)  # finds three quarters of each class
    surest = [np.arange(200) == 199, np.arange(200) != 0]
    costs = [
        cost_of(name)(Attempt(Classes(("a", "b"), positive), y, np.eye(2)[1 * answers]))
        for answers in (fair, 0 * y, 0 * y + 1, *surest)
    ]
    assert np.argmin(costs) == 0


def test_the_default_objective_is_the_metric_that_ranks(tune, tmp_path):
    bank, options = blobs(tmp_path / "b.h5", (60, 20), gap=1), {"budget": 3, "folds": 2}
    results = tune(bank, metric="precision", positive="b", **options)
    assert "minimised 1 - balanced accuracy" in " ".join(results.text.split())
    pd.testing.assert_frame_equal(results.trials, tune(bank, **options).trials)


def test_tuning_finds_what_the_defaults_miss(tune, tmp_path):
    points = np.random.default_rng(0).uniform(0, 4, (400, 2))
    chessboard = made_bank(tmp_path / "b.h5", points, points.astype(int).sum(axis=1) % 2)
    results = tune(chessboard, optimizer="grey-wolf,tpe", budget=16)
    scores = results.leaderboard.set_index("optimizer")["balanced_accuracy"]
    assert set(scores.index) == {"defaults", "grey-wolf", "tpe", "random"}
    assert scores.max() > scores["defaults"] + 0.15

    trials = pd.read_csv(results.folder / "trials.csv")
    assert list(trials)[:6] == ["optimizer", "fold", "objective", "kernel", "C", "gamma"]
    searches = trials.groupby(["optimizer", "fold"])
    assert searches.ngroups == 3 * 4 and set(searches.size()) == {16}
    assert set(searches.first()["C"]) == {HEADS["svm"]().C}
    last = searches.get_group((scores.index[0], "final"))
    best = last.loc[last["objective"].idxmin()]
    assert (results.model.lead.head.C, results.model.lead.head.gamma) == (best["C"], best["gamma"])


def test_the_answer_does_not_depend_on_jobs(tune, tmp_path):
    bank = blobs(tmp_path / "b.h5", gap=1)
    one, two = (tune(bank, jobs=jobs, select="elasticnet", balance="smote") for jobs in (1, 2))
    pd.testing.assert_frame_equal(one.trials, two.trials)
    pd.testing.assert_frame_equal(one.predictions, two.predictions)
    assert not one.trials.equals(tune(bank, seed=1, select="elasticnet", balance="smote").trials)


def test_nothing_is_prepared_or_fitted_twice(tune, tmp_path, monkeypatch):
    done, run = [], workers.Executor.run
    monkeypatch.setattr(
        workers.Executor,
        "run",
        lambda self, calls, *rest: done.extend(calls.values()) or run(self, calls, *rest),
    )
    trials = tune(blobs(tmp_path / "b.h5"), params="C=1,gamma=1", budget=10, folds=4).trials
    assert set(trials["kernel"]) == {"rbf", "linear"} and len(trials) == 100
    assert sum(function is fitting.select for function, _ in done) == 5 * 3 + 5
    assert (
        sum(len(args[-2]) for function, args in done if function is fitting.fit)
        <= 2 * (5 * 3 + 4) + 1
    )


def test_abandoning_hopeless_candidates_changes_no_choice(tune, tmp_path, monkeypatch):
    bank = blobs(tmp_path / "b.h5", (200, 200, 200), width=30, gap=4)
    quick = tune(bank, optimizer="random", budget=20, folds=2)
    monkeypatch.setattr(search, "HOPELESS", np.inf)
    plain = tune(bank, optimizer="random", budget=20, folds=2)
    gone = quick.trials["abandoned"]
    assert 0.1 < gone.mean() < 0.7 and not plain.trials["abandoned"].any()
    pd.testing.assert_frame_equal(quick.trials[~gone], plain.trials[~gone])
    pd.testing.assert_frame_equal(quick.predictions, plain.predictions)
    assert plain.trials["objective"][gone].min() > plain.trials["objective"].min() + 0.1


@pytest.mark.parametrize("params", [{}, {"kernel": "linear", "C": 1}, {"gamma": 3, "C": 0.5}])
def test_svms_that_share_a_folds_distances_answer_like_plain_ones(params):
    y = np.arange(150) % 5 % 3
    X = (np.random.default_rng(0).normal(size=(150, 12)) + y[:, None]).astype(np.float32)
    features = Features(X, np.empty((150, 0, 12)), np.empty((0, 2), int))
    task = Task(np.arange(100), y[:100], np.arange(100, 150), Classes(tuple("abc")))
    fold = Fold(features, fitting.select(features, task, None, None), task, "this test's")
    head = HEADS["svm"](**params, solver="exact")
    shared = head.trial(fold)
    assert not hasattr(head, "state_")  # it took the short cut
    plain = head.fit(fold.train, fold.y).logits(fold.held_out)
    np.testing.assert_allclose(shared, plain, atol=0.05)


def test_a_worker_never_takes_one_fold_for_another(tune, tmp_path, monkeypatch):
    """The workers live on between calls, and keep their folds' distances."""
    banks = [blobs(tmp_path / f"{gap}.h5", (30, 45, 60), width=8, gap=gap) for gap in (1, 2)]
    options = {"optimizer": "random", "budget": 6, "folds": 2, "balance": "none,smote", "jobs": 1}
    shared = [tune(bank, **options).trials["objective"] for bank in banks]
    monkeypatch.setattr(HEADS["svm"], "tried_together", False)
    plain = [tune(bank, **options).trials["objective"] for bank in banks]
    np.testing.assert_allclose(shared, plain, atol=0.04)
    assert np.abs(np.subtract(shared, plain)).mean() < 0.003 < np.abs(plain[0] - plain[1]).mean()


def test_a_failing_candidate_ranks_last(tune, tmp_path, monkeypatch):
    monkeypatch.setitem(HEADS["svm"].space, "C", Real(-10, 10))
    results = tune(blobs(tmp_path / "b.h5"), "svm")
    assert (np.isinf(results.trials["objective"]) == (results.trials["C"] <= 0)).all()
    assert (results.trials["C"] <= 0).any() and results.model.lead.head.C > 0


@pytest.mark.parametrize("grouped", [False, True])
def test_tuning_on_noise_scores_at_chance(grouped, tune, tmp_path):
    rng, patient = np.random.default_rng(0), np.arange(400) // (3 if grouped else 1)
    values = rng.normal(size=(400, 50))[patient] + 0.1 * rng.normal(size=(400, 50))
    results = tune(made_bank(tmp_path / "b.h5", values, patient % 2, patient if grouped else None))
    assert abs(results.estimate.value - 0.5) < 0.1
    assert results.trials["objective"].min() > 0.33  # inner folds leak no more than outer ones


@pytest.mark.parametrize("pattern", [None, r"p(\d+)_"])
def test_augmented_copies_of_noise_score_at_chance(pattern, tune, tmp_path):
    rng = np.random.default_rng(0)
    for patient in range(60 if pattern else 120):
        gain, kind = rng.uniform(0.3, 1), rng.choice(["fine", "medium", "coarse"])
        for image in range(2 if pattern else 1):
            pixels = (gain * grainy(kind, [patient, image])).astype(np.uint8)
            save(pixels, tmp_path / "data" / "xy"[patient % 2] / f"p{patient}_{image}.png")
    bank = extract_features(
        tmp_path / "data", tmp_path / "b.h5", texture="glcm", augment=2, group_pattern=pattern
    )
    results = tune(bank)
    assert len(results.predictions) == 120 and abs(results.estimate.value - 0.5) < 0.13


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"optimizer": "gray-wolf"}, "Did you mean 'grey-wolf'"),
        ({"objective": "loss-error-size"}, "--head mlp"),
        ({"head": None}, "Name one head"),
        ({"head": "logistic", "params": "C=1"}, "fixes all"),
    ],
)
def test_wrong_options_are_named(options, message, tune, tmp_path):
    with pytest.raises(UsageError, match=message):
        tune(blobs(tmp_path / "b.h5"), **options)


def test_too_few_patients_for_inner_folds_are_refused(tune, tmp_path):
    with pytest.raises(featurebank.FeaturebankError, match="too few patients"):
        tune(blobs(tmp_path / "b.h5", (60, 20), groups=np.arange(80) // 10))


@pytest.mark.parametrize("head", ["ridge", "logistic"])
@pytest.mark.parametrize("target", ["classes", "grades", "number"])
def test_a_trial_on_a_path_is_the_fit_that_it_stands_for(head, target, tmp_path, monkeypatch):
    bank = blobs(tmp_path / "b.h5", counts=(40, 30, 20), width=60, gap=1.5)
    options = {"labels": np.repeat([1, 2, 3], (40, 30, 20)), "target": target, "no_report": True}
    options |= {"optimizer": "random", "budget": 6, "folds": 2}
    along, pairs = Paths.along, []

    def beside_real_fits(paths, trials):
        fits = [(candidate.with_params(params), split) for params, candidate, split in trials]
        outcomes = along(paths, trials)
        pairs.extend(zip(outcomes, paths._evaluator.fit(fits), strict=True))
        return outcomes

    monkeypatch.setattr(Paths, "along", beside_real_fits)
    featurebank.tune_head(bank, head, tmp_path / "out", **options)
    errors = [np.std(read.logits - real.logits) / real.logits.std() for read, real in pairs]
    assert len(errors) > 30 and np.median(errors) < 0.03
    agreement = [np.corrcoef(read.logits.flat, real.logits.flat)[0, 1] for read, real in pairs]
    assert np.quantile(agreement, 0.1) > 0.97  # the classes' offsets have kinks between the knots
