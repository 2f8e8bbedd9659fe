"""Features from elsewhere: into a bank, through a sweep, and on to new samples."""

import shutil
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurebank import (
    FeaturebankError,
    cv_folds,
    evaluate,
    export_bank,
    extract_features,
    import_features,
    open_bank,
    predict,
    sweep,
)
from featurebank.classify.transform import Transform
from featurebank.data.imported import reading
from featurebank.support.numbers import as_numbers, decimal_mark
from tests.helpers import class_folders, cli

QUICK = {"heads": "logistic", "no_report": True, "jobs": 2, "overwrite": True}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    class_folders(folder / "data", count=20)
    extract_features(folder / "data", folder / "bank.h5", texture="glcm", group_pattern=r"/(\w+)_")
    return folder


@pytest.fixture
def bank(original, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(original, tmp_path / "work"))
    return open_bank("bank.h5")


def radiomics(bank):
    """In another order than the bank's, and named as another program would."""
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"Image": [f"C:\\study\\{id}".replace("/", "\\") for id in bank.ids]})
    table["volume"] = (rng.normal(size=len(table)) + 4 * (bank.labels == "fine")).round(4)
    table["noise"] = rng.normal(size=len(table)).round(4)
    return table.sample(frac=1, random_state=0)


def expected(table):
    return table.sort_index()[["volume", "noise"]].to_numpy(np.float32)


WRITERS = {
    "t.csv": lambda t, f: t.to_csv(f, index=False),
    "with-row-numbers.csv": lambda t, f: t.to_csv(f),
    "ids-as-index.csv": lambda t, f: t.set_index("Image").rename_axis(None).to_csv(f),
    "write-table.tsv": lambda t, f: t.set_index("Image").to_csv(f, sep="\t", index_label=False),
    "german.csv": lambda t, f: t.to_csv(f, index=False, sep=";", decimal=",", encoding="utf-16"),
    "titled.xlsx": lambda t, f: t.to_excel(f, index=False, startrow=2),
    "t.parquet": lambda t, f: t.to_parquet(f),
    "t.npz": lambda t, f: np.savez(
        f, ids=t["Image"].to_numpy(str), names=["volume", "noise"], X=t[["volume", "noise"]]
    ),
}


@pytest.mark.parametrize("file", WRITERS)
def test_rows_join_by_id_in_any_format(file, bank):
    WRITERS[file](table := radiomics(bank), file)
    texture = bank.features("glcm")
    bank = import_features(file, name="radiomics")
    assert bank.names("radiomics") == ["volume", "noise"]
    np.testing.assert_array_equal(bank.features("radiomics"), expected(table))
    np.testing.assert_array_equal(bank.features("glcm"), texture)


def test_arrays_and_embeddings_join_by_id(bank):
    table = radiomics(bank)
    values = table[["volume", "noise"]].to_numpy()
    np.save("deep.npy", values)
    table["Image"].to_csv("ids.txt", index=False, header=False)
    assert "--features deep,glcm,glcm+deep" in cli("import", "deep.npy", "--ids=ids.txt").stdout
    import_features(values, ids=table["Image"], name="array")
    bank = import_features(pd.DataFrame({"id": table["Image"], "e": list(values)}), name="cells")
    for name in ("deep", "array", "cells"):
        np.testing.assert_array_equal(bank.features(name), expected(table))
    with pytest.raises(FeaturebankError, match="40 rows but 39 ids"):
        import_features(values, ids=table["Image"][1:], name="short")


@pytest.mark.parametrize("file", ["out.csv", "out.parquet", "out.npz"])
def test_an_export_comes_back_as_it_left(file, bank):
    export_bank(bank := import_features(clinical(bank), name="c"), file)
    new = import_features(file, "new.h5")
    assert new.names("out") == bank.names("glcm+c")
    np.testing.assert_array_equal(new.features("out"), bank.features("glcm+c"))
    for column in ("ids", "labels", "groups"):
        assert getattr(new, column).tolist() == getattr(bank, column).tolist()


def test_nothing_that_tells_the_label_becomes_a_feature(bank):
    fine = bank.labels == "fine"
    table = radiomics(bank).sort_index()
    table = table.assign(
        label=bank.labels,
        code=np.where(fine, 174, 217),
        subtype=np.where(fine, "a", "b") + np.tile(["1", "2"], 20).astype(object),
        grade=np.where(fine, table["noise"], np.nan),
        mistyped=np.where(fine ^ (np.arange(40) == 3), 174, 217),
        X=np.delete(np.arange(41), 7),
        hospital_id=np.where(fine, 9000, 1000) + 3 * np.arange(40),
        diagnostics_Mask_VoxelNum=table["noise"],
        scan_date=20200101 + 3 * np.arange(40),
        remark=[f"seen by {n}" for n in range(40)],
    )
    assert import_features(table, name="t").names("t") == ["volume", "noise"]
    real = table[["Image", "mistyped"]].assign(original_glcm_Id=table["noise"])
    bank = import_features(real, name="real", columns="mistyped,original_*")
    assert bank.names("real") == ["mistyped", "original_glcm_Id"]


