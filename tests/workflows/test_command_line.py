"""Real processes and real weights, watched from the inside."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from featurebank import load_model, open_bank
from featurebank.classify.heads import HEADS
from featurebank.extract.encoders.weights import find_weights
from tests.helpers import blobs, cli

# Python runs this at the start of every process, workers included.
SPY = """
import os, sys

def audit(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        note = f"network {arguments}"
    elif event == "import" and arguments[0] in ("torch", "sklearn", "openvino_telemetry.main"):
        note = arguments[0]
    else:
        return
    with open(os.environ["SPY_LOG"], "a") as log:
        print(note, file=log)

sys.addaudithook(audit)
"""


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spy")
    (folder / "sitecustomize.py").write_text(SPY)

    def run(*arguments, **settings):
        (folder / "log").write_text("")
        environment = os.environ | {"PYTHONPATH": str(folder), "SPY_LOG": str(folder / "log")}
        done = cli(*arguments, env=environment, **settings)
        return done, set((folder / "log").read_text().splitlines())

    return run


@pytest.fixture(scope="module")
def cells(shared, tmp_path_factory, watched):
    """A folder in which `run` has met three kinds of blood cell, with what it printed and did."""
    folder = tmp_path_factory.mktemp("cells")
    for name in ("eosinophil", "lymphocyte", "platelet"):
        for part, count in (("train", 20), ("test", 8)):
            (target := folder / part / name).mkdir(parents=True)
            for file in sorted((shared / "blood-cells" / part / name).iterdir())[:count]:
                shutil.copy(file, target)
    find_weights("resnet18", None)
    return folder, *watched("run", "train", "-o", "out", "--backbone", "resnet18", cwd=folder)


def test_run_then_predict_with_no_network(cells, watched):
    folder, done, seen = cells
    assert "per image, patients unknown" in done.stdout and "largest class" in done.stdout
    assert seen <= {"torch", "sklearn"} and "sklearn" in seen
    (folder / "test" / "platelet" / "empty.jpg").touch()
    _, seen = watched("predict", "out/model.fbm", "test", cwd=folder)
    assert seen <= {"torch", "sklearn"}
    table = pd.read_csv(folder / "predictions.csv").set_index("id")
    assert list(table) == [
        "predicted",
        "likeliest",
        "p_eosinophil",
        "p_lymphocyte",
        "p_platelet",
        "note",
    ]
    assert table["note"]["platelet/empty.jpg"].startswith("skipped")
    assert (table["predicted"] == table.index.str.split("/").str[0]).sum() >= 22


def test_predict_computes_the_features_that_extract_did(cells):
    folder = cells[0]
    cli("predict", "out/model.fbm", "train/platelet", "-o", "again.csv", cwd=folder)
    stored = open_bank(folder / "out" / "bank.h5").features("resnet18")[-20:]
    expected = load_model(folder / "out").answer(stored)[1]
    np.testing.assert_allclose(
        pd.read_csv(folder / "again.csv").filter(like="p_"), expected, rtol=1e-4, atol=1e-6
    )


def test_light_commands_never_import_torch(cells, watched):
    folder = cells[0]
    classical = "logistic,ridge,svm,random-forest,gradient-boosting,xgboost,lightgbm,catboost"
    sweep = [
        "sweep",
        "out/bank.h5",
        "--features=resnet18:final",
        "--folds=2",
        "--select=pca",
        "--no-report",
    ]
    done, seen = watched(*sweep, "--heads", classical, "--balance=smote", cwd=folder)
    assert seen == {"sklearn"} and "Failed" not in done.stdout
    assert watched("--help")[1] == set()
    done, seen = watched("run", "--help")
    assert "torch" not in seen and all(
        name in done.stdout for name in ("xgboost", "dinov2_s", "bbhe")
    )
    done, seen = watched("info", "out/bank.h5", "--json", cwd=folder)
    info = json.loads(done.stdout)
    assert seen == set() and (info["samples"], info["feature_sets"]) == (60, {"resnet18": 2560})
    done, seen = watched("extract", "train", "-o", "out/bank.h5", "--backbone=resnet18", cwd=folder)
    assert seen == set() and "0 samples to compute" in done.stderr


RIVALS = """
import os, sys

def audit(event, arguments):
    if event == "import" and arguments[0] in ("torch", "lightgbm"):
        with open(os.environ["SPY_LOG"], "a") as log:
            print(os.getpid(), arguments[0], file=log)

sys.addaudithook(audit)
"""


def test_torch_and_lightgbm_never_share_a_process(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(RIVALS)
    script = (
        "import torch, featurebank as f; bank = f.open_bank('b.h5'); "
        "quick = dict(folds=2, jobs=1, no_report=True); "
        "f.sweep(bank, 'both', heads='lightgbm,mlp', **quick); "
        "f.sweep(bank, 'out', heads='lightgbm', **quick); "
        "f.load_model('out').answer(bank.features('made'))"
    )
    blobs(tmp_path / "b.h5")
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "SPY_LOG": str(tmp_path / "log")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    imports = pd.read_csv(tmp_path / "log", sep=" ", names=["process", "library"])
    assert sorted(imports.groupby("process")["library"].agg(lambda own: "+".join(set(own)))) == [
        *("lightgbm", "torch", "torch")
    ]


def test_list_gives_a_line_per_name():
    assert [line.split()[0] for line in cli("list", "heads").stdout.splitlines()] == [
        *HEADS,
        "ensemble",
    ]
    assert 'head = "dssae"' in cli("list", "recipes", "osteosarcoma").stdout


def test_exit_status_tells_failure_from_wrong_usage(tmp_path):
    assert "no folder or file at data" in cli("extract", cwd=tmp_path, status=1).stderr
    assert (
        "Did you mean 'bbhe'"
        in cli("extract", ".", "--preprocess=bbe", cwd=tmp_path, status=2).stderr
    )
    assert "--backbone" in cli("extract", "--backbon=x", cwd=tmp_path, status=2).stderr
    typo = cli("run", ".", "--features=dinov2s:final", cwd=tmp_path, status=2)
    assert "Did you mean 'dinov2_s:final'" in typo.stderr
    assert list(tmp_path.iterdir()) == []


def test_the_demo_learns_its_phantoms_by_patient(tmp_path):
    cli("demo", "--texture=glcm", "--no-report", cwd=tmp_path)
    summary = json.loads((tmp_path / "demo" / "results.json").read_text())
    assert (summary["data"]["samples"], summary["data"]["patients"]) == (120, 60)
    assert summary["estimate"]["low"] > summary["baseline"]["balanced_accuracy"]
