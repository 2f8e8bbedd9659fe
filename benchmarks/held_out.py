"""Saved models on blood-cells/test, which played no part in training or in choosing defaults.

python -m benchmarks.held_out
"""

import tempfile

import numpy as np

import featurebank
from benchmarks.common import real_bank, show
from featurebank.targets.class_metrics import calibration_error

RUNS = {
    "dinov2_s": ["ridge", "logistic", "svm", "lightgbm"],
    "dinov2_s:final": ["logistic", "mlp", "dbn", "dssae", "cdae"],
}


def main():
    train, test = real_bank("blood-cells"), real_bank("blood-cells-test")
    rows = []
    for features, heads in RUNS.items():
        for head in heads:
            with tempfile.TemporaryDirectory() as folder:
                results = featurebank.sweep(
                    train, folder, features=features, heads=head, no_report=True
                )
            model, values = results.model, test.features(features)
            y = np.searchsorted(model.classes, test.labels.astype(str))
            predicted, probabilities = model.answer(values)
            raw = model.lead.head.predict_proba(model.lead.transform.apply(values))
            scores = results.leaderboard["accuracy"][0], np.mean(predicted == y)
            errors = calibration_error(y, raw), calibration_error(y, probabilities)
            rows.append([f"`{features}`", f"`{head}`", *(f"{n:.3f}" for n in (*scores, *errors))])
    headers = [
        "Cross-validated accuracy",
        "Test accuracy",
        "Test calibration error: raw",
        "As saved",
    ]
    show(rows, ["Features", "Head", *headers])


if __name__ == "__main__":
    main()
