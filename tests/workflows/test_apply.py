import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
import torchvision

from featurebank import (
    FeaturebankError,
    evaluate,
    explain,
    extract_features,
    load_model,
    open_bank,
    predict,
    run_recipe,
    sweep,
)
from tests.helpers import class_folders, cli, grainy, save

QUICK = {"no_report": True, "jobs": 2}
FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    class_folders(folder / "data", count=30)
    bank = extract_features(folder / "data", folder / "bank.h5", texture="glcm")
    # Another way of reading the same files must not hide them from `evaluate`.
    extract_features(folder / "data", bank, texture="glcm", window="128,100", name="narrow")
    sweep(bank, folder / "out", features="glcm", heads="svm", **QUICK)
    return folder


def test_a_second_cohort_is_scored_without_the_training_images(trained, tmp_path):
    data = class_folders(tmp_path / "data", count=15, seed=1)
    shutil.copy(trained / "data" / "fine" / "p1x0_0.png", data / "fine" / "old.png")
    summary = evaluate(trained / "out", data, tmp_path / "out", **QUICK).summary
    assert (summary["test"]["n"], summary["estimate"]["value"], summary["drift"]["found"]) == (
        30,
        1,
        False,
    )
    assert sum(summary["data"]["left_out"].values()) == 1
    with pytest.raises(FeaturebankError, match="trained on these very images"):
        evaluate(trained / "out", trained / "data", tmp_path / "again", **QUICK)


