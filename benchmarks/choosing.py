"""The tables by which a user chooses a backbone and a head."""

import time

import featurebank
from benchmarks.common import SETS, real_bank, show
from featurebank.classify.heads import HEADS

BACKBONES = ("efficientnet_b0", "resnet18", "resnet50", "dinov2_s", "inception_v4", "vit_b_16")
TASKS = {"blood-cells": "Blood cells", "breast-ultrasound": "Breast", "chest-xray": "Chest"}


def leaderboard(task, folder, backbones, **options):
    bank = real_bank(task, backbone=backbones)
    return featurebank.sweep(
        bank, folder / task, no_report=True, overwrite=True, **options
    ).leaderboard


def images_per_second(name, folder):
    """From files to the bank, less what a single image costs: loading and starting the workers."""
    data, bank = SETS["chest-xray"][0] / "png", folder / "timed.h5"
    first, seconds = min(data.iterdir()), []
    for files in (first, first, data):  # the first may have to compile the network
        bank.unlink(missing_ok=True)
        start = time.perf_counter()
        count = len(featurebank.extract_features(files, bank, backbone=name).ids)
        seconds.append(time.perf_counter() - start)
    return (count - 1) / (seconds[2] - seconds[1])


def backbones(folder):
    features = [name + readout for name in BACKBONES for readout in (":final", "")]
    boards = [
        leaderboard(task, folder, BACKBONES, features=features, heads="ridge").set_index("features")
        for task in TASKS
    ]
    rows = []
    for name in BACKBONES:
        pairs = [board.loc[[f"{name}:final", name]] for board in boards]
        rows.append(
            [
                f"`{name}`",
                f"{images_per_second(name, folder):.1f}",
                "{:,} / {:,}".format(*pairs[0]["n_features"]),
                *("{:.1f} / {:.1f}".format(*100 * pair["balanced_accuracy"]) for pair in pairs),
            ]
        )
    show(rows, ["Backbone", "Images a second", "Columns", *TASKS.values()])


def heads(folder):
    options = {"features": "dinov2_s", "heads": "all", "folds": 3}
    boards = [leaderboard(task, folder, "dinov2_s", **options).set_index("head") for task in TASKS]

    def cell(row):
        seconds = row["fit_seconds"] + row["predict_seconds"]
        return f"{100 * row['balanced_accuracy']:.1f} in {seconds:.{2 if seconds < 1 else 1}f} s"

    rows = [[f"`{name}`", *(cell(board.loc[name]) for board in boards)] for name in HEADS]
    show(rows, ["Head", *TASKS.values()])
