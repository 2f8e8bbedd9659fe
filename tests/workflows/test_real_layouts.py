"""What users are given goes through `run` and `predict` as it is."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy.ndimage import median_filter

from featurebank import (
    FeaturebankError,
    extract_features,
    open_bank,
    predict,
    preview,
    run_recipe,
    sweep,
)
from tests import exams
from tests.helpers import class_folders, save

QUICK = {"texture": "glcm", "heads": "ridge", "no_report": True, "jobs": 2}


def test_mrnet(tmp_path):
    data = exams.mrnet(tmp_path / "MRNet")
    tables = [data / "train-acl.csv", data / "valid-acl.csv"]
    results = run_recipe(data, tmp_path / "out", labels=tables, hold_out="valid", **QUICK)
    assert (results.summary["test"]["n"], results.summary["chosen"]["n_features"]) == (4, 48)
    assert predict(results.model, data / "valid")["predicted"].tolist() == list("0101")

    bank = extract_features(
        data, tmp_path / "out" / "bank.h5", texture="glcm", plane="coronal", name="one"
    )
    np.testing.assert_array_equal(bank.features("one"), bank.features("glcm")[:, 16:32])
    model = sweep(
        bank, tmp_path / "one", features="one", heads="ridge", no_report=True, jobs=2
    ).model
    assert predict(model, data / "valid" / "coronal")["predicted"].tolist() == list("0101")
    with pytest.raises(FeaturebankError, match="No sample could be used"):
        predict(model, data / "valid" / "axial")
    (exam := tmp_path / "exam").mkdir()
    for file in data.glob("valid/*/0013.npy"):
        shutil.copy(file, exam / f"{file.parent.name}.npy")
    assert [predict(m, exam)["predicted"].item() for m in (model, results.model)] == ["1", "1"]


def test_a_dicom_tree_with_a_table_by_patient(tmp_path):
    data = exams.dicom_tree(tmp_path / "export")
    results = run_recipe(data, tmp_path / "out", labels=data / "patients.csv", **QUICK)
    assert (results.summary["data"]["samples"], results.summary["data"]["patients"]) == (24, 12)
    assert b"Secret" not in (tmp_path / "out" / "bank.h5").read_bytes()
    assert predict(results.model, data / "export3" / "study" / "series0")["predicted"].tolist() == [
        "fine"
    ]


@pytest.mark.parametrize(("per_frame", "rows"), [(False, 1), (True, 4)])
def test_clips(per_frame, rows, tmp_path):
    data = exams.clips(tmp_path / "clips")
    results = run_recipe(data, tmp_path / "out", per_frame=per_frame, **QUICK)
    table = results.predictions
    assert len(table) == 12 * rows
    assert results.summary["estimate"]["scope"] == "per image, patients unknown"
    assert table.groupby(table["id"].str.split("#").str[0])["fold"].nunique().max() == 1
    assert (
        predict(results.model, data / "fine" / "clip1.mp4")["predicted"].tolist() == ["fine"] * rows
    )


def test_medmnist(tmp_path):
    data = exams.medmnist(tmp_path / "tiny.npz")
    results = run_recipe(data, tmp_path / "out", **QUICK)
    assert (results.summary["test"]["n"], results.estimate.value) == (6, 1)
    assert predict(results.model, data).set_index("id")["predicted"]["tiny.npz#test/1"] == "1"


def test_every_format_sample_is_read_or_skipped_with_its_reason(shared, tmp_path):
    bank = extract_features(shared / "formats", tmp_path / "b.h5", texture="glcm")
    assert list(bank.index.skipped) == ["dicom/rtplan.dcm"] and len(bank.ids) == 27
    same = bank.features("glcm")[["MR_small" in id for id in bank.ids]]
    assert len(same) == 6 and (same == same[0]).all()


def test_one_picture_in_three_encodings_gives_the_same_features(shared, tmp_path):
    pixels = np.asarray(Image.open(min((shared / "chest-xray" / "png").iterdir())))
    save(pixels, tmp_path / "data" / "8.png")
    save(pixels.astype(np.uint16) * 257, tmp_path / "data" / "16.png")
    inverted = np.rint(4095 - pixels * (4095 / 255)).astype(np.uint16)
    exams.write_dicom(tmp_path / "data" / "x.dcm", inverted, "MONOCHROME1", 12, Modality="CR")
    rows = extract_features(tmp_path / "data", tmp_path / "b.h5", backbone="resnet18").features(
        "resnet18"
    )
    assert np.corrcoef(rows).min() > 0.999


def test_no_chest_patient_spans_two_folds(shared, tmp_path):
    table = shared / "chest-xray" / "data.csv"
    results = run_recipe(shared / "chest-xray", tmp_path, labels=table, label_column="sex", **QUICK)
    assert (results.summary["data"]["samples"], results.summary["data"]["patients"]) == (243, 71)
    patients = pd.read_csv(table, dtype=str).set_index("image_id")["patient_id"]
    rows = results.predictions
    assert rows.groupby(rows["id"].str[4:-4].map(patients))["fold"].nunique().tolist() == [1] * 71


def test_breast_copies_are_found_and_never_split(shared, tmp_path, caplog):
    caplog.set_level("INFO", "featurebank")
    results = run_recipe(shared / "breast-ultrasound", tmp_path, **QUICK)
    assert len(open_bank(tmp_path / "bank.h5").ids) == 780 and "Left out 31 masks" in caplog.text
    cluster = pd.read_csv(tmp_path / "duplicates.csv").set_index("id")["cluster"]
    pairs = [(433, "malignant", 145), (42, "malignant", 51), (131, "malignant", 51)]
    for benign, other, number in [*pairs, (399, "malignant", 93), (437, "normal", 34)]:
        assert (
            cluster[f"benign/benign ({benign}).jpg"] == cluster[f"{other}/{other} ({number}).jpg"]
        )
    assert results.predictions.set_index("id")["fold"].groupby(cluster).nunique().max() == 1
    assert any("different labels" in warning for warning in results.summary["warnings"])


def test_a_copy_of_a_test_image_is_not_trained_on(tmp_path):
    class_folders(tmp_path / "data" / "Training", count=6)
    class_folders(tmp_path / "data" / "Testing", count=2, seed=1)
    shutil.copy(tmp_path / "data/Testing/fine/p1x0_0.png", tmp_path / "data/Training/fine/leak.png")
    data = run_recipe(tmp_path / "data", tmp_path / "out", ungrouped=True, **QUICK).summary["data"]
    assert (data["train"], data["test"], sum(data["left_out"].values())) == (12, 4, 1)


def test_preview_replaces_its_own_picture_but_no_scan(tmp_path):
    data = class_folders(tmp_path / "data", count=2)
    scan = next(data.rglob("*.png"))
    before = scan.read_bytes()
    with pytest.raises(FeaturebankError, match="one of the data's own files"):
        preview(data, scan)
    assert scan.read_bytes() == before
    first = preview(data, scan.with_name("sheet.png")).read_bytes()
    assert preview(data, scan.with_name("sheet.png"), size=64).read_bytes() != first


def test_preview_holds_the_very_pixels_that_the_backbone_gets(tmp_path):
    data = class_folders(tmp_path / "data", count=1, kinds=["fine"])
    sheet = np.asarray(Image.open(preview(data, tmp_path / "p.png", preprocess="median")))
    resized = np.asarray(
        Image.open(next(data.rglob("*.png"))).resize((224, 224), Image.Resampling.BICUBIC)
    )
    filtered = median_filter(resized, 3)
    for step, top in ((resized, 40), (filtered, 272)):
        np.testing.assert_array_equal(sheet[top : top + 224, -232:-8, 0], step)
