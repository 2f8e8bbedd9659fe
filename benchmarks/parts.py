"""What keeping patches and frames gains, and whether `explain` points to the right place.

python -m benchmarks.parts [sets] [stacks] [lesions] [chance] [memory]
"""

import re
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import featurebank
from benchmarks.common import DATA, SETS, measured, real_bank, show, timed
from benchmarks.pooling import pans
from featurebank.bank.layout import FeatureSet, Index, texts
from featurebank.bank.parts import Parts
from featurebank.bank.writer import write_bank
from featurebank.extract.signature import signature
from featurebank.spec import FeatureSpec, Texture

CHEST = [f"--labels={DATA / 'chest-xray' / 'data.csv'}", "--label-column=sex"]
# The data, the options of extraction and those of the comparison.
RUNS = {
    "Blood cells": (DATA / "blood-cells", [], ["--metric=accuracy"]),
    "Knee grades": (DATA / "knee", [], ["--metric=accuracy", "--hold-out=val"]),
    "RetinaMNIST": (DATA / "medmnist" / "retinamnist.npz", [], ["--metric=accuracy"]),
    "VesselMNIST3D": (DATA / "medmnist" / "vesselmnist3d.npz", ["--size=56"], []),
    "Breast ultrasound": (DATA / "breast-ultrasound", [], []),
    "Chest, sex": (DATA / "chest-xray", CHEST, []),
    "Osteosarcoma": (DATA / "osteosarcoma", [], []),
}
QUICK = {"no_report": True, "overwrite": True}


def sets(folder):
    rows = []
    for name, (data, reading, comparing) in RUNS.items():
        bank, out = folder / f"{name}.h5", folder / "out"
        row = [name, f"{timed('-m', 'featurebank', 'extract', data, '-o', bank, *reading):.0f} s"]
        for heads in ("ridge", "logistic,ridge,svm", "ensemble"):
            options = [f"--heads={heads}", "--overwrite", *comparing]
            seconds = timed("-m", "featurebank", "sweep", bank, "-o", out, *options)
            results = pd.read_json(out / "results.json", typ="series")
            score = "{value:.3f} ({low:.2f} to {high:.2f})".format(**results["estimate"])
            row += [score, f"{seconds:.0f} s"]
        rows.append([*row, results["chosen"]["head"], results["estimate"]["name"]])
        print(rows[-1], file=sys.stderr)
    sides = ["`ridge`", "Time", "Quick heads", "Time", "Default", "Time"]
    show(rows, ["Data", "Extraction", *sides, "Saved", "Metric"])


def bank_of_stacks(path, stacks, labels, splits=None):
    """From each stack's rows, pooled by their maximum. `stacks` gives them, and is called twice."""
    blank = [""] * len(labels)
    described = {"id": [f"{n:06}" for n in range(len(labels))], "label": list(map(str, labels))}
    index = Index({k: texts(v) for k, v in (described | {"split": splits or blank}).items()})
    counts, pooled = zip(*((len(rows), rows.max(axis=0)) for rows in stacks()), strict=True)
    names, spec = tuple(map(str, range(len(pooled[0])))), FeatureSpec(1, texture=Texture())
    made, blank = (
        FeatureSet(spec, names, pooled[0], parts="frames"),
        signature([np.zeros((128, 128), "u1")]),
    )
    arrays = {
        "values": np.array(pooled),
        "pixel_hash": np.zeros(len(labels), np.uint64),
        "shape": np.ones((len(labels), 4), np.int32),
        "signature": np.array([blank] * len(labels)),
    }
    parts = (Parts.of("frames", rows, np.zeros((len(rows), 4))) for rows in stacks())
    held = {"made": (np.array(counts), parts)}
    write_bank(path, index, {"made": made}, {"made": arrays}, parts=held)
    return path


