"""`--where`, `--recode` and several label columns, on extraction and on a sweep."""

import numpy as np
import pandas as pd
import pytest

from benchmarks.common import made_bank
from featurebank import (
    FeaturebankError,
    evaluate,
    extract_features,
    import_features,
    merge_banks,
    open_bank,
    run_recipe,
    sweep,
)
from featurebank.data.labels.recode import recoded
from featurebank.data.labels.where import chosen
from tests.helpers import class_folders, grainy, save
from tests.targets.cohorts import QUICK

RIDGE = QUICK | {"heads": "ridge"}
ROWS = np.arange(48)
TABLE = pd.DataFrame(
    {
        "file": [f"{n:02}.png" for n in ROWS],
        "patient": [f"P{n // 2}" for n in ROWS],
        "view": np.resize(["PA", "ap", "Lateral"], 48),
        "Age (years)": [f"{20 + n:03}Y" for n in ROWS],
        "Edema": np.resize(["1.0", "0.0", "-1.0", ""], 48),
        "Mass, left": np.resize(["1", "1", "0", "0", "0"], 48),
        "Mass": np.resize(["0", "1", "1"], 48),
        "Name": "Someone",
    }
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for number in range(49):  # the last has no row
        save(grainy("fine", number), folder / "data" / f"{number:02}.png")
    TABLE.drop(columns="Name").to_csv(folder / "t.csv", index=False)
    options = {"labels": folder / "t.csv", "label_column": "Edema"}
    extract_features(folder / "data", folder / "b.h5", texture="glcm", **options)
    return folder


def labels_in(results):
    return results.predictions.sort_values("id").set_index("id")["label"]


@pytest.mark.parametrize(
    ("where", "rows"),
    [
        ("View=pa,AP", ROWS % 3 < 2),
        ("view != lateral", ROWS % 3 < 2),
        (["view=PA,AP", "Mass=1"], ROWS % 3 == 1),
        ("edema=0,1.0", ROWS % 4 < 2),
    ],
)
def test_where_chooses_a_sweeps_rows_without_the_table(where, rows, study, tmp_path):
    results = sweep(study / "b.h5", tmp_path, where=where, **RIDGE)
    assert labels_in(results).index.tolist() == TABLE["file"][rows & (ROWS % 4 < 3)].tolist()
    assert results.summary["data"]["left_out"]["do not meet --where"] >= 48 - rows.sum()
    assert "Samples were chosen by" in results.methods


def test_where_compares_numbers(study, tmp_path):
    assert labels_in(sweep(study / "b.h5", tmp_path, where="age>=40", **RIDGE)).index[0] == "20.png"
    table = {"labels": study / "t.csv", "label_column": "Mass"}
    results = sweep(study / "b.h5", tmp_path, where="age>=40,age<60", **table, **RIDGE)
    assert labels_in(results).index.tolist() == TABLE["file"][20:40].tolist()


def test_where_spares_the_extraction_and_is_remembered(study, tmp_path):
    options = {"labels": study / "t.csv", "label_column": "Mass", "texture": "glcm"}
    bank = extract_features(study / "data", tmp_path / "b.h5", where="view=PA,AP", **options)
    assert bank.ids.tolist() == TABLE["file"][ROWS % 3 < 2].tolist()
    assert len(extract_features(study / "data", bank, texture="glcm9").ids) == 32
    assert "chosen by view=PA, AP." in sweep(bank, tmp_path, **RIDGE).methods
    assert len(extract_features(study / "data", bank, where="view!=x", **options).ids) == 48


def test_where_keeps_the_patients_of_a_bank_from_elsewhere(tmp_path):
    rows, columns = np.random.default_rng(0).normal(size=(48, 3)), {"view": TABLE["view"]}
    bank = made_bank(tmp_path / "b.h5", rows, ROWS // 4 % 2, ROWS // 4, columns=columns)
    data = sweep(bank, tmp_path, where="view=PA,AP", **RIDGE).summary["data"]
    assert (data["samples"], data["patients"]) == (32, 12)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "view=Laterl"}, "Did you mean 'Lateral'"),
        ({"where": "viw=PA"}, "Did you mean 'view'"),
        ({"where": "PA"}, "--where takes"),
        ({"where": "view>3"}, "cannot compare 'PA'"),
        ({"where": "view=PA,Mass=1"}, "No sample meets"),
        ({"recode": "-1"}, "OLD=NEW"),
        ({"recode": "1=a,1=b"}, "two meanings"),
        ({"recode": "edma=0"}, "Unknown label in --recode 'edma'"),
    ],
)
def test_mistakes_are_named(options, message, study, tmp_path):
    with pytest.raises(FeaturebankError, match=message):
        sweep(study / "b.h5", tmp_path, **options, **RIDGE)


