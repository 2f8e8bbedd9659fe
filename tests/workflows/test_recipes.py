from unittest.mock import Mock

import pytest
import torch

from featurebank import FeaturebankError, UsageError, demo, predict, run_recipe
from featurebank.extract.encoders.backbones import BACKBONES
from featurebank.extract.encoders.building import bare_model
from featurebank.extract.plan import set_names
from featurebank.recipes import RECIPES, load_recipe
from featurebank.workflows import run
from tests import exams
from tests.helpers import class_folders


@pytest.mark.parametrize("name", RECIPES)
def test_each_recipe_runs_and_its_model_predicts(name, tmp_path):
    """With a search and a training too short to be useful; docs/recipes.md has the full runs."""
    recipe, data, options, weights = RECIPES[name].options, tmp_path / "data", {}, None
    if name == "acl":
        exams.mrnet(data, train=12, valid=2, slices=2)
        options = {"labels": sorted(data.glob("*.csv")), "frames": 1, "backbone": "resnet18"}
    elif name == "fetal-heart":
        exams.clips(data, frames=2)
    else:
        class_folders(data, count=16)
        backbone = "squeezenet1_1" if name == "meniscus" else recipe["backbone"][0]
        torch.manual_seed(0)
        torch.save(
            bare_model(backbone, BACKBONES[backbone].size).state_dict(),
            weights := tmp_path / "w.pt",
        )
        options = {"backbone": backbone}
    if "head" in recipe:
        options |= {
            "budget": 2,
            "params": "epochs=2" + ",pretrain_epochs=1" * (recipe["head"] != "mlp"),
        }
    results = run_recipe(
        data, tmp_path / "out", name, weights=weights, folds=2, no_report=True, jobs=2, **options
    )

    board, head = results.leaderboard, recipe.get("head") or recipe["heads"][0]
    assert board["balanced_accuracy"].notna().all() and results.model.description.head == head
    assert board.query("head != @head")[["select", "balance", "head"]].values.tolist() == [
        ["none", "none", "logistic"]
    ]
    assert set(predict(tmp_path / "out", data, weights=weights)["predicted"]) <= set(
        results.model.classes
    )


def test_options_override_a_users_own_recipe(tmp_path):
    (file := tmp_path / "mine.toml").write_text(
        RECIPES["fetal-heart"].text.replace("folds = 5", "folds = 2")
    )
    data = class_folders(tmp_path / "data")
    summary = run_recipe(data, tmp_path / "out", file, heads="svm", no_report=True, jobs=2).summary
    assert summary["chosen"]["head"] == "svm" and len(summary["folds"]) == 2
    assert summary["data"]["unit"] == "patient"  # stills have no frames to hold together
    plain = run_recipe(
        data, tmp_path / "plain", file, heads="svm", preprocess="none", no_report=True, jobs=2
    )
    assert plain.summary["chosen"]["features"] == "glcm9"
    assert (
        plain.summary["command"]
        == "featurebank run data --recipe mine.toml --preprocess none --no-report --heads svm"
    )


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ('backbon = "resnet18"', UsageError, "Did you mean 'backbone'"),
        ('budget = "many"', UsageError, "--budget cannot be 'many'"),
        ("", UsageError, "sets nothing"),
        ("head = svm", FeaturebankError, "line 1"),
    ],
)
def test_a_mistake_in_a_recipe_is_named(text, error, message, tmp_path):
    (tmp_path / "mine.toml").write_text(text)
    with pytest.raises(error, match=message):
        load_recipe(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    ("options", "sets"),
    [
        ({}, ["dinov2_s", "glcm"]),
        ({"texture": "none"}, ["dinov2_s"]),
        ({"texture": "glcm9"}, ["glcm9"]),
    ],
)
def test_the_demos_own_features_give_way_to_any_choice(options, sets, tmp_path, monkeypatch):
    monkeypatch.setattr(run, "update_bank", update := Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        demo(tmp_path, **options)
    assert list(set_names(update.call_args.args[2])) == sets
