"""What 8 bits cost: the same heads on the same folds of every public set, against fp32."""

import argparse
import tempfile

import numpy as np

import featurebank
from benchmarks.common import DATA, SETS, show
from featurebank.support.files import cache_folder

FETAL = {"labels": DATA / "fetal-head/measurements.csv", "label_column": "circumference (px)"}
TASKS = {
    "Blood cells": (DATA / "blood-cells/train", {}),
    "Breast ultrasound": SETS["breast-ultrasound"],
    "Chest X-rays, sex": SETS["chest-xray"],
    "Osteosarcoma": (DATA / "osteosarcoma", {}),
    "Knee grades": (DATA / "knee", {}),
    "RetinaMNIST": (DATA / "medmnist/retinamnist.npz", {}),
    "VesselMNIST3D": (DATA / "medmnist/vesselmnist3d.npz", {"size": 56, "frames": 7}),
    "Fetal head": (DATA / "fetal-head/images", FETAL),
}


def bank_of(task, backbone, precision):
    """Kept in the cache, so that it is extracted only once."""
    data, options = TASKS[task]
    file = cache_folder() / "benchmarks" / f"{task}, {backbone}.h5"
    chosen = {"backbone": backbone, "precision": precision, "name": precision, "device": "cpu"}
    return featurebank.extract_features(data, file, **chosen, **options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbone", default="dinov2_s")
    parser.add_argument("--head", default="ridge")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("tasks", nargs="*", default=TASKS, help="; ".join(TASKS))
    arguments, rows = parser.parse_args(), []
    for task in arguments.tasks:
        _, bank = (bank_of(task, arguments.backbone, each) for each in ("fp32", "int8"))
        exact, rounded = bank.features("fp32"), bank.features("int8")
        varies = exact.std(axis=0) > 0
        errors = np.sqrt(np.square(rounded - exact).mean(axis=0))
        noise = np.median(errors[varies] / exact.std(axis=0)[varies])
        with tempfile.TemporaryDirectory() as folder:
            options = {"heads": arguments.head, "repeats": arguments.repeats, "no_report": True}
            board = featurebank.sweep(bank, folder, against="fp32", **options).leaderboard
        board, metric = board.set_index("features"), board["ranked_by"][0]
        scores = [f"{board[metric][each]:.3f}" for each in ("fp32", "int8")]
        gain = "{gain:+.3f} ({gain_low:+.3f} to {gain_high:+.3f})".format(**board.loc["int8"])
        rows.append([task, f"{noise:.2f}", metric, *scores, gain])
        print(rows[-1], flush=True)
    show(rows, ["Data", "Noise", "Score", "`fp32`", "`int8`", "Gain, with its 95% interval"])


if __name__ == "__main__":
    main()
