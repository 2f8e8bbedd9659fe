"""A user's scikit-learn estimators as heads, against scikit-learn's own cross-validation."""

import numpy as np
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import FixedThresholdClassifier, cross_val_predict
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from sklearn.svm import SVC

import featurebank
from featurebank import FeaturebankError, UsageError
from featurebank.classify.heads import SVM
from tests.helpers import blobs, cli


@pytest.fixture(scope="module")
def bank(tmp_path_factory):
    file = tmp_path_factory.mktemp("blobs") / "b.h5"
    return featurebank.open_bank(blobs(file, counts=(30, 20, 15), width=20, gap=2))


def sweep(bank, folder, heads, **options):
    return featurebank.sweep(bank, folder, heads=heads, no_report=True, jobs=2, **options)


def rows_of(bank):
    return bank.features(next(iter(bank.sets)))


def test_each_estimator_answers_as_it_does_in_scikit_learn(bank, tmp_path):
    class Nearest(ClassifierMixin, BaseEstimator):  # as a notebook defines one: no module has it
        def fit(self, X, y):
            self.means_ = np.array([X[y == code].mean(0) for code in np.unique(y)])
            self.classes_ = np.unique(y)
            return self

        def predict(self, X):
            return self.classes_[((X[:, None] - self.means_) ** 2).sum(2).argmin(1)]

    heads = {
        "KNeighborsClassifier": KNeighborsClassifier(1),
        "KNeighborsClassifier-2": KNeighborsClassifier(7),
        "GaussianNB": make_pipeline(PCA(5), GaussianNB()),
        "SVC": SVC(decision_function_shape="ovo"),
        "Nearest": Nearest(),
    }
    results, folds = sweep(bank, tmp_path, list(heads.values())), featurebank.cv_folds(bank)
    for name, table in results.all_predictions.groupby("head"):
        pipeline = make_pipeline(StandardScaler(), heads.pop(name))
        expected = cross_val_predict(pipeline, rows_of(bank), bank.labels, cv=folds)
        assert table.set_index("id").loc[bank.ids, "predicted"].tolist() == expected.tolist()
    assert not heads


def test_an_estimators_own_threshold_decides_and_its_ranking_stays(tmp_path):
    bank = featurebank.open_bank(blobs(tmp_path / "b.h5", counts=(40, 30), width=5, gap=1))
    wary = FixedThresholdClassifier(GaussianNB(), threshold=0.1)
    results = sweep(bank, tmp_path / "out", [wary], trust=True)
    pipeline = make_pipeline(StandardScaler(), wary).fit(rows := rows_of(bank), bank.labels)
    stated = pipeline.predict_proba(rows)[:, 1]
    assert ((stated > 0.1) & (stated < 0.5)).any()
    assert results.model.predict_features(rows).tolist() == pipeline.predict(rows).tolist()
    assert (np.diff(results.model.answer(rows)[1][stated.argsort(), 1]) >= 0).all()


def test_a_saved_estimator_opens_without_trust_and_keeps_its_answers(bank, tmp_path):
    results = sweep(bank, tmp_path, own := KNeighborsClassifier(3))
    pipeline = make_pipeline(StandardScaler(), KNeighborsClassifier(3))
    expected = pipeline.fit(rows_of(bank), bank.labels).predict(new := rows_of(bank) + 0.3)
    assert featurebank.load_model(tmp_path).predict_features(new).tolist() == expected.tolist()
    assert "KNeighborsClassifier(n_neighbors=3)" in results.methods
    assert "KNeighborsClassifier" in cli("info", tmp_path).stdout
    assert not hasattr(own, "classes_")


def test_one_that_could_run_code_is_saved_and_opened_only_with_trust(tmp_path):
    bank = featurebank.open_bank(blobs(tmp_path / "b.h5", width=2, gap=0))
    labels = np.where(rows_of(bank).prod(axis=1) > 0, "alike", "unlike")  # which no line divides
    results = sweep(bank, tmp_path / "a", RandomForestClassifier(20), labels=labels)
    assert results.leaderboard["head"].tolist() == ["RandomForestClassifier", "logistic"]
    assert featurebank.load_model(tmp_path / "a").description.head == "logistic"
    assert results.estimate.value == pytest.approx(
        results.leaderboard["balanced_accuracy"][1], abs=0.03
    )
    assert "the best that could be saved" in " ".join(str(results).split())

    results = sweep(bank, tmp_path / "b", RandomForestClassifier(20), labels=labels, trust=True)
    with pytest.raises(FeaturebankError, match=r"could run code, in sklearn.tree.*--trust"):
        featurebank.load_model(tmp_path / "b")
    model = featurebank.load_model(tmp_path / "b", trust=True)
    assert (model.predict_features(rows_of(bank)) == labels).mean() > 0.95


def test_one_that_cannot_be_stored_is_still_compared(bank, tmp_path):
    own = make_pipeline(FunctionTransformer(lambda rows: rows[:, :1]), GaussianNB())
    results = sweep(bank, tmp_path, [own, SVM(C=0.5), SVM(C=2), "ensemble"], trust=True)
    board = results.leaderboard
    assert "skops cannot store it" in board["note"][0]
    assert sorted(board["head"]) == ["GaussianNB", "ensemble", "svm", "svm"]
    assert board["settings"].nunique() == 3
    assert {m.head.name for m in featurebank.load_model(tmp_path).members} == {"svm"}


def test_a_regressor_serves_a_number_and_a_classifier_serves_findings(bank, tmp_path):
    rows = rows_of(bank)
    values = 50 + 3 * rows[:, 1] - rows[:, 2]
    sweep(bank, tmp_path / "a", LinearRegression(), labels=values)
    predicted = featurebank.load_model(tmp_path / "a").predict_features(rows)
    np.testing.assert_allclose(predicted.astype(float), values, atol=0.02)
    assert sweep(bank, tmp_path / "b", GaussianNB(), labels=rows[:, 1:3] > 0).estimate.value > 0.8
    with pytest.raises(UsageError, match="LinearRegression cannot serve --target classes"):
        sweep(bank, tmp_path / "c", LinearRegression())
