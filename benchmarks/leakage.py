"""How much the usual mistakes inflate a score, on labels whose true score is 0.5.

python -m benchmarks.leakage
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.preprocessing import scale

import featurebank
from benchmarks.common import made_bank, real_bank, show
from featurebank.select import ElasticNetSelector, Smote

DRAWS = 5


def main():
    warnings.simplefilter("ignore")  # selection keeps saying that it finds nothing
    chest = real_bank("chest-xray")
    features, patient = chest.features("dinov2_s"), np.unique(chest.groups, return_inverse=True)[1]
    scratch = tempfile.TemporaryDirectory()

    def score(values, labels, groups=None, **options):
        bank = made_bank(Path(scratch.name) / "bank.h5", values, labels, groups)
        settings = {"heads": "svm", "no_report": True, "overwrite": True} | options
        return featurebank.sweep(bank, scratch.name, **settings).estimate.value

    def ignoring_patients(rng):
        labels = rng.permutation(np.arange(patient.max() + 1) % 2)[patient]
        return score(features, labels), score(features, labels, patient)

    def selecting_first(rng):
        labels = rng.permutation(np.arange(len(features)) % 2)
        kept = ElasticNetSelector(keep=100).fit_transform(scale(features), labels)
        return score(kept, labels), score(features, labels, select="elasticnet", keep=100)

    def selecting_first_on_noise(rng):
        noise, labels = rng.normal(size=(200, 1000)), np.arange(200) % 2
        kept = ElasticNetSelector(keep=100).fit_transform(noise, labels)
        return score(kept, labels), score(noise, labels, select="elasticnet", keep=100)

    def oversampling_first(rng):
        labels = rng.permutation(np.arange(len(features)) % 5 == 0)
        rows, more = Smote().synthesise(scale(features), labels)
        leaked = score(np.vstack([scale(features), rows]), np.r_[labels, more])
        return leaked, score(features, labels, balance="smote")

    cases = {
        ("Ignoring patients", "Chest X-rays, a random label per patient"): ignoring_patients,
        ("Selecting 100 features first", "Chest X-rays, a random label per image"): selecting_first,
        ("Selecting 100 features first", "Noise, 200 x 1,000"): selecting_first_on_noise,
        ("SMOTE first", "Chest X-rays, a random fifth labelled"): oversampling_first,
    }
    rows = []
    with scratch:
        for names, case in cases.items():
            scores = np.array([case(np.random.default_rng(seed)) for seed in range(DRAWS)])
            rows.append(
                [*names, *(f"{s.mean():.2f} ({s.min():.2f} to {s.max():.2f})" for s in scores.T)]
            )
    show(rows, ["Mistake", "Data", "With the mistake", "featurebank"])


if __name__ == "__main__":
    main()