def test_another_scanner_is_noticed(trained, tmp_path):
    for number in range(20):
        kind = ["coarse", "fine"][number % 2]
        save(grainy(kind, number) // 2, tmp_path / "data" / kind.upper() / f"{number}.png")
    results = evaluate(trained / "out", tmp_path / "data", tmp_path / "out", jobs=2)
    assert "far from the training data" in results.summary["warnings"][0]
    assert "far from the training data" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert set(predict(trained / "out", tmp_path / "data")["note"]) == {"unlike the training data"}


def test_a_class_that_the_model_lacks_is_named(trained, tmp_path):
    data = class_folders(tmp_path / "data", count=2, kinds=["fine", "medium"])
    with pytest.raises(FeaturebankError, match="but not medium"):
        evaluate(trained / "out", data, tmp_path / "out")


def test_other_results_are_not_overwritten(trained):
    with pytest.raises(FeaturebankError, match="something else"):
        predict(trained / "out", trained / "data", trained / "out" / "predictions.csv")
    with pytest.raises(FeaturebankError, match="holds the model"):
        evaluate(trained / "out" / "model.fbm", trained / "data", trained / "out", overwrite=True)


def test_predict_states_its_cutoffs_and_replaces_its_own_tables(trained, tmp_path):
    data, file = class_folders(tmp_path / "data", count=2, seed=1), tmp_path / "p.csv"
    file.write_text("id,predicted,p_coarse,p_fine,note\n")  # as the first release wrote it
    predict(trained / "out", data, file)
    printed = cli("predict", trained / "out", data, "-o", file).stdout
    assert f"cut-off {load_model(trained / 'out').cutoffs['fine']:.4g}." in printed
    assert list(pd.read_csv(file)) == ["id", "predicted", "likeliest", "p_coarse", "p_fine", "note"]


def test_a_model_from_a_weights_file_asks_for_that_file(tmp_path):
    for seed in (0, 1):
        torch.manual_seed(seed)
        torch.save(torchvision.models.squeezenet1_1().state_dict(), tmp_path / f"{seed}.pt")
    data = class_folders(tmp_path / "data")
    options = {"backbone": "squeezenet1_1", "texture": "glcm", "weights": tmp_path / "0.pt"}
    features = "squeezenet1_1:final+glcm"
    model = run_recipe(
        data, tmp_path / "out", features=features, heads="ridge", **options, **QUICK
    ).model
    for wrong in (None, tmp_path / "1.pt"):
        with pytest.raises(FeaturebankError, match="pass that one with --weights"):
            predict(model, data, weights=wrong)
    expected = model.answer(open_bank(tmp_path / "out" / "bank.h5").features(features))[1]
    np.testing.assert_allclose(
        predict(model, data, weights=tmp_path / "0.pt").filter(like="p_"), expected, rtol=1e-4
    )


@pytest.mark.parametrize("telling", [True, False])
def test_image_size_that_gives_the_class_away_is_reported(telling, tmp_path):
    for number in range(40):
        side = 48 + 8 * (number % 2 if telling else number // 2 % 2)
        save(
            grainy("fine", number, (side, 48)),
            tmp_path / "data" / "xy"[number % 2] / f"{number}.png",
        )
    warnings = run_recipe(tmp_path / "data", tmp_path / "out", texture="glcm", **QUICK).summary[
        "warnings"
    ]
    assert any("Image size and file type" in text for text in warnings) == telling


def test_hopeless_labels_are_refused_before_extraction(tmp_path):
    data = class_folders(tmp_path / "data")
    save(grainy("fine", 0), data / "lone" / "0.png")
    with pytest.raises(FeaturebankError, match="samples of lone"):
        run_recipe(data, tmp_path / "out", texture="glcm")
    assert not list((tmp_path / "out").rglob("*.h5"))


def test_a_version_1_bank_opens_whole_and_can_be_extended(tmp_path):
    bank = open_bank(shutil.copy(FIXTURES / "version-1" / "bank.h5", tmp_path))
    expected = pd.read_csv(FIXTURES / "version-1" / "features.csv")
    assert [bank.ids.tolist(), bank.labels.tolist(), bank.groups.tolist()] == expected.iloc[
        :, :3
    ].T.values.tolist()
    np.testing.assert_allclose(bank.features("glcm"), expected.iloc[:, 4:], rtol=1e-6)
    augmentations = bank.features("glcm", augmented=True)
    data = shutil.copytree(FIXTURES / "version-1" / "data", tmp_path / "data")
    save(grainy("fine", 99), data / "fine" / "pnew_0.png")
    grown = extract_features(data, bank, texture="glcm", augment=1)
    assert "pnew" in grown.groups
    np.testing.assert_array_equal(
        grown.features("glcm", augmented=True)[grown.groups != "pnew"], augmentations
    )


@pytest.mark.parametrize(
    "file", sorted(FIXTURES.glob("version-1/*.fbm")), ids=lambda file: file.stem
)
def test_a_version_1_model_gives_the_same_answers(file):
    expected = pd.read_csv(file.with_name("answers.csv")).query("model == @file.stem")
    if file.stem in ("svm", "resnet18"):
        table = predict(file, file.with_name("data"))
        predicted, probabilities = table["predicted"], table.filter(like="p_")
    else:
        model, values = load_model(file), open_bank(file.with_name("bank.h5")).features("glcm")
        predicted, probabilities = model.predict_features(values), model.answer(values)[1]
    assert list(predicted) == expected["predicted"].tolist()
    cutoffs = pd.Series(load_model(file).cutoffs)
    assert list(cutoffs.index[(np.array(probabilities) / cutoffs.values).argmax(1)]) == list(
        predicted
    )
    np.testing.assert_allclose(probabilities, expected.filter(like="p_"), atol=1e-3)


def test_a_version_2_bank_and_model_keep_their_rows_and_answers(tmp_path):
    folder, data = FIXTURES / "version-2", FIXTURES / "version-1-scans" / "data"
    table, expected = predict(folder / "model.fbm", data), pd.read_csv(folder / "answers.csv")
    assert table["predicted"].tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(table.filter(like="p_"), expected.filter(like="p_"), atol=1e-5)
    stored, bank = open_bank(folder / "bank.h5"), shutil.copy(folder / "bank.h5", tmp_path)
    extract_features(data, bank, texture="glcm", exclude="fine", prune=True)
    again = extract_features(data, bank, texture="glcm", forget=True, ungrouped=True)
    np.testing.assert_allclose(again.features("glcm"), stored.features("glcm"), rtol=1e-5)


@pytest.mark.parametrize(
    ("kind", "data"), [("frames", "version-2-parts"), ("patches", "version-1")]
)
def test_version_2_models_that_read_parts_keep_their_answers(kind, data, tmp_path):
    folder = FIXTURES / "version-2-parts"
    model, expected = load_model(folder / f"{kind}.fbm"), pd.read_csv(folder / f"{kind}.csv")
    table = explain(model, FIXTURES / data / "data", tmp_path)
    assert table["predicted"].tolist() == expected["predicted"].tolist()
    for column in ("probability", "frame", "x", "y"):
        np.testing.assert_allclose(table[column].astype(float), expected[column], atol=2e-3)
    if kind == "frames":
        _, stored = model.answer(open_bank(folder / "frames.h5").features("glcm"))
        np.testing.assert_allclose(stored.max(axis=1), expected["probability"], atol=1e-5)


def test_one_file_is_predicted_with_the_mask_beside_it(tmp_path):
    data = class_folders(tmp_path / "data")
    for file in list(data.rglob("*.png")):
        save(np.pad(np.full((30, 30), 255, np.uint8), 9), file.with_stem(f"{file.stem}_mask"))
    model = run_recipe(
        data, tmp_path / "out", texture="glcm", masks=True, heads="svm", **QUICK
    ).model
    assert predict(model, data / "fine" / "p1x0_0.png")["predicted"].tolist() == ["fine"]


def test_folders_that_were_too_many_for_classes_become_patients(tmp_path):
    files = [
        save(grainy("fine", n), tmp_path / "data" / str(n // 2) / f"i{n}.png") for n in range(44)
    ]
    rows = [f"{file.name},{'xy'[n // 2 % 2]}\n" for n, file in enumerate(files)]
    (table := tmp_path / "table.csv").write_text("file,label\n" + "".join(rows))
    bank = extract_features(tmp_path / "data", tmp_path / "b.h5", texture="glcm")
    assert (
        sweep(bank, tmp_path / "out", labels=table, heads="svm", **QUICK).summary["data"][
            "patients"
        ]
        == 22
    )


def test_a_cohort_of_one_class_gives_its_sensitivity(trained, tmp_path):
    data = class_folders(tmp_path / "data", kinds=["fine"], seed=1)
    estimate = evaluate(trained / "out", data, tmp_path / "out", **QUICK).estimate
    assert (estimate.metric, estimate.value) == ("accuracy", 1) and estimate.low < 0.8
