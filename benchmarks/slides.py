"""Whole slides, generated from the osteosarcoma tiles: where the evidence lies, and the cost."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import featurebank
from benchmarks.common import DATA, measured, show, timed
from featurebank.extract.encoders import encoder_for
from featurebank.options import RuntimeOptions
from tests.slides.making import compose, write_huge, write_slide

TILES = DATA / "osteosarcoma"
PLAIN, VIABLE = (sorted((TILES / name).glob("*.jpg")) for name in ("Non-Tumor", "Viable"))


def cohort(folder, count, first_seed, plain, viable):
    """Two slides of each patient, at 0.5 or 0.25 µm whatever the label. With the tumours' boxes."""
    rows = []
    for number in range(count):
        name, is_positive = f"S{first_seed + number}", number // 2 % 2
        microns, kind = ((0.5, "svs"), (0.25, "pyramid"))[number % 2]
        pixels, box = compose(plain, viable * is_positive, microns, first_seed + number, 12)
        file = folder / (name + (".svs" if kind == "svs" else ".tif"))
        write_slide(file, pixels, microns, kind, **{"compression": "jpeg"} if number % 2 else {})
        rows.append([name, f"P{first_seed + number // 2}", ("normal", "tumour")[is_positive], box])
    table = pd.DataFrame(rows, columns=["slide_id", "case_id", "label", "box"])
    table.drop(columns="box").to_csv(folder.with_suffix(".csv"), index=False)
    return table.set_index("slide_id")


def evidence(folder):
    """The new slides are made of other source tiles than the training ones."""
    cohorts = {
        "slides": cohort(folder / "slides", 60, 100, PLAIN[::2], VIABLE[::2]),
        "new": cohort(folder / "new", 20, 500, PLAIN[1::2], VIABLE[1::2]),
    }
    command = "-m", "featurebank"
    seconds = timed(*command, "run", "slides", "--labels", "slides.csv", "-o", "out", cwd=folder)
    board = pd.read_csv(folder / "out/leaderboard.csv")
    print(f"`run` took {seconds:.0f} s.", board[["head", "balanced_accuracy", "auc", "saved"]])
    rows = []
    timed(*command, "predict", "out/model.fbm", "new", "--labels=new.csv", cwd=folder)
    answers = pd.read_csv(folder / "predictions.csv")
    is_right = answers[["predicted", "patient_predicted"]].eq(
        cohorts["new"]["label"].to_numpy(), axis=0
    )
    print("The share of new slides with the right answer:", is_right.mean(), sep="\n")
    for name, truth in cohorts.items():
        sick = [f"--include={slide}.*" for slide in truth.index[truth["label"] == "tumour"]]
        timed(*command, "explain", "out/model.fbm", name, *sick, "-o", f"{name}-why", cwd=folder)
        found = pd.read_csv(folder / f"{name}-why/explain.csv")
        found = found.join(truth, found["id"].str.partition(".")[0])
        left, top, right, bottom = np.array(found["box"].tolist()).T
        inside = found["x"].between(left, right) & found["y"].between(top, bottom)
        right_answers = (found["predicted"] == found["label"]).sum()
        rows.append([name, f"{right_answers} of {len(found)}", f"{inside.sum()} of {len(inside)}"])
    show(rows, ["Slides with a tumour", "Called so", "Strongest evidence in the tumour"])


def cost(folder, backbone="resnet18"):
    """Whole processes, with the network compiled already. The rate is of the same runtime."""
    write_slide(folder / "first/a.tif", compose(PLAIN, [], 0.5, 0)[0], 0.5)
    bank = featurebank.extract_features(folder / "first", folder / "first.h5", backbone=backbone)
    held, rows = bank.sets[backbone], []
    runtime = encoder_for(held.spec, RuntimeOptions(), held).runtime
    images = np.random.default_rng(0).integers(0, 256, (400, 224, 224, 3), np.uint8)

    def own_rate():
        start = time.perf_counter()
        runtime.start(images)()
        return len(images) / (time.perf_counter() - start)

    for width, height in ((25_000, 20_000), (100_000, 80_000)):
        (data := folder / str(width)).mkdir()
        write_huge(data / "huge.tif", width, height, 0.25, PLAIN + VIABLE, 0.1)
        command = "-m", "featurebank", "extract", data, "--backbone", backbone, "-o"
        _, peak = measured(*command, folder / f"{width}.h5")  # watching memory takes time itself
        before, seconds = own_rate(), timed(*command, data / "bank.h5")
        own, [tiles] = (before + own_rate()) / 2, featurebank.open_bank(data).parts(backbone).counts
        rates = f"{tiles / seconds:.1f}", f"{own:.1f}", f"{tiles / seconds / own:.0%}"
        rows.append([f"{width:,} x {height:,}", f"{tiles:,}", f"{peak / 1e9:.2f} GB", *rates])
    show(rows, ["Pixels", "Tiles", "Memory", "Tiles a second", "The network alone", "Share"])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["evidence", "cost"])
    parser.add_argument("--keep", type=Path, help="a new folder for the slides and results")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        {"evidence": evidence, "cost": cost}[arguments.part](arguments.keep or Path(scratch))
