"""Models that read parts, from `run` to `explain`, with real weights on small pictures."""

import shutil

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import featurebank
from featurebank import FeaturebankError
from tests import exams
from tests.helpers import cli, grainy, save

SMALL = {"backbone": "resnet18", "size": 128}
HEIGHT, WIDTH = 96, 160


def spotted(root, count, seed):
    """Half the pictures have a small chequered spot. Gives its x and y from 0 to 1, by id."""
    rng, spots = np.random.default_rng(seed), {}
    for number in range(count):
        pixels, kind = (
            grainy("coarse", [seed, number], (HEIGHT, WIDTH)),
            ("clear", "spot")[number % 2],
        )
        id = f"{kind}/{seed}{number:03}.png"
        if kind == "spot":
            y, x = rng.integers(8, HEIGHT - 8), rng.integers(8, WIDTH - 8)
            pixels[y - 6 : y + 6, x - 6 : x + 6] = np.kron(
                np.indices((4, 4)).sum(0) % 2, np.full((3, 3), 255)
            )
            spots[id] = x / WIDTH, y / HEIGHT
        save(pixels, root / id)
    return spots


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("explain")
    spotted(folder / "train", 60, 1)
    spots = spotted(folder / "new", 20, 2)
    results = featurebank.run_recipe(
        folder / "train", folder / "out", heads="attention", folds=3, thumbnails=True, **SMALL
    )
    return folder, results, spots


def test_the_evidence_lies_on_the_spot_in_the_table_and_the_picture(study, tmp_path):
    folder, results, spots = study
    done = cli("explain", results.folder / "model.fbm", folder / "new", cwd=tmp_path)
    assert "Explained 20 samples" in done.stdout
    table = pd.read_csv(tmp_path / "explanation" / "explain.csv", index_col="id")
    assert list(table)[:4] == ["predicted", "frame", "x", "y"]
    predicted = featurebank.predict(results.model, folder / "new").set_index("id")
    assert table["predicted"].tolist() == predicted["predicted"].tolist()
    np.testing.assert_allclose(
        table["probability"][list(spots)], predicted["p_spot"][list(spots)], 1e-5
    )
    near = (np.abs(table.loc[list(spots), ["x", "y"]] - np.array([*spots.values()])) < 0.15).all(
        axis=1
    )
    assert near.sum() >= 9
    for row in table.loc[list(spots)].itertuples():
        image = np.asarray(Image.open(tmp_path / "explanation" / row.picture)).astype(int)
        glow = (image[..., 1] - image[..., 0])[: round(448 * HEIGHT / WIDTH)]
        assert glow[int(row.y * len(glow)), int(row.x * 448)] > 130 > 3 * np.median(glow)


def test_the_report_shows_examples_and_the_methods_name_the_parts(study, tmp_path):
    folder, results, _ = study
    evaluated = featurebank.evaluate(results.model, folder / "new", tmp_path, thumbnails=True)
    assert evaluated.estimate.value > 0.9
    for each in (results, evaluated):
        page = (each.folder / "report.html").read_text("utf-8")
        section = page.split("Where the model looked")[1].split("<details")[0].split("<h2>")[0]
        assert section.count("data:image/jpeg") == 12
    assert "mean of the 3 networks" in results.methods


def test_explanations_are_not_overwritten_or_taken_for_data(study, tmp_path):
    folder, results, _ = study
    data = shutil.copytree(folder / "new" / "spot", tmp_path / "data")
    first = min(data.iterdir())
    for name in ("a_b.png", "A/b.png", "=b.png"):
        save(np.asarray(Image.open(first)), data / name)
    (data / "broken.png").write_bytes(b"no picture")
    table = featurebank.explain(results.model, data, data / "maps")
    assert len(list(data.glob("maps/*.png"))) == len(set(table["picture"].str.lower()) - {""}) == 13
    assert table.set_index("id")["note"]["broken.png"].startswith("skipped")
    assert "\n./=b.png," in (data / "maps" / "explain.csv").read_text()
    with pytest.raises(FeaturebankError, match="--overwrite"):
        featurebank.explain(results.model, data, data / "maps")
    first.unlink()
    assert len(featurebank.explain(results.model, data, data / "maps", overwrite=True)) == 13
    assert len(list(data.glob("maps/*.png"))) == 12
    featurebank.explain(results.model, data / "a_b.png", data)
    assert len(featurebank.predict(results.model, data)) == 13


