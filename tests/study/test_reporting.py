"""The flow, the participants, the model card, and images of another kind."""

import zipfile

import numpy as np
import pandas as pd
import pytest

from featurebank import extract_features, load_model, open_bank, predict, run_recipe, sweep
from featurebank.classify.familiar import Familiar
from featurebank.score.clues import file_type
from tests.helpers import cli, grainy, save

ROWS = np.arange(48)
TABLE = pd.DataFrame(
    {
        "file": [f"scan{n:02}.png" for n in ROWS],
        "patient": [f"Q{n // 2}x" for n in ROWS],
        "label": np.where(ROWS == 47, "", np.where(ROWS // 2 % 2, "covid", "normal")),
        "age": 30 + ROWS // 2,
        "view": np.where(ROWS < 4, "LL", np.resize(["AP", "PA"], 48)),
        "<b>ward</b>": np.resize(["<i>a", "<i>a", "b", "b", "c", "c"], 48),
    }
)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    for number, row in TABLE.iterrows():
        grain = "coarse" if row["label"] == "covid" else "fine"
        save(grainy(grain, number), folder / f"data/hospital_{'AB'[number // 24]}" / row["file"])
    (folder / "data/hospital_A/broken.png").write_bytes(b"no picture")
    (folder / "data/notes.docx").write_bytes(b"")
    TABLE.loc[48] = ["broken.png", "Q99x", "covid", 50, "AP", "b"]
    TABLE.to_csv(folder / "t.csv", index=False)
    options = {"labels": folder / "t.csv", "where": "view=AP,PA", "texture": "glcm", "by": "age"}
    return run_recipe(folder / "data", folder / "out", heads="logistic", **options)


def test_the_flow_accounts_for_every_file(study):
    flow = study.findings.data.flow
    assert flow.files == 50 and flow.files_left_out == {
        "other files": 1,
        "samples that do not meet --where": 4,
        "unusable files": 1,
    }
    assert flow.samples_left_out == {"samples that have no label": 1}
    assert (flow.samples, len(study.predictions)) == (44, 43)


def test_participants_are_counted_as_patients_where_they_can_be(study):
    found = {each.name: each for each in study.findings.data.participants}
    low, middle, high = np.quantile(np.arange(32, 54), [0.25, 0.5, 0.75])
    assert found["age"].rows["median (quartiles)"]["All"] == f"{middle} ({low} to {high})"
    assert found["site"].rows["hospital_A"] == {
        "All": "10 (45%)",
        "covid": "5 (45%)",
        "normal": "5 (45%)",
    }
    assert not found["view"].per_patient and found["view"].rows["AP"]["All"] == "22 (51%)"
    levels = study.findings.scores.by["age"].values()
    assert len(levels) == 4 and sum(level.counts["covid"] for level in levels) == 21


def test_the_page_leads_with_the_clinical_result(study):
    page = (study.folder / "report.html").read_text("utf-8")
    order = [
        "For covid: sensitivity",
        "Who was studied",
        "NPV</th>",
        "Decision curve",
        "Leaderboard",
    ]
    assert (places := list(map(page.index, order))) == sorted(places)
    assert "<i>a<" not in page and "&lt;b&gt;ward" in page


def test_the_card_travels_in_the_model_and_names_no_one(study, tmp_path):
    card = (study.folder / "model-card.txt").read_text("utf-8")
    load_model(study.folder).save(tmp_path / "copy.fbm")
    assert zipfile.ZipFile(tmp_path / "copy.fbm").read("model-card.txt").decode() == card
    assert card in cli("info", tmp_path / "copy.fbm").stdout
    assert f"{study.estimate.value:.3f}" in card and "not a medical device" in card
    assert not any(word in card for word in ("scan0", "Q1", "t.csv"))


def test_a_new_direction_is_far_where_the_mean_distance_is_blind():
    rng = np.random.default_rng(0)
    usual = rng.normal(size=(4, 200))
    own, new = (
        rng.normal(size=(n, 4)) @ usual + 0.3 * rng.normal(size=(n, 200)) for n in (300, 99)
    )
    familiar = Familiar.of_images(own, np.arange(200))
    assert (
        familiar.distances(rng.normal(size=(99, 200))).min() > 1.5 * familiar.distances(new).max()
    )
    assert np.linalg.norm(familiar.axes, axis=1).max() < 1  # so a usual direction still counts


def test_other_body_parts_are_flagged_and_new_patients_are_not(shared, tmp_path):
    table = pd.read_csv(shared / "chest-xray/data.csv", dtype=str).drop_duplicates("patient_id")
    table[:45].to_csv(tmp_path / "t.csv", index=False)
    files = [f"{id}.png" for id in table["image_id"]]
    labels = {"labels": tmp_path / "t.csv", "label_column": "sex", "include": files[:45]}
    bank = extract_features(shared / "chest-xray", tmp_path / "b.h5", patches=False, **labels)
    model = sweep(open_bank(bank), tmp_path, heads="ridge", no_report=True).model
    assert (predict(model, shared / "chest-xray", include=files[45:])["note"] != "").sum() <= 1
    knees = predict(model, shared / "knee/val/4")["note"]
    assert (knees == "unlike the training data").mean() > 0.95


def test_a_series_folder_gives_no_file_type():
    assert list(map(file_type, ["a/Smith.John", "b/1.NII.gz", "c.mp4#3"])) == ["", "nii.gz", "mp4"]
