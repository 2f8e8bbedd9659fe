"""Each recipe at its default budget, as whole `run` and `predict` processes.

    python -m benchmarks.recipes [NAME ...]

A backbone whose weights cannot be fetched runs twice: with seeded weights from a file, and with
another backbone in its place.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

from benchmarks.common import DATA, show, timed
from benchmarks.extract import seeded_weights
from featurebank.recipes import RECIPES
from tests import exams

STAND_IN = "resnet18"


def cases(folder):
    """Recipe, a description, the data to run on, its options, and some data to predict."""
    knees = exams.mrnet(folder / "knees", train=48, valid=12, slices=6, side=256)
    clips = exams.clips(folder / "clips", count=24, frames=25, side=256)
    tiles, cells, breast = (DATA / n for n in ("osteosarcoma", "blood-cells", "breast-ultrasound"))
    tables = [f"--labels={table}" for table in sorted(knees.glob("*.csv"))]
    by_slide = [r"--group-pattern=/(.+)-\d+-\d+\."]
    return [
        ("osteosarcoma", "60 tiles, by slide", tiles, by_slide, tiles / "Viable"),
        ("fetal-heart", "Breast ultrasound", breast, [], breast / "normal"),
        ("fetal-heart", "24 generated clips", clips, [], clips / "fine"),
        ("acl", "60 generated exams", knees, tables, knees / "valid"),
        ("meniscus", "Breast ultrasound", breast, [], breast / "normal" / "normal (1).jpg"),
        ("leukemia", "Blood cells", cells, [], cells / "test" / "basophil"),
    ]


def run(recipe, data, options, new, weights):
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch)
        seconds = timed(
            "-m", "featurebank", "run", data, "-o", out, "--recipe", recipe, *options, *weights
        )
        timed(
            "-m", "featurebank", "predict", out / "model.fbm", new, "-o", out / "new.csv", *weights
        )
        assert pd.read_csv(out / "new.csv")["predicted"].notna().all()
        estimate = json.loads((out / "results.json").read_text())["estimate"]
        board = pd.read_csv(out / "leaderboard.csv")
    scores = (
        board.set_index("saved")["balanced_accuracy"][True],
        board.query("head == 'logistic'")["balanced_accuracy"].item(),
    )
    reported = "{value:.2f} ({low:.2f} to {high:.2f})".format(**estimate)
    return [*(f"{score:.2f}" for score in scores), reported, f"{seconds / 60:.1f} min"]


def main():
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        for recipe, described, data, options, new in cases(Path(scratch)):
            if recipe not in (sys.argv[1:] or RECIPES):
                continue
            [backbone] = RECIPES[recipe].options.get("backbone", [None])
            weights = (
                [f"--weights={f}" for f in seeded_weights(backbone, Path(scratch))]
                if backbone
                else []
            )
            features = f"`{backbone or 'glcm9'}`" + ", seeded" * len(weights)
            rows.append(
                [f"`{recipe}`", described, features, *run(recipe, data, options, new, weights)]
            )
            if weights:
                options = [*options, "--backbone", STAND_IN]
                rows.append(["", "", f"`{STAND_IN}`", *run(recipe, data, options, new, [])])
            print(rows[-1 - len(weights) :], file=sys.stderr)
    show(
        rows,
        ["Recipe", "Data", "Features", "Recipe's head", "Logistic", "Reported estimate", "Time"],
    )


if __name__ == "__main__":
    main()
