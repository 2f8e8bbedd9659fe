"""Grades, numbers and findings: is the reported score true, and how good is it on public data?

    python -m benchmarks.targets simulated [--data-sets 200] [--target number]
    python -m benchmarks.targets chance
    python -m benchmarks.targets public

`simulated` sweeps patients whose true score can be known: the saved model's on 20,000 new ones.
`chance` gives each patient of the chest X-rays a random label. `public` tries `run`'s defaults.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from sklearn import metrics

import featurebank
from benchmarks.common import DATA, made_bank, show
from featurebank.classify.heads import DEFAULT_HEADS

SETS, WIDTH, NEW_PATIENTS, FINDINGS = 3, 12, 20_000, "ABCD"
TARGETS = ("grades", "number", "multilabel")
QUIET = {"overwrite": True, "no_report": True}


def labels_from(target, latent):
    """`latent` has a column per finding, of unit spread. Grades and numbers use the first."""
    if target == "grades":
        return np.digitize(latent[:, 0], [-0.3, 0.4, 1.1])
    if target == "number":
        return (50 * np.exp(0.3 * latent[:, 0])).round(2)
    return 1 * (latent > [0, 0.3, 0.6, 0.9])


def as_text(y, rng):
    """A tenth of the findings' cells are blank."""
    if y.ndim == 1:
        return y
    cells = np.where(rng.random(y.shape) < 0.1, "", y.astype(str))
    return ["|".join(map("{}={}".format, FINDINGS, row)) for row in cells]


def true_score(target, model, rows, y):
    predicted, stated = model.answer(rows)
    if target == "grades":
        return metrics.cohen_kappa_score(y, predicted, weights="quadratic"), np.nan
    if target == "number":
        inside = np.mean((stated[:, 0] <= y) & (y <= stated[:, 1]))
        return metrics.mean_absolute_error(y, predicted), inside
    kept = [FINDINGS.index(name) for name in model.classes]
    return metrics.roc_auc_score(y[:, kept], stated), np.nan


def simulate(target, seed, folder):
    """Patients differ far more than one patient's images do, and each set has its own signal."""
    rng = np.random.default_rng(seed)
    strength = rng.choice([0, 0.8, 1.6]) * rng.uniform(0.5, 1, (SETS, 1))
    directions = strength * rng.normal(size=(len(FINDINGS), SETS, WIDTH)) / np.sqrt(WIDTH)

    def draw(patients, most_images):
        latent = rng.normal(size=(patients, len(FINDINGS)))
        patient = np.repeat(np.arange(patients), rng.integers(1, most_images + 1, patients))
        own = np.tensordot(latent, directions, 1) + rng.normal(size=(patients, SETS, WIDTH))
        images = own[patient] + 0.6 * rng.normal(size=(len(patient), SETS, WIDTH))
        return images, labels_from(target, latent)[patient], patient

    patients = rng.choice([50, 100, 200])
    images, y, patient = draw(patients, 6)
    sets = {f"set{n}": images[:, n] for n in range(1, SETS)}
    bank = made_bank(folder / "bank.h5", images[:, 0], as_text(y, rng), patient, **sets)
    heads = [*DEFAULT_HEADS, "ensemble"]
    results = featurebank.sweep(bank, folder, heads=heads, target=target, seed=seed, **QUIET)
    new_images, new_y, _ = draw(NEW_PATIENTS, 1)
    chosen = [["made", *sets].index(each.name) for each in results.model.inputs]
    rows = new_images[:, chosen].reshape(NEW_PATIENTS, -1)
    (truth, inside), estimate = true_score(target, results.model, rows, new_y), results.estimate
    return {
        "patients": patients,
        "bias": estimate.value - truth,
        "covered": estimate.low <= truth <= estimate.high,
        "width": estimate.high - estimate.low,
        "inside": inside,
    }


def simulated(arguments, folder):
    rows, seeds = [], range(arguments.first_seed, arguments.first_seed + arguments.data_sets)
    for target in arguments.target or TARGETS:
        runs = pd.DataFrame(simulate(target, seed, folder) for seed in seeds)
        for name, part in [*runs.groupby("patients"), ("all", runs)]:
            bias, covered, width, inside = part.drop(columns="patients").mean()
            shown = f"{bias:+.3f}", f"{covered:.1%}", f"{width:.2f}", f"{inside:.1%}"
            rows.append([target, name, len(part), *shown])
    headers = ["Target", "Patients", "Data sets", "Bias", "Interval covers", "Width"]
    show(rows, [*headers, "New values within low and high"])


