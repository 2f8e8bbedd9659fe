"""Patients whose labels, of any kind, follow from their first features."""

import numpy as np

from benchmarks.common import made_bank

KINDS = ("grades", "number", "multilabel")
QUICK = {"no_report": True, "overwrite": True, "jobs": 2}
GRADES = np.array(["0", "1", "2", "10"])


def labels_of(kind, latent):
    if kind == "grades":
        return GRADES[np.digitize(latent[:, 0], [-0.6, 0, 0.7])]
    if kind == "number":
        return (500 + 40 * latent[:, 0]).round(2).astype(str)
    present = latent[:, :3] > [0, 0.3, 0.6]
    return np.array(["|".join(np.array([*"ABC"])[row]) or "none" for row in present])


def drawn(patients, seed=0, images=1, noise=0.3, width=8):
    """Features, the hidden values behind the labels, and each row's patient."""
    rng, patient = np.random.default_rng(seed), np.repeat(np.arange(patients), images)
    latent = rng.normal(size=(patients, width))
    seen = latent + noise * rng.normal(size=latent.shape)
    return seen[patient] + 0.05 * rng.normal(size=(len(patient), width)), latent[patient], patient


def bank_of(kind, path, patients=150, **settings):
    rows, latent, patient = drawn(patients, **settings)
    return made_bank(path, rows, labels_of(kind, latent), patient)
