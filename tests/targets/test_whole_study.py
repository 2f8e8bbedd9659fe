"""From files to a report, predictions, a second cohort and explanations, for each kind."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from featurebank import evaluate, explain, load_model, predict, preview, run_recipe
from tests.helpers import cli, grainy
from tests.targets.cohorts import KINDS, drawn

FIXTURES = Path(__file__).parents[1] / "fixtures" / "version-2-targets"
COLUMNS = {
    "grades": ["predicted", "likeliest", "p_none", "p_mild", "p_severe"],
    "number": ["predicted", "low", "high"],
    "multilabel": ["predicted", "p_coarse", "p_medium"],
}
SHOWN = {
    "grades": (["confusion"], "3 grades, none to severe"),
    "number": (["agreement", "bland-altman"], "Always answering the median"),
    "multilabel": (["roc", "calibration"], "<th>Threshold</th>"),
}


def stacks(folder, kind, count, seed):
    """Six fine frames, of which some are replaced."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir()
    for number in range(count):
        coarse, medium = number % 3, number // 3 % 2
        if kind == "multilabel":
            coarse = min(coarse, 1)
        grains = rng.permutation((["coarse"] * coarse + ["medium"] * medium + ["fine"] * 6)[:6])
        frames = [grainy(grain, [seed, number, n]) for n, grain in enumerate(grains)]
        np.save(folder / f"{number:03}.npy", np.array(frames))
        label = {
            "grades": ["none", "mild", "severe"][coarse],
            "number": f"{10 * coarse + rng.random():.2f} mm".replace(".", ","),
            "multilabel": "|".join(sorted(set(grains) - {"fine"})) or "No Finding",
        }[kind]
        rows.append([f"{number:03}.npy", label, f"P{seed}-{number}", list(grains)])
    table = pd.DataFrame(rows, columns=["file", "label", "patient", "grains"])
    table.iloc[:, :3].to_csv(folder / "t.csv", sep=";", index=False)
    return table


@pytest.mark.parametrize("kind", KINDS)
def test_a_study(kind, tmp_path):
    data, new, out = tmp_path / "data", tmp_path / "new", tmp_path / "out"
    stacks(data, kind, 72, 0)
    truth = stacks(new, kind, 24, 1)
    options = {"order": "none,mild,severe" if kind == "grades" else None, "texture": "glcm"}
    options |= {"heads": "attention", "folds": 3, "thumbnails": True, "jobs": 2, "size": 48}
    results = run_recipe(data, out, labels=data / "t.csv", **options)
    saved, page = json.loads((out / "results.json").read_text()), (out / "report.html").read_text()
    assert saved["target"] == kind and saved["settings"]["metric"] == saved["estimate"]["metric"]
    figures, words = SHOWN[kind]
    assert words in page and "Where the model looked" in page and "nan" not in results.text.split()
    assert all((out / "figures" / f"{name}.png").exists() for name in figures)

    second = evaluate(out, new, tmp_path / "second", labels=new / "t.csv").estimate
    assert second.value < 3 if kind == "number" else second.value > 0.8
    (new / "broken.npy").write_bytes(b"no array")
    for _ in range(2):  # its own file may be replaced
        printed = cli("predict", out, new, "-o", tmp_path / "p.csv").stdout
    table = pd.read_csv(tmp_path / "p.csv")
    assert list(table) == ["id", *COLUMNS[kind], "note"] and "Labelled 24 samples" in printed
    assert table["predicted"].isna().tolist() == [False] * 24 + [True]
    assert load_model(out).rule_text[:40] in cli("info", out / "model.fbm").stdout

    found = explain(out, new, tmp_path / "why")[:24]
    assert found["predicted"].tolist() == predict(out, new)["predicted"][:24].tolist()
    grains = [own[frame] for own, frame in zip(truth["grains"], found["frame"], strict=True)]
    worst = np.arange(24) % 3 == 2
    wanted = found["evidence_for"][worst] if kind == "multilabel" else "coarse"
    assert np.mean(np.array(grains)[worst] == wanted) > 0.85
    assert preview(data, tmp_path / "p.png", labels=data / "t.csv", texture="glcm").exists()


@pytest.mark.parametrize("kind", KINDS)
def test_stored_models_keep_their_answers(kind):
    model, expected = (
        load_model(FIXTURES / f"{kind}.fbm"),
        pd.read_csv(FIXTURES / f"{kind}.csv", dtype=str),
    )
    for name, values in model.target.columns(model.answer(drawn(20, seed=1)[0])).items():
        if values.dtype == object:
            assert values.tolist() == expected[name].tolist()
        else:
            np.testing.assert_allclose(values, expected[name].astype(float), rtol=1e-4, atol=1e-6)
