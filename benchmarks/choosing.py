"""The tables by which a user chooses a backbone and a head."""

import time

import featurebank
from benchmarks.common import SETS, real_bank, show
from featurebank.classify.heads import HEADS

BACKBONES = ("efficientnet_b0", "resnet18", "resnet50", "dinov2_s", "inception_v4", "vit_b_16")
TASKS = {"blood-cells": "Blood cells", "breast-ultrasound": "Breast", "chest-xray": "Chest"}


def leaderboard(bank, folder, **options):
    return featurebank.sweep(bank, folder, no_report=True, overwrite=True, **options).leaderboard


def images_per_second(name, bank):
    """Of adding the X-rays to a bank, less what one image costs: loading and starting workers."""
    data, labelling = SETS["chest-xray"]

    def seconds(*arguments, **options):
        start = time.perf_counter()
        featurebank.extract_features(*arguments, backbone=name, **options)
        return time.perf_counter() - start

    # The first may have to compile the network.
    _, single = (seconds(min(data.glob("*/*.png")), bank.with_stem(f"{name}-{n}")) for n in (1, 2))
    whole = seconds(data, bank, **labelling)
    return (len(featurebank.open_bank(bank).ids) - 1) / (whole - single)


def backbones(folder):
    rates = {name: images_per_second(name, folder / "chest.h5") for name in BACKBONES}
    banks = [real_bank(task, backbone=BACKBONES) for task in ("blood-cells", "breast-ultrasound")]
    features = [name + readout for name in BACKBONES for readout in (":final", "")]
    boards = [
        leaderboard(bank, folder / "out", features=features, heads="ridge").set_index("features")
        for bank in (*banks, folder / "chest.h5")
    ]
    rows = []
    for name in BACKBONES:
        pairs = [board.loc[[f"{name}:final", name]] for board in boards]
        rows.append(
            [
                f"`{name}`",
                f"{rates[name]:.1f}",
                "{:,} / {:,}".format(*pairs[0]["n_features"]),
                *("{:.1f} / {:.1f}".format(*100 * pair["balanced_accuracy"]) for pair in pairs),
            ]
        )
    show(rows, ["Backbone", "Images a second", "Columns", *TASKS.values()])


def heads(folder):
    names = [name for name, head in HEADS.items() if head.takes == "rows"]
    options = {"features": "dinov2_s", "heads": names, "folds": 3}
    boards = [leaderboard(real_bank(task), folder, **options).set_index("head") for task in TASKS]

    def cell(row):
        seconds = row["fit_seconds"] + row["predict_seconds"]
        return f"{100 * row['balanced_accuracy']:.1f} in {seconds:.{2 if seconds < 1 else 1}f} s"

    rows = [[f"`{name}`", *(cell(board.loc[name]) for board in boards)] for name in names]
    show(rows, ["Head", *TASKS.values()])
