"""The checks of a study: do they find what was planted, and only that?

    python -m benchmarks.study joined [--heads logistic,ridge,svm]
    python -m benchmarks.study gain [--data-sets 200]
    python -m benchmarks.study fetal suspects unfamiliar site

`joined` and `gain` are simulated. The others use the public data, with the default network.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image, ImageFilter
from sklearn.metrics import roc_auc_score

import featurebank
from benchmarks.common import DATA, made_bank, real_bank, show

QUIET = {"overwrite": True, "no_report": True}


def patients(count, width, in_images, in_marker, rng, direction=None):
    """Wide features and one marker, whose classes lie so many deviations apart."""
    y = np.arange(count) % 2
    direction = rng.normal(size=width) / np.sqrt(width) if direction is None else direction
    images = rng.normal(size=(count, width)) + in_images * y[:, None] * direction
    return images, (rng.normal(size=count) + in_marker * y)[:, None], y


def joined(arguments, folder):
    rows, options = [], {"features": "made,marker,made+marker", "metric": "auc", **QUIET}
    for name, signals in {"No": (0, 2.15), "Yes": (3, 1.2)}.items():
        boards = []
        for seed in range(10):
            images, marker, y = patients(300, 3456, *signals, np.random.default_rng(seed))
            bank = made_bank(folder / "bank.h5", images, y, range(300), marker=marker)
            results = featurebank.sweep(bank, folder, heads=arguments.heads, **options)
            boards.append(results.leaderboard.pivot_table("auc", "head", "features"))
        leads = [b["made+marker"] - b[["made", "marker"]].max(axis=1) for b in boards]
        means = (sum(boards) / len(boards)).assign(least=np.min(leads, axis=0))
        for head, row in means[["made", "marker", "made+marker", "least"]].iterrows():
            rows.append([name, head, *(f"{value:.3f}" for value in row)])
    headers = ["Signal in the 3,456", "Head", "Those alone", "The marker", "Joined"]
    show(rows, [*headers, "Least lead over the better part"])


def simulate_gain(seed, folder):
    """The truth is the difference between two saved models on 20,000 new patients."""
    rng, width = np.random.default_rng(seed), 60
    count, signals = rng.choice([60, 150, 400]), (rng.choice([0, 1, 2]), rng.choice([0.5, 1.5]))
    direction = rng.normal(size=width) / np.sqrt(width)
    images, marker, y = patients(count, width, *signals, rng, direction)
    own = np.repeat(np.arange(count), rng.integers(1, 4, count))
    images = 0.8 * images[own] + 0.6 * rng.normal(size=(len(own), width))
    bank = made_bank(folder / "bank.h5", images, y[own], own, marker=marker[own])
    new_images, new_marker, new_y = patients(20_000, width, *signals, rng, direction)
    new = {"made": 0.8 * new_images + 0.6 * rng.normal(size=new_images.shape), "marker": new_marker}
    options, truths = {"heads": "ridge", "metric": "auc", "jobs": 1, **QUIET}, {}
    for features in ("marker", "made", "made+marker"):
        model = featurebank.sweep(bank, folder, features=features, **options).model
        stated = model.answer(np.hstack([new[name] for name in features.split("+")]))[1]
        truths[features] = roc_auc_score(new_y, stated[:, 1])
    results = featurebank.sweep(bank, folder, features=list(truths), against="marker", **options)
    for row in results.leaderboard.query("features != 'marker'").itertuples():
        truth = truths[row.features] - truths["marker"]
        covered = row.gain_low <= truth <= row.gain_high
        yield row.features, count, row.gain - truth, covered, row.gain_high - row.gain_low


def gain(arguments, folder):
    runs = pd.DataFrame(row for n in range(arguments.data_sets) for row in simulate_gain(n, folder))
    parts = [*runs.groupby([0, 1]), (("all", "all"), runs)]
    rows = [
        [*names, f"{own[2].mean():+.3f}", f"{own[3].mean():.1%}", f"{own[4].mean():.2f}"]
        for names, own in parts
    ]
    show(rows, ["Features", "Patients", "Bias of the gain", "Interval covers", "Width"])


def fetal(arguments, folder):
    table, path = DATA / "fetal-head/measurements.csv", folder / "fetal.h5"
    options = {"labels": table, "label_column": "circumference (mm)", "group_column": "exam"}
    featurebank.extract_features(table.parent, path, patches=False, **options)
    featurebank.import_features(table, path, name="pixel", columns="pixel size (mm)")
    features = "dinov2_s,pixel,dinov2_s+pixel"
    results = featurebank.sweep(path, folder, features=features, against="dinov2_s", **QUIET)
    print(results, end="\n\n")


def suspects(arguments, folder):
    bank, rows = real_bank("blood-cells"), []
    classes = np.unique(bank.labels)
    for seed in range(5):
        rng, labels = np.random.default_rng(seed), bank.labels.copy()
        for row in (swapped := rng.permutation(len(labels))[: round(0.05 * len(labels))]):
            labels[row] = rng.choice(classes[classes != labels[row]])
        pd.DataFrame({"file": bank.ids, "label": labels}).to_csv(folder / "t.csv", index=False)
        first = featurebank.sweep(bank, folder, labels=folder / "t.csv", **QUIET).suspects[:75]
        truth = pd.Series(bank.labels, bank.ids)[first["id"]].to_numpy()
        shares = first["id"].isin(bank.ids[swapped]).mean(), (first["suggested"] == truth).mean()
        rows.append([seed, *(f"{share:.1%}" for share in shares)])
    show(rows, ["Draw", "Swapped, of the first 75", "Suggested rightly"])


def unfamiliar(arguments, folder):
    """A model's own kind are patients that it was not trained on."""
    chest, table = DATA / "chest-xray", pd.read_csv(DATA / "chest-xray/data.csv", dtype=str)
    late = table["patient_id"].factorize()[0] % 3 == 0
    table[~late].to_csv(folder / "t.csv", index=False)
    options = {"labels": folder / "t.csv", "label_column": "sex"}
    quick = {"heads": "ridge", "patches": False, **QUIET}
    models = {
        "Chests": featurebank.run_recipe(chest, folder / "a", **options, **quick).model,
        "Knees": featurebank.run_recipe(DATA / "knee/train", folder / "b", **quick).model,
    }
    files = {
        "Chests": (chest, {"include": [f"{id}.png" for id in table["image_id"][late]]}),
        "Knees": (DATA / "knee/val", {}),
        "Breast ultrasounds": (DATA / "breast-ultrasound", {}),
        "Fetal ultrasounds": (DATA / "fetal-head", {}),
    }
    rows = []
    for (name, model), (kind, (data, chosen)) in product(models.items(), files.items()):
        notes = featurebank.predict(model, data, **chosen)["note"]
        rows.append([name, kind, len(notes), f"{(notes == 'unlike the training data').mean():.1%}"])
    show(rows, ["Model of", "Given", "Samples", "Flagged"])