def chance(arguments, folder):
    table = pd.read_csv(DATA / "chest-xray/data.csv", dtype=str)[["image_id", "patient_id"]]
    bank = featurebank.extract_features(DATA / "chest-xray/png", folder / "bank.h5")
    patient, rows = table["patient_id"].factorize()[0], []
    for target in arguments.target or TARGETS:
        found = []
        for seed in range(10):
            rng = np.random.default_rng(seed)
            y = labels_from(target, rng.normal(size=(patient.max() + 1, len(FINDINGS))))
            table.assign(label=as_text(y[patient], rng)).to_csv(file := folder / "labels.csv")
            options = {"labels": file, "target": target, "heads": "ensemble", **QUIET}
            results = featurebank.sweep(bank, folder, **options)
            estimate = results.estimate
            constant = results.findings.baseline.metrics[estimate.metric]
            found.append([estimate.value, constant, estimate.low <= constant <= estimate.high])
        value, constant, holding = np.mean(found, axis=0)
        rows.append([target, estimate.name, f"{value:.3f}", f"{constant:.3f}", f"{holding:.0%}"])
    show(
        rows, ["Target", "Metric", "Mean of 10 draws", "A constant answer", "Intervals holding it"]
    )


def mosaics(folder):
    """Four blood cells to a picture, each cell used once, with a table in either style."""
    rng, rows = np.random.default_rng(0), []
    folder.mkdir()
    for split in ("train", "test"):
        cells = rng.permutation(sorted((DATA / "blood-cells" / split).glob("*/*.jpg")))
        for four in cells[: len(cells) // 4 * 4].reshape(-1, 4):
            picture, name = Image.new("RGB", (720, 720)), f"{len(rows):04}.jpg"
            for place, cell in enumerate(four):
                corner = 360 * (place % 2), 360 * (place // 2)
                picture.paste(Image.open(cell).resize((360, 360)), corner)
            picture.save(folder / name, quality=92)
            rows.append([name, split, "|".join(sorted({cell.parent.name for cell in four}))])
    table = pd.DataFrame(rows, columns=["file", "split", "findings"])
    table.to_csv(folder / "lists.csv", index=False)
    kinds = table.pop("findings").str.get_dummies("|")
    table.join(kinds).to_csv(folder / "columns.csv", index=False)
    return list(kinds)


def public(arguments, folder):
    kinds, fetal, cells = mosaics(folder / "mosaics"), DATA / "fetal-head", folder / "mosaics"
    head = {"label_column": "circumference (px)", "group_column": "exam"}
    studies = {
        "Knees": (DATA / "knee", {"target": "grades", "hold_out": "val"}),
        "Retina": (DATA / "medmnist/retinamnist.npz", {"target": "grades", "metric": "accuracy"}),
        "Fetal heads": (fetal, {"labels": fetal / "measurements.csv", **head}),
        "Mosaics, lists": (cells, {"labels": cells / "lists.csv"}),
        "Mosaics, columns": (cells, {"labels": cells / "columns.csv", "label_column": kinds}),
    }
    rows = []
    for name, (data, options) in studies.items():
        results = featurebank.run_recipe(data, folder / name, **options, **QUIET)
        found = results.estimate
        scores = results.leaderboard.set_index("head")[found.metric]
        interval = f"{found.value:.3f} ({found.low:.3f} to {found.high:.3f})"
        folds = [f"{scores[head]:.3f}" for head in ("ridge", "attention")]
        inside = f"{results.findings.scores.metrics.get('coverage', np.nan):.1%}"
        rows.append([name, found.name, interval, *folds, inside])
    show(rows, ["Data", "Metric", "Estimate", "ridge", "attention", "Within interval"])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parts = {part.__name__: part for part in (simulated, chance, public)}
    parser.add_argument("part", choices=parts)
    parser.add_argument("--target", choices=TARGETS, action="append")
    parser.add_argument("--data-sets", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        parts[arguments.part](arguments, Path(folder))


if __name__ == "__main__":
    main()