def test_where_puts_no_names_into_a_bank(study, tmp_path):
    TABLE.to_csv(tmp_path / "t.csv", index=False)
    options = {"labels": tmp_path / "t.csv", "label_column": "Mass", "where": "name=Someone"}
    with pytest.raises(FeaturebankError, match="may identify people"):
        extract_features(study / "data", tmp_path / "b.h5", **options)


@pytest.mark.parametrize(
    ("recode", "labels"),
    [
        ("-1=1,=0", "1010"),
        ("-1.0=", "10"),
        (["-1=0"], "100"),
        ("1=0,0=1,-1=", "01"),
        ("0,-1=n", "1nn"),
    ],
)
def test_recode_gives_uncertain_and_blank_cells_a_meaning(recode, labels, study, tmp_path):
    results = sweep(study / "b.h5", tmp_path, recode=recode, **RIDGE)
    assert "".join(labels_in(results)) == labels * 12  # the file without a row stays unlabelled


def test_a_recoding_at_extraction_is_remembered_and_can_be_replaced(tmp_path):
    data = class_folders(tmp_path / "data", kinds=("coarse", "fine", "medium"))
    swap = "coarse=fine,fine=coarse,Medium="
    bank = extract_features(data, tmp_path / "b.h5", texture="glcm", recode=swap)
    assert bank.labels[::6].tolist() == ["fine", "coarse", ""]
    assert (extract_features(data, bank, texture="glcm").labels == bank.labels).all()
    kept = sweep(bank, tmp_path, ungrouped=True, **RIDGE)
    assert labels_in(kept)[::6].tolist() == ["fine", "coarse"]
    replaced = sweep(bank, tmp_path, recode="medium=fine", **RIDGE)
    assert labels_in(replaced)[::6].tolist() == ["coarse", "fine", "fine"]

    other = class_folders(tmp_path / "other", kinds=("coarse", "medium"), seed=1)
    with pytest.raises(FeaturebankError, match=r"not medium.*--recode"):
        evaluate(tmp_path, other, tmp_path / "e")
    found = evaluate(tmp_path, other, tmp_path / "e", recode="medium=fine", no_report=True)
    assert found.summary["per_class"]["fine"]["n"] == 6


def test_recode_merges_and_drops_findings_in_either_style():
    terms = ["a=X", "B=X", "C=", "-1=1"]
    assert recoded(["A|B", "C", "A|C", "none", None], terms[:3]) == ["X|X", "none", "X", "none", ""]
    assert recoded(["A=-1|B=0|C=1"], terms) == ["X=1|X=0"]
    assert recoded(["Aa", "aa", "AA"], ["aa=AA"]) == ["Aa", "AA", "AA"]


def test_several_columns_are_findings_and_a_whole_heading_wins(study, tmp_path):
    table = {"labels": study / "t.csv", **RIDGE}
    whole = sweep(study / "b.h5", tmp_path, label_column="Mass, left", **table)
    assert whole.summary["target"] == "classes"
    for columns in ("edema,Mass, left,mass", ["Edema", "Mass, left", "Mass"]):
        rows = sweep(study / "b.h5", tmp_path, label_column=columns, **table).summary["per_class"]
        counts = {name: (row["n"], row["known"]) for name, row in rows.items()}
        assert counts == {"Edema": (12, 24), "Mass, left": (20, 48), "Mass": (32, 48)}
    with pytest.raises(FeaturebankError, match="no columns called 'Edma'"):
        sweep(study / "b.h5", tmp_path, label_column="Mass,Edma", **table)


