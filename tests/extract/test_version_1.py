"""Banks and models that the first release made from scans, whose default reading has changed."""

import re
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from featurebank import extract_features, load_model, merge_banks, open_bank, predict
from featurebank.errors import FeaturebankError
from tests.helpers import class_folders

FIXTURES = Path(__file__).resolve().parents[1] / "fixtures"
SCANS = FIXTURES / "version-1-scans"
GLCM = {"texture": "glcm", "ungrouped": True}
OLD_RULES = {"window": "version-1", "pool": "max", "volumes": "first"}


def rows(bank, name="glcm"):
    return pd.DataFrame(bank.features(name), bank.ids)


@pytest.mark.parametrize("saved_again", [False, True])
def test_a_model_keeps_its_answers(tmp_path, saved_again):
    model = SCANS / "model.fbm"
    if saved_again:
        load_model(model).save(model := tmp_path / "model.fbm")
    table, expected = predict(model, SCANS / "data"), pd.read_csv(SCANS / "answers.csv")
    assert table["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(table.filter(like="p_"), expected.filter(like="p_"), atol=1e-5)


def test_a_set_is_extended_by_its_own_rules(tmp_path, caplog):
    expected = rows(open_bank(SCANS / "bank.h5"))
    bank, data = shutil.copy(SCANS / "bank.h5", tmp_path), tmp_path / "data"
    shutil.copytree(SCANS / "data", data)
    for file in (data / "fine").iterdir():
        file.unlink()
    extract_features(data, bank, prune=True, **GLCM)
    grown = extract_features(SCANS / "data", bank, **GLCM)
    pd.testing.assert_frame_equal(rows(grown), expected, rtol=1e-5)
    assert "keeps its stored rules: --window version-1" in caplog.text
    assert "--name NEW" in caplog.text
    assert "misread" not in caplog.text


def test_the_old_rules_can_be_named_and_the_new_ones_differ(tmp_path):
    expected = rows(open_bank(SCANS / "bank.h5"))
    named = extract_features(SCANS / "data", tmp_path / "named.h5", **GLCM, **OLD_RULES)
    pd.testing.assert_frame_equal(rows(named), expected, rtol=1e-5)
    bank = shutil.copy(SCANS / "bank.h5", tmp_path)
    both = extract_features(SCANS / "data", bank, name="new", **GLCM)
    pd.testing.assert_frame_equal(rows(both), expected)
    differs = ~np.isclose(rows(both, "new"), expected).all(axis=1)
    for kind in ("ct", "mr", "deep", "clip", "times", "padded"):
        assert differs[expected.index.str.contains(f"/{kind}")].any(), kind


def test_an_old_and_a_new_set_in_one_call_each_follow_their_own_rules(tmp_path):
    bank = shutil.copy(SCANS / "bank.h5", tmp_path)
    extract_features(SCANS / "data", bank, exclude="fine", prune=True, **GLCM)
    both = extract_features(SCANS / "data", bank, backbone="resnet18", forget=True, **GLCM)
    pd.testing.assert_frame_equal(rows(both), rows(open_bank(SCANS / "bank.h5")), rtol=1e-5)
    fresh = extract_features(SCANS / "data", tmp_path / "fresh.h5", backbone="resnet18", **GLCM)
    assert both.sets["resnet18"].spec == fresh.sets["resnet18"].spec
    np.testing.assert_allclose(both.features("resnet18"), fresh.features("resnet18"), atol=1e-4)


def test_a_set_of_frames_goes_on_with_the_first_volume(tmp_path):
    options = GLCM | {"per_frame": True, "include": "times*"}
    first = extract_features(SCANS / "data", tmp_path / "bank.h5", **options, **OLD_RULES).ids
    again = extract_features(SCANS / "data", tmp_path / "bank.h5", **options)
    assert (len(first), again.ids.tolist(), again.index.skipped) == (6, first.tolist(), {})


def test_only_misread_files_are_recomputed_and_only_once(tmp_path, caplog):
    caplog.set_level("INFO", "featurebank")
    bank = shutil.copy(SCANS / "misread.h5", tmp_path)
    mended = extract_features(SCANS / "misread", bank, **GLCM)
    named = re.findall(r"recomputed or dropped \(\d\): (.*)\.", caplog.text)
    assert sorted(", ".join(named).split(", ")) == [
        *("halved", "negative.dcm", "slices-last.npy", "stray", "stray/3.dcm", "whole/scout.dcm")
    ]
    assert "4 samples to compute, 1 already done" in caplog.text
    fresh = extract_features(SCANS / "misread", tmp_path / "fresh.h5", **GLCM, **OLD_RULES)
    assert fresh.ids.tolist() == ["halved", "negative.dcm", "slices-last.npy", "stray", "whole"]
    pd.testing.assert_frame_equal(rows(mended), rows(fresh), rtol=1e-5)
    caplog.clear()
    extract_features(shutil.copytree(SCANS / "misread", tmp_path / "moved"), bank, **GLCM)
    assert "0 samples to compute" in caplog.text
    assert "misread" not in caplog.text


def test_a_misread_file_is_recomputed_after_it_has_moved(tmp_path):
    data = shutil.copytree(SCANS / "misread", tmp_path / "data")
    (data / "slices-last.npy").rename(data / "renamed.npy")
    bank = extract_features(data, shutil.copy(SCANS / "misread.h5", tmp_path), **GLCM)
    assert bank.facts("glcm", "shape")[bank.ids == "renamed.npy"].tolist() == [[40, 40, 1, 6]]


def test_misread_rows_do_not_stay_in_a_set_that_is_not_named(tmp_path, caplog):
    bank = shutil.copy(SCANS / "misread.h5", tmp_path)
    both = extract_features(SCANS / "misread", bank, name="new", **GLCM)
    assert both.ids[both.present["glcm"]].tolist() == ["whole"]
    assert "'glcm' loses 7 rows" in caplog.text


def test_a_model_says_when_a_file_is_no_longer_misread(caplog):
    predict(SCANS / "model.fbm", SCANS / "misread" / "negative.dcm")
    assert "featurebank 0.1 misread" in caplog.text


def test_8_bit_pictures_merge_across_versions_and_scans_do_not(tmp_path, caplog):
    old = FIXTURES / "version-1"
    options = {"texture": "glcm", "augment": 1}
    extract_features(old / "data", shutil.copy(old / "bank.h5", tmp_path), **options)
    assert "stored rules" not in caplog.text
    new = extract_features(class_folders(tmp_path / "data"), tmp_path / "new.h5", **options)
    merged = merge_banks([new, old / "bank.h5"], tmp_path / "merged.h5", prefix=True)
    assert merged.sets["glcm"].spec == open_bank(old / "bank.h5").sets["glcm"].spec
    assert merged.present["glcm"].sum() == 12 + 18
    scans = extract_features(SCANS / "data", tmp_path / "scans.h5", **GLCM)
    with pytest.raises(FeaturebankError, match="--window=version-1 --volumes=first --pool=max"):
        merge_banks([SCANS / "bank.h5", scans], tmp_path / "no.h5", prefix=True)
