"""Confounders, sites, given folds, the learning curve and doubtful labels."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import balanced_accuracy_score

from benchmarks.common import made_bank
from featurebank import FeaturebankError, cv_folds, import_features, sweep, tune_head
from featurebank.cohort.columns import levels_of
from featurebank.data.labels import Choices, read_labels
from featurebank.data.labels.kept import kept_columns
from featurebank.data.labels.table import LabelRow, LabelTable, read_table
from featurebank.data.sample import Sample
from tests.targets.cohorts import KINDS, QUICK, drawn, labels_of

PATIENT = np.arange(480) // 2
SITE = PATIENT % 6
RIDGE = QUICK | {"heads": "ridge"}


def sites_bank(path, signal=0.0, planted=0.35, **columns):
    """Sites differ in their images and, by `planted`, in how many are ill."""
    rng = np.random.default_rng(0)
    y = (rng.random(240) < 0.5 + planted * (-1) ** np.arange(240))[PATIENT]
    X = rng.normal(size=(480, 30)) + 2 * rng.normal(size=(6, 30))[SITE]
    X[:, 0] += signal * y
    known = {
        "site": np.array([*"ABCDEF"])[SITE],
        "sex": rng.choice(["f", "m"], 240)[PATIENT],
        "age": rng.integers(20, 90, 240)[PATIENT],
    }
    columns = {name: list(map(str, own)) for name, own in (known | columns).items()}
    return made_bank(path / "b.h5", X, np.where(y, "ill", "well"), PATIENT, columns=columns)


def warned(results):
    return " ".join(results.findings.warnings)


def test_a_planted_site_effect_is_named_and_leaving_sites_out_shows_its_cost(tmp_path):
    bank = sites_bank(tmp_path)
    mixed = sweep(bank, tmp_path, **RIDGE)
    assert "'site' alone predicts" in warned(mixed) and "'sex'" not in warned(mixed)
    assert mixed.estimate.value > 0.75 and mixed.findings.clues["site"].value > 0.75
    assert all(0.35 < at.value < 0.65 for at in mixed.findings.scores.by["site"].values())

    results = sweep(bank, tmp_path, leave_out="Site", heads="ridge", overwrite=True)
    table, travel = results.predictions.sort_values("id"), results.findings.comparison.leave_out
    assert table["fold"].tolist() == ["ABCDEF"[n] for n in SITE]
    for name, own in table.groupby("fold"):
        expected = balanced_accuracy_score(own["label"], own["predicted"])
        assert travel.sites[name].value == pytest.approx(expected)
    assert travel.mixed.value == pytest.approx(mixed.estimate.value)
    mean = np.mean([at.value for at in travel.sites.values()])
    assert travel.cost.value == pytest.approx(mixed.estimate.value - mean)
    assert travel.cost.low > 0.1 and "does worse on a Site" in warned(results)
    assert "Mean, by their size" in (tmp_path / "figures/sites.svg").read_text("utf-8")


def test_sites_that_differ_only_in_prevalence_cost_nothing(tmp_path):
    rng, site = np.random.default_rng(0), np.arange(400) % 2
    y = 1 * (rng.random(400) < 0.2 + 0.6 * site)
    X = rng.normal(size=(400, 300))
    bank = made_bank(tmp_path / "b.h5", X, y, columns={"site": site.astype(str)})
    results = sweep(bank, tmp_path, leave_out="site", metric="auc", **RIDGE)
    assert "does worse" not in warned(results) and "quote the mean" in warned(results)


def test_an_honest_model_gets_no_such_warning(tmp_path):
    assert not sweep(sites_bank(tmp_path, 3, 0), tmp_path, **RIDGE).findings.warnings


def test_columns_that_tell_only_together_are_scored_together(tmp_path):
    rng = np.random.default_rng(0)
    facts = rng.integers(0, 2, (12, 1200))
    y = 1 * (facts.sum(axis=0) > 6)
    columns = {f"fact{n}": own.astype(str) for n, own in enumerate(facts)}
    X = y[:, None] + 0.3 * rng.normal(size=(1200, 1))
    results = sweep(made_bank(tmp_path / "b.h5", X, y, columns=columns), tmp_path, **RIDGE)
    assert "categories together predict" in warned(results) and "'fact" not in warned(results)


@pytest.mark.parametrize("kind", KINDS)
def test_every_check_serves_every_kind(kind, tmp_path):
    rows, latent, patient = drawn(160)
    columns = {
        "age": (50 + 9 * latent[:, : 3 if kind == "multilabel" else 1].sum(axis=1))
        .round(1)
        .astype(str)
    }
    columns["site"] = (patient % 3).astype(str)
    bank = made_bank(tmp_path / "b.h5", rows, labels_of(kind, latent), patient, columns=columns)
    options = {"leave_out": "site", "learning_curve": True, "against": "made", "overwrite": True}
    results = sweep(bank, tmp_path, target=kind, heads="ensemble", **options)
    assert "'age' alone predicts" in warned(results) and "'site'" not in warned(results)
    assert len(results.findings.comparison.learning_curve.points) >= 3
    assert results.suspects["doubt"].is_monotonic_decreasing and len(results.suspects) == 160
    assert "nan" not in results.text.split()


def test_a_collaborators_folds_are_used_as_they_are(tmp_path):
    folds = np.where(PATIENT < 5, "", (PATIENT // 7 % 12).astype(str))
    bank = sites_bank(tmp_path, fold=folds, mixed=np.arange(480) % 5)
    results = tune_head(bank, "ridge", tmp_path, fold_column="fold", budget=2, **QUICK)
    assert results.predictions.sort_values("id")["fold"].tolist() == folds[10:].tolist()
    assert results.findings.data.left_out == {"have no fold": 10}
    for number, (train, held_out) in enumerate(cv_folds(bank, fold_column="fold")):
        assert set(folds[held_out]) == {str(number)} and len(train) + len(held_out) == 470
    with pytest.raises(FeaturebankError, match="divide 240 patients"):
        sweep(bank, tmp_path, fold_column="mixed", **RIDGE)


def test_a_patient_at_two_sites_is_never_on_both_sides(tmp_path):
    site = np.where(np.arange(480) == 0, 1, SITE)
    for train, held_out in cv_folds(sites_bank(tmp_path, site=site), leave_out="site"):
        assert not set(PATIENT[train]) & set(PATIENT[held_out])
        assert not set(site[train]) & set(site[held_out])


def test_a_site_that_holds_a_whole_class_is_refused(tmp_path):
    with pytest.raises(
        FeaturebankError, match="Without site = 0 and its patients, there is no ill"
    ):
        sweep(sites_bank(tmp_path, planted=0.5, site=SITE % 2), tmp_path, leave_out="site")


def test_the_learning_curve_rises_to_the_sweeps_own_score(tmp_path):
    rows, latent, patient = drawn(320, images=2, width=100)
    bank = made_bank(tmp_path / "b.h5", rows, 1 * (latent[:, :9].sum(axis=1) > 0), patient)
    results = sweep(bank, tmp_path, learning_curve=True, metric="auc", **RIDGE)
    curve = results.findings.comparison.learning_curve
    assert [point.patients for point in curve.points] == [32, 64, 128, 256]
    assert np.diff([point.value for point in curve.points]).min() > 0
    assert curve.points[-1].value == pytest.approx(results.estimate.value)
    assert curve.last_gain.low > 0 and "more should help" in " ".join(results.text.split())


def test_swapped_labels_lead_the_suspects_and_the_test_split_is_not_among_them(tmp_path):
    rng, truth = np.random.default_rng(0), np.repeat([0, 1, 2], [500, 250, 50])
    X = rng.normal(size=(800, 6)) + 4 * np.eye(6)[truth]
    labels, swapped = truth.copy(), rng.permutation(800)[:40]
    labels[swapped] = (truth[swapped] + rng.integers(1, 3, 40)) % 3
    splits = np.where(np.arange(800) % 4, "train", "test")
    sweep(made_bank(tmp_path / "b.h5", X, labels, splits=splits), tmp_path, repeats=2, **QUICK)
    table = pd.read_csv(tmp_path / "suspects.csv")
    rows, wrong = (
        table["id"].str[2:].astype(int).to_numpy(),
        (labels != truth)[splits == "train"].sum(),
    )
    assert list(table) == ["id", "label", "suggested", "doubt"]
    assert sorted(rows) == np.flatnonzero(splits == "train").tolist()
    assert ((table["suggested"] == truth[rows]) & (labels != truth)[rows])[:wrong].mean() > 0.9


def test_a_rare_class_is_not_doubted_for_being_rare(tmp_path):
    y = 1 * (np.arange(2000) < 150)
    X = np.random.default_rng(0).normal(size=(2000, 3)) + 0.8 * y[:, None]
    first = sweep(made_bank(tmp_path / "b.h5", X, y), tmp_path, **RIDGE).suspects[:100]
    assert 0.01 < (first["label"] == "1").mean() < 0.2


def test_numbers_are_binned_and_rare_values_pooled():
    units = np.arange(200)
    ages = levels_of("age", np.array([f"{n % 100:03}Y" if n else "" for n in units], object), units)
    assert list(ages.categories) == [
        "up to 25",
        "over 25 to 50",
        "over 50 to 74",
        "over 74",
        "(empty)",
    ]
    makes = np.array(["GE", "ge", "Siemens"] * 64 + [f"x{n}" for n in range(8)], object)
    assert levels_of("make", makes, units).value_counts().tolist() == [128, 64, 8]
    assert len(levels_of("site", (units % 12).astype(str), units).categories) == 12


def test_a_bank_keeps_measurements_but_no_ids_or_dates():
    rows = np.random.default_rng(0).permutation(120)
    columns = {
        "age": 20 + rows % 70,
        "crp": [f"{n / 7:.1f}".replace(".", ",") for n in rows],
        "make": [f"make {n}" if n < 40 else "GE" for n in rows],
        "hospital": [f"H{n % 40}" for n in rows],
        "ref": 4_000_000 + 17 * rows,
        "seen": 45_000 + rows,
        "when": [f"{1 + n % 28}.{1 + n % 11}.2020" for n in rows],
        "n": 1 + rows,
        "lesion_id": 100 + 3 * rows,
        "who": [f"Anna {n}" for n in rows],
    }
    kept = kept_columns({name: list(map(str, own)) for name, own in columns.items()}, list(rows))
    assert list(kept) == ["age", "crp", "make", "hospital"] and set(kept["make"]) == {
        "GE",
        "(rare)",
    }


def test_correcting_a_few_labels_makes_no_patients_of_the_class_folders():
    ids = [f"{kind}/{n:04}.png" for n, kind in enumerate(np.repeat(list("abcdefgh"), 10))]
    labels = [ids[n - 10 * (n % 10 < 2)][0] for n in range(80)]
    rows = tuple(LabelRow(id, label, "", "", {}) for id, label in zip(ids, labels, strict=True))
    choices = Choices(LabelTable(rows, "file", "label", "", ()))
    assert not any(
        each.group for each in read_labels([Sample(id, {}) for id in ids], choices).samples
    )


def test_a_bank_from_one_table_knows_its_sites_and_imported_columns_can_be_named(tmp_path):
    rng, y = np.random.default_rng(0), SITE % 2 ^ (PATIENT % 11 == 0)
    table = pd.DataFrame({"id": [f"s{n}" for n in range(480)], "patient": PATIENT, "label": y})
    table = table.assign(site=SITE, f0=y + rng.normal(size=480), crp=rng.random(480))
    bank = import_features(table, tmp_path / "b.h5", name="t", columns="f0")
    assert "'site' alone predicts" in warned(sweep(bank, tmp_path, leave_out="site", **RIDGE))
    bank = import_features(table, bank, name="labs", columns="crp")
    assert (
        len(sweep(bank, tmp_path, features="t", by="CRP", **RIDGE).findings.scores.by["CRP"]) == 4
    )


def test_every_telling_column_is_named_and_noise_is_not(tmp_path):
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    columns = {f"noise{n}": rng.integers(0, 3, 120).astype(str) for n in range(40)}
    columns |= {f"copy{n}": (y ^ (rng.random(120) < 0.1)).astype(str) for n in range(5)}
    bank = made_bank(tmp_path / "b.h5", rng.normal(size=(120, 4)), y, columns=columns)
    text = warned(sweep(bank, tmp_path, **RIDGE))
    assert "noise" not in text and all(f"'copy{n}'" in text for n in range(5))


def test_a_national_number_ties_rows_but_is_not_stored(tmp_path):
    numbers = [f"943 476 {5000 + n // 2}" for n in range(12)]
    table = pd.DataFrame({"file": range(12), "label": "x", "mrn": range(12), "nhs": numbers})
    table.to_csv(tmp_path / "t.csv", index=False)
    ties = [row.ties["nhs"] for row in read_table([tmp_path / "t.csv"]).rows]
    assert len(set(ties)) == 6 and "476" not in "".join(ties)