def test_a_model_without_parts_says_how_to_get_one(study, tmp_path):
    folder, results, _ = study
    swept = cli("sweep", results.folder, "-o", tmp_path, "--no-report")
    assert "--heads ensemble adds attention" in " ".join(swept.stdout.split())
    done = cli("explain", tmp_path, folder / "new", status=1, cwd=tmp_path)
    assert "--heads attention" in done.stderr and not (tmp_path / "explanation").exists()


@pytest.fixture(scope="module")
def stacks(tmp_path_factory):
    """One frame of twelve has a grain of its own."""
    folder, telling = tmp_path_factory.mktemp("stacks"), {}
    for part, count in (("train", 160), ("new", 30)):
        rng = np.random.default_rng(count)
        for number in range(count):
            kind = ("clear", "lesion")[number % 2]
            kinds = rng.permutation(np.resize(exams.KINDS, 12)).astype(object)
            if kind == "lesion":
                kinds[frame := rng.integers(12)] = "medium"
                telling[part, f"{kind}/{number}.npy"] = frame
            (folder / part / kind).mkdir(parents=True, exist_ok=True)
            frames = [grainy(each, [count, number, n]) for n, each in enumerate(kinds)]
            np.save(folder / part / kind / f"{number}.npy", frames)
    settings = {"texture": "glcm", "ungrouped": True, "no_report": True}
    return folder, featurebank.run_recipe(folder / "train", folder / "out", **settings), telling


def test_run_reads_frames_by_default_and_explain_names_the_right_one(stacks, tmp_path):
    folder, results, telling = stacks
    scores = results.leaderboard.set_index("head")["auc"]
    assert set(scores.index) == {"logistic", "ridge", "svm", "attention", "ensemble"}
    assert min(scores["attention"], scores["ensemble"]) > 0.97
    table = featurebank.explain(results.folder, folder / "new", tmp_path).query(
        "predicted == 'lesion'"
    )
    assert len(table) >= 14 and table["x"].isna().all()
    assert table["frame"].tolist() == [telling["new", id] for id in table["id"]]


def test_a_banks_rows_get_the_answers_of_predict(stacks, tmp_path, caplog):
    folder, results, _ = stacks
    model, expected = (
        featurebank.load_model(results.folder),
        featurebank.predict(results.model, folder / "new"),
    )
    bank = featurebank.extract_features(
        folder / "new", tmp_path / "b.h5", texture="glcm", ungrouped=True
    )
    rows, some = bank.features(model.description.features), [7, 2, 2, 20]
    assert model.predict_features(rows).tolist() == expected["predicted"].tolist()
    np.testing.assert_allclose(
        model.answer(rows[some])[1], expected.filter(like="p_").iloc[some], 1e-5
    )
    assert not caplog.text.count("answers alone") and type(rows * 2) is np.ndarray

    # Rows that lead to no parts get the answers of the best head that needs none.
    head = model.stand_in[0].head.name
    alone = featurebank.sweep(results.folder, tmp_path, heads=head, no_report=True).model
    np.testing.assert_allclose(model.answer(np.array(rows))[1], alone.answer(rows)[1], 1e-5)
    assert f"its {head} head answers alone" in caplog.text


def test_attention_is_tuned_and_given_seeds(stacks, tmp_path):
    _, results, _ = stacks
    quick = {"folds": 2, "no_report": True, "overwrite": True}
    tuned = featurebank.tune_head(
        results.folder, "attention", tmp_path, budget=2, params="epochs=2", **quick
    )
    assert {"width", "rate"} <= set(tuned.trials) and tuned.trials["objective"].max() < 1
    with pytest.raises(FeaturebankError, match="patches or frames, which these rows"):
        tuned.model.answer(np.zeros((1, 16)))

    fixed = "width=16,queries=2,rate=0.01,dropout=0.1,epochs=2"
    seeded = featurebank.sweep(
        results.folder, tmp_path, heads="attention", params=fixed, time_limit=3600, **quick
    )
    assert seeded.findings.chosen.name == "glcm > attention (4 seeds)"
    weights = {
        member.head.state_["inner"].tobytes() for member in featurebank.load_model(tmp_path).members
    }
    assert len(weights) == 8