def site(arguments, folder):
    """Six sites treat the same kind of cell in their own ways. Only the site tells the label."""
    rng, rows = np.random.default_rng(0), []
    looks = [ImageFilter.SHARPEN, ImageFilter.BLUR, ImageFilter.EMBOSS, ImageFilter.SMOOTH]
    looks += [ImageFilter.MinFilter(5), ImageFilter.MaxFilter(5)]
    (folder / "cells").mkdir()
    for number, file in enumerate(sorted((DATA / "blood-cells/train/neutrophil").iterdir())):
        place = number % len(looks)
        Image.open(file).filter(looks[place]).save(folder / "cells" / f"{number:03}.png")
        ill = rng.random() < (0.85 if place % 2 else 0.15)
        rows.append([f"{number:03}.png", "ill" if ill else "healthy", "ABCDEF"[place]])
    pd.DataFrame(rows, columns=["file", "label", "site"]).to_csv(folder / "t.csv", index=False)
    bank = featurebank.extract_features(folder / "cells", folder / "s.h5", labels=folder / "t.csv")
    for leave_out in (None, "site"):
        print(featurebank.sweep(bank, folder, leave_out=leave_out, **QUIET), end="\n\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (joined, gain, fetal, suspects, unfamiliar, site)}
    parser.add_argument("parts", choices=parts, nargs="+")
    parser.add_argument("--heads", default="logistic,ridge,svm")
    parser.add_argument("--data-sets", type=int, default=200)
    arguments = parser.parse_args()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](arguments, Path(folder))


if __name__ == "__main__":
    main()