def stacks(folder):
    """Stacks of 30 cells. In half of them, one or two are erythroblasts."""
    rng, rows = np.random.default_rng(0), []
    banks = real_bank("blood-cells"), real_bank("blood-cells-test")
    cells = [(bank.features("dinov2_s"), bank.labels == "erythroblast") for bank in banks]

    def stack(features, is_rare, has_rare):
        frames, rare = rng.choice(features[~is_rare], 30, replace=False), rng.integers(1, 3)
        places = rng.choice(30, rare * has_rare, replace=False)
        frames[places] = rng.choice(features[is_rare], len(places), replace=False)
        return frames, places

    for count in (100, 200, 400):
        y = np.arange(count + 400) % 2
        frames, places = zip(*(stack(*cells[n >= count], y[n]) for n in range(len(y))), strict=True)
        splits = ["train"] * count + ["test"] * 400
        path = bank_of_stacks(folder / f"{count}.h5", lambda frames=frames: frames, y, splits)
        ridge, attention = (
            featurebank.sweep(path, folder / "out", heads=head, metric="auc", **QUICK)
            for head in ("ridge", "attention")
        )
        answers = attention.predictions.query("fold == 'test'")["predicted"].to_numpy()
        found = count + np.flatnonzero((answers == "1") & (y[count:] == 1))
        parts = featurebank.open_bank(path).parts("made").take(found)
        strongest = [np.diff(attention.model.evidence("made", p).logits).argmax() for p in parts]
        right = np.mean([frame in places[n] for frame, n in zip(strongest, found, strict=True)])
        scores = [f"{each.estimate.value:.3f}" for each in (ridge, attention)]
        rows.append([count, *scores, f"{right:.1%} of {len(found)}"])
    show(rows, ["Training stacks", "AUC: `ridge` on the maximum", "`attention`", "Right frame"])

    # Only their length tells these classes apart, so an honest head scores 0.5.
    knees, rows = pans()[0], []
    features, _ = cells[0]
    for name, source in (
        ("Pans across a knee", lambda n, count: knees[n, np.linspace(0, 29, count).astype(int)]),
        ("Unrelated cells", lambda n, count: rng.choice(features, count, replace=False)),
    ):
        scores = []
        for _ in range(5):
            y = rng.permutation(100) % 2
            frames = [source(n, rng.integers(*((5, 9), (24, 31))[y[n]])) for n in range(100)]
            path = bank_of_stacks(folder / "length.h5", lambda frames=frames: frames, y)
            results = featurebank.sweep(path, folder / "out", heads="attention", **QUICK)
            scores.append([results.estimate.value, results.leaderboard["auc"][0]])
        rows.append([name, *(f"{score:.2f}" for score in np.mean(scores, axis=0))])
    show(rows, ["5 to 8 frames, or 24 to 30", "Balanced accuracy", "AUC"])


def lesions(folder):
    """The ultrasounds that have a lesion mask are the test split, so their copies are left out."""
    data, bank = SETS["breast-ultrasound"][0], real_bank("breast-ultrasound", patches=True)
    masks = {}
    for file in sorted(data.glob("[bm]*/*_mask*.png")):
        id = f"{file.parent.name}/{re.sub('_mask.*', '.jpg', file.name)}"
        masks[id] = masks.get(id, False) | np.asarray(Image.open(file).convert("1"))
    splits = ["test" if id in masks else "train" for id in bank.ids]
    pd.DataFrame({"id": bank.ids, "label": bank.labels, "split": splits}).to_csv(
        table := folder / "labels.csv", index=False
    )
    model = featurebank.sweep(bank, folder / "out", labels=table, heads="ensemble", **QUICK).model
    found = featurebank.explain(model, data, folder / "maps", include=list(masks))
    on, near, by_chance = 0, 0, 0
    for row in found.itertuples():
        mask = masks[row.id]
        lesion, centres = (np.argwhere(mask) + 0.5) / mask.shape, (np.arange(16) + 0.5) / 16
        on += mask[int(row.y * mask.shape[0]), int(row.x * mask.shape[1])]
        near += np.hypot(*(lesion - (row.y, row.x)).T).min() <= 1 / 16
        gaps = [np.hypot(*(lesion - (y, x)).T).min() for y in centres for x in centres]
        by_chance += np.mean(np.array(gaps) <= 1 / 16)
    headers = ["Ultrasounds", "On the lesion", "Or within a patch", "By chance"]
    show([[len(found), on, near, f"{by_chance:.1f}"]], headers)


def chance(folder):
    """`run`'s heads on the chest X-rays, with a random label for each patient."""
    bank, rows = real_bank("chest-xray", patches=True), []
    patients = np.unique(bank.groups, return_inverse=True)[1]
    for seed in range(10):
        labels = (np.random.default_rng(seed).permutation(patients.max() + 1) % 2)[patients]
        pd.DataFrame({"id": bank.ids, "label": labels, "patient": bank.groups}).to_csv(
            table := folder / "labels.csv", index=False
        )
        results = featurebank.sweep(bank, folder / "out", labels=table, heads="ensemble", **QUICK)
        estimate = results.estimate
        rows.append([estimate.value, estimate.low <= 0.5 <= estimate.high])
    value, covered = np.mean(rows, axis=0)
    show(
        [[len(rows), f"{value:.3f}", f"{covered:.0%}"]], ["Draws", "Estimate", "Intervals with 0.5"]
    )


def memory(folder):
    rows = []
    for count in (1_000, 10_000):
        frames = np.random.default_rng(0).normal(size=(256, 768)).astype(np.float32)
        path = bank_of_stacks(
            folder / "bank.h5",
            lambda count=count, frames=frames: (np.roll(frames, n, 1) for n in range(count)),
            np.arange(count) % 2,
        )
        options = ["--heads=attention", "--params=epochs=1", "--folds=2", "--no-report"]
        _, peak = measured("-m", "featurebank", "sweep", path, "-o", folder / str(count), *options)
        rows.append(
            [f"{count:,}", *(f"{size / 1e9:.2f} GB" for size in (path.stat().st_size, peak))]
        )
    show(rows, ["Samples", "Bank", "Peak memory of `sweep --heads attention`"])


if __name__ == "__main__":
    tables = {table.__name__: table for table in (sets, stacks, lesions, chance, memory)}
    for name in sys.argv[1:] or tables:
        with tempfile.TemporaryDirectory() as scratch:
            tables[name](Path(scratch))