def test_a_findings_cells_are_recoded_without_the_table(study, tmp_path):
    options = {"labels": study / "t.csv", "label_column": "Edema,Mass", "texture": "glcm"}
    run_recipe(study / "data", tmp_path, **options, **RIDGE)
    assert open_bank(tmp_path).info()["classes"] == {"Edema": 12, "Mass": 32, "none": 12}
    edema = sweep(tmp_path, tmp_path, recode="-1=1,=0", **RIDGE).summary["per_class"]["Edema"]
    assert (edema["n"], edema["known"]) == (24, 48)


def test_an_age_is_a_number_under_a_heading_with_its_unit(study, tmp_path):
    results = sweep(study / "b.h5", tmp_path, labels=study / "t.csv", label_column="age", **RIDGE)
    assert labels_in(results).tolist() == (20 + ROWS).tolist()


def test_import_takes_no_column_of_the_label_for_a_feature(study, tmp_path):
    table = TABLE[["file", "Edema", "Mass"]].assign(marker=np.sin(ROWS), age=np.cos(ROWS))
    bank = import_features(table, tmp_path / "a.h5", name="t", label_column="Edema,Mass")
    assert bank.names("t") == ["marker", "age"]
    table.to_csv(tmp_path / "t.csv", index=False)
    options = {"labels": tmp_path / "t.csv", "label_column": "age", "texture": "glcm"}
    bank = extract_features(study / "data", tmp_path / "b.h5", **options)
    assert "age" not in import_features(tmp_path / "t.csv", bank).names("t")


@pytest.mark.parametrize(
    ("terms", "cells", "met"),
    [
        (["x>=2"], ["012M", "030M", ""], [False, True, False]),
        (["x!=f"], ["F", "M", ""], [False, True, False]),
        (["x=mass"], ["Mass", "Edema|Mass", "Edema"], [True, True, False]),
        (["x!=mass"], ["Mass", "Edema|Mass", "Edema"], [False, False, True]),
    ],
)
def test_where_reads_ages_blanks_and_findings(terms, cells, met):
    assert chosen(terms, {"x": cells}) == met


def test_recode_knows_labels_with_commas_and_blanks_among_lists():
    assert recoded(["12,5", "12", "5"], ["12", "5="]) == ["", "12", "5"]
    assert recoded(["A|B", ""], ["=0"]) == ["A|B", "none"]


def test_evaluate_takes_the_models_own_column(study, tmp_path):
    table = {"labels": study / "t.csv", "label_column": "age"}
    model = sweep(study / "b.h5", tmp_path, where="view=PA", **table, **RIDGE).model
    TABLE.drop(columns=["Name", "patient"]).assign(label="x").to_csv(tmp_path / "t.csv")
    second = evaluate(model, study / "data", tmp_path / "e", labels=tmp_path / "t.csv", **QUICK)
    assert second.predictions["label"].tolist() == (20 + ROWS[ROWS % 3 > 0]).tolist()


def test_banks_whose_numbers_have_other_units_do_not_merge(tmp_path):
    for unit in ("mm", "cm"):
        table = pd.DataFrame({"id": [f"{unit}{n}" for n in ROWS], "x": np.sin(ROWS)})
        table[heading := f"Size ({unit})"] = 1.5 * ROWS
        import_features(table, tmp_path / f"{unit}.h5", name="t", label_column=heading)
    with pytest.raises(FeaturebankError, match="different units"):
        merge_banks([tmp_path / "mm.h5", tmp_path / "cm.h5"], tmp_path / "both.h5")


def test_an_infinite_value_is_a_gap():
    cells = {"crp": ["-inf", "70", "Infinity", "3"]}
    assert chosen(["crp>50"], cells) == [False, True, False, False]