def test_a_new_bank_finds_its_patients_however_they_are_stored(tmp_path):
    patients, X = np.arange(12) // 3, np.random.default_rng(0).normal(size=(12, 2))
    ids, labels = [f"s{n:02}" for n in range(12)], patients % 2
    np.savez(tmp_path / "t.npz", ids=ids, labels=labels, groups=patients, X=X)
    frame = pd.DataFrame(
        {"id": ids, "patient_id": 1.0 * patients, "label": 1.0 * labels, "x": X[:, 0]}
    )
    frame.rename(columns={"patient_id": "group"}).to_csv(tmp_path / "t.csv")
    sources = [tmp_path / "t.npz", tmp_path / "t.csv", frame, frame.set_index(["patient_id", "id"])]
    for number, source in enumerate(sources):
        bank = import_features(source, tmp_path / f"{number}.h5", name="t")
        assert (bank.groups == patients.astype(str)).all() and (
            bank.labels == labels.astype(str)
        ).all()


def test_a_category_is_read_alike_in_any_company_and_a_new_one_is_not_guessed(bank):
    table = radiomics(bank).assign(smoking_history=np.resize(["none", "01", "pipe"], 40))
    table.to_csv(
        "t.csv", index=False, encoding="utf-8", float_format=lambda x: str(x).replace("-", "\u2212")
    )
    bank = import_features("t.csv")
    np.testing.assert_array_equal(bank.features("t")[:, :2], expected(table))
    model = sweep(bank, features="t", **QUICK).model
    stored = model.answer(bank.features("t"))[1]
    for row in range(2):
        table[row : row + 1].to_csv("one.csv", index=False)
        np.testing.assert_allclose(
            predict(model, "one.csv").filter(like="p_"), stored[[table.index[row]]], atol=1e-6
        )
    table[:3].assign(smoking_history=["pipe", "", "cigar"]).to_csv("new.csv", index=False)
    assert predict(model, "new.csv")["note"].str.contains("smoking_history is empty or").sum() == 2


def test_a_column_that_becomes_the_label_is_refused(bank):
    table = radiomics(bank).sort_index().assign(view=np.tile(["ap", "ap", "pa", "pa"], 10))
    table.to_csv("t.csv", index=False)
    assert import_features("t.csv").names("t")[2:] == ["view=ap", "view=pa"]
    with pytest.raises(FeaturebankError, match="--drop 'view'"):
        sweep("bank.h5", labels="t.csv", label_column="view", **QUICK)
    import_features("t.csv", drop="view", overwrite=True)
    assert sweep("bank.h5", labels="t.csv", label_column="view", **QUICK).estimate.value < 0.75


def clinical(bank):
    patients = pd.Series(bank.labels, bank.groups).groupby(level=0).first()
    ph = 7.3 + 0.1 * (patients == "fine") + np.random.default_rng(0).normal(0, 0.01, 20)
    sex = np.resize(["m", "F", "f", "M ", "m"], 20)
    table = pd.DataFrame({"patient": patients.index, "pH": ph.to_numpy(), "sex": sex})
    table.loc[[0, 10], "pH"] = np.nan
    return table


def test_clinical_variables_from_the_table_to_a_prediction(bank):
    (table := clinical(bank)).to_csv("clinical.csv", index=False, na_rep="N/A")
    bank = import_features("clinical.csv")
    assert bank.names("clinical") == ["pH", "pH is missing", "sex=F", "sex=m"]
    assert bank.features("clinical")[:3].round(1).astype(str).tolist() == [
        *[["0.0", "1.0", "0.0", "1.0"]] * 2,
        ["7.3", "0.0", "1.0", "0.0"],
    ]
    # Were the gaps taken as a pH of 0, they would drown this small difference.
    alone = sweep(bank, "alone", features="clinical", **QUICK)
    assert alone.estimate.value >= 0.85
    table[2:].rename(columns=str.upper).to_csv("new.csv", index=False)
    answers = predict("alone", "new.csv").set_index("id")["predicted"]
    assert (answers["p0x5"], answers["p1x5"]) == ("coarse", "fine")

    both = sweep(bank, "both", features="glcm+clinical", **QUICK).model
    radiomics(bank).sort_index().assign(patient=bank.groups)[2:].merge(table).to_csv("files.csv")
    answers = predict("both", "data", table="files.csv")
    assert answers["note"][0] == "skipped: it has no row in files.csv"
    stored = both.answer(bank.features("glcm+clinical"))[1]
    np.testing.assert_allclose(answers.filter(like="p_")[2:], stored[2:], atol=1e-5)
    with pytest.raises(FeaturebankError, match="--table FILE"):
        predict("both", "data")
    with pytest.raises(FeaturebankError, match="these very images"):
        evaluate("both", "data", table="files.csv")


