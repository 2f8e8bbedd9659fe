"""Does the reported score tell the truth? Simulated patients, whose true score can be known.

    python -m benchmarks.estimate [--data-sets 200]

Each data set goes through `featurebank.sweep`. The truth is the saved model's balanced accuracy
on 20,000 new patients from the same source.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score

import featurebank
from benchmarks.common import made_bank, show
from featurebank.classify.heads import DEFAULT_HEADS

SETS, WIDTH, NEW_PATIENTS = 6, 12, 20_000


def source(rng):
    """Patients differ from each other far more than one patient's images do."""
    classes = rng.choice([2, 2, 3])
    shares = rng.dirichlet(np.full(classes, 15))
    if classes == 2 and rng.random() < 0.4:  # a rare disease
        shares = np.array([0.88, 0.12])
    # Each feature set carries its own amount of signal, down to none.
    strength = rng.choice([0, 0.8, 1.6]) * rng.uniform(0.5, 1, (SETS, 1))
    centres = strength * rng.normal(size=(classes, SETS, WIDTH)) / np.sqrt(WIDTH)

    def draw(patients, most_images):
        label = np.searchsorted(shares.cumsum(), (np.arange(patients) + 0.5) / patients)
        patient = np.repeat(np.arange(patients), rng.integers(1, most_images + 1, patients))
        own = centres[label] + rng.normal(size=(patients, SETS, WIDTH))
        images = own[patient] + 0.6 * rng.normal(size=(len(patient), SETS, WIDTH))
        return images, label[patient], patient

    return draw


def simulate(seed, folder):
    rng = np.random.default_rng(seed)
    draw, patients = source(rng), rng.choice([50, 100, 200])
    images, y, patient = draw(patients, 6)
    sets = {f"set{n}": images[:, n] for n in range(1, SETS)}
    bank = made_bank(folder / "bank.h5", images[:, 0], y, patient, **sets)
    heads = [*DEFAULT_HEADS, "ensemble"]  # named, so that the SVM is as on image features
    results = featurebank.sweep(
        bank, folder, heads=heads, seed=seed, overwrite=True, no_report=True
    )
    new_images, new_y, _ = draw(NEW_PATIENTS, 1)
    chosen = [["made", *sets].index(each.name) for each in results.model.inputs]
    new_rows = new_images[:, chosen].reshape(NEW_PATIENTS, -1)
    truth = balanced_accuracy_score(new_y, results.model.answer(new_rows)[0])
    best, estimate = results.leaderboard.iloc[0], results.estimate
    return {
        "patients": patients,
        "corrected": estimate.value - truth,
        "covered": estimate.low <= truth <= estimate.high,
        "width": estimate.high - estimate.low,
        "plain": best["balanced_accuracy"] - truth,
        "plain_covered": best["low"] <= truth <= best["high"],
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", type=int, default=200)
    parser.add_argument("--first-seed", type=int, default=0)
    arguments = parser.parse_args()
    seeds = range(arguments.first_seed, arguments.first_seed + arguments.data_sets)
    with tempfile.TemporaryDirectory() as folder:
        runs = pd.DataFrame(simulate(seed, Path(folder)) for seed in seeds)
    rows = [
        [name, len(part)]
        + [f"{part['plain'].mean():+.3f}", f"{part['plain_covered'].mean():.1%}"]
        + [f"{part['corrected'].mean():+.3f}", f"{part['covered'].mean():.1%}"]
        + [f"{part['corrected'].abs().mean():.3f}", f"{part['width'].mean():.2f}"]
        for name, part in [*runs.groupby("patients"), ("all", runs)]
    ]
    headers = ["Patients", "Data sets", "Best of sweep: bias", "its interval covers"]
    show(
        rows, [*headers, "`estimate`: bias", "its interval covers", "Mean absolute error", "Width"]
    )


if __name__ == "__main__":
    main()