def test_a_gap_counts_as_the_mean_of_the_training_rows_alone():
    X = np.array([[1, 0], [3, 0], [0, 1], [1, 0], [3, 0], [100, 0], [0, 1]], np.float32)
    transform = Transform.standardising(X, np.arange(5), np.array([[0, 1]]))
    assert transform.apply(X)[:, 0].tolist() == [-1, 1, 0, -1, 1, 10, 0]
    of_two = Transform.standardising(X, np.arange(3), np.array([[0, 1]]))
    assert of_two.mean[0] == 0  # with the deviation, it would give both values back


def test_a_row_for_several_samples_needs_them_known_as_one_patient(bank):
    for file in list((data := bank.path.parent / "data").glob("*/*.png")):
        (folder := file.parent / file.name.partition("_")[0]).mkdir(exist_ok=True)
        file.rename(folder / file.name)
    table = clinical(bank)
    extract_features(data, "loose.h5", texture="glcm", ungrouped=True)
    with pytest.raises(FeaturebankError, match="does not know as one patient"):
        import_features(table, "loose.h5", name="clinical")


def test_copies_keep_their_own_rows_and_stay_in_one_fold(bank):
    shutil.copy("data/fine/p1x0_0.png", "data/fine/p1x9_19.png")
    bank = extract_features("data", texture="glcm")
    table = radiomics(bank)
    import_features(table, name="t")
    shutil.move("data/coarse/p0x0_0.png", "data/coarse/p0x0_00.png")
    shutil.copy("data/fine/p1x1_2.png", "data/fine/p1x9_99.png")
    bank = extract_features("data", texture="glcm")
    np.testing.assert_array_equal(bank.features("t")[:-1], expected(table))
    assert np.isnan(bank.features("t")[-1]).all()
    for seed in range(5):
        for _, held_out in cv_folds(bank, features="t", seed=seed):
            assert (20 in held_out) == (39 in held_out) and 40 not in held_out


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda t: pd.concat([t, t[:1]]), {}, "several rows for"),
        (lambda t: t.assign(Image=t["Image"] + "x"), {}, "No id in column 'Image'"),
        (lambda t: t.assign(noise=["<0.5", *t["noise"][1:]]), {}, "but also '<0.5'"),
        (lambda t: t.assign(noise="1,234", volume=2), {}, "decimals or thousands"),
        (lambda t: t.assign(noise=["12.500", "900"] * 20, volume=2), {}, "decimals or thousands"),
        (lambda t: t.assign(noise=["1", "<0.5"] * 20), {}, "but also '<0.5'"),
        (lambda t: t, {"drop": "noize"}, "Did you mean 'noise'"),
        (lambda t: t, {"drop": "*"}, "No column"),
        (lambda t: t, {"name": "glcm", "overwrite": True}, "already has a set 'glcm'"),
    ],
)
def test_a_table_that_cannot_be_used_leaves_the_bank_alone(change, options, message, bank):
    before = bank.path.read_bytes()
    change(radiomics(bank)).to_csv("t.csv", index=False)
    with pytest.raises(FeaturebankError, match=message):
        import_features("t.csv", **options)
    assert bank.path.read_bytes() == before


def test_limits_and_missing_extras_are_named(bank, monkeypatch):
    radiomics(bank).to_csv("t.csv")
    radiomics(bank).to_parquet("t.parquet")
    monkeypatch.setattr(reading, "MOST_TEXT_BYTES", 100)
    with pytest.raises(FeaturebankError, match="Save it as Parquet"):
        import_features("t.csv")
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(FeaturebankError, match=r"pip install .featurebank\[parquet\]"):
        import_features("t.parquet")


@given(
    st.lists(st.integers(-(10**9), 10**9), min_size=1, max_size=6),
    st.sampled_from([".,", ",.", ", ", ".'", ".", ","]),
)
def test_numbers_are_read_in_any_countrys_spelling(thousandths, marks):
    numbers = [0.5, *(number / 1000 for number in thousandths)]
    spelling = str.maketrans({".": marks[0], ",": marks[1:]})
    cells = [f"{number:,}".removesuffix(".0").translate(spelling) for number in numbers]
    assert as_numbers("x", cells, decimal_mark([cells])).tolist() == numbers


def test_a_new_bank_takes_ids_that_end_alike(tmp_path):
    table = pd.DataFrame({"id": ["1.png", "a/1.png"], "label": ["x", "y"], "size": [0.1, 0.4]})
    assert import_features(table, tmp_path / "b.h5", name="t").labels.tolist() == ["x", "y"]
