"""The whole `extract` process against plain_extract.py, alternating on the same cores.

    python -m benchmarks.extract [--backbones resnet50,dinov2_s] [--runs 3] [--precision bf16]
    python -m benchmarks.extract --backbones vit_b_32,resnet50 --images 20000    # for a GPU

Every run of `extract` starts with no compiled network in its cache. A backbone whose weights
cannot be fetched runs with seeded ones, which cost the same time.
"""

import argparse
import os
import shutil
import tempfile
from itertools import cycle, islice
from pathlib import Path
from statistics import median

import numpy as np
import safetensors.torch
import torch

import featurebank
from benchmarks.common import SETS, show, timed
from featurebank.extract.backbones import BACKBONES
from featurebank.extract.network import bare_model
from featurebank.extract.weights import weights_file


def pictures(folder, count):
    """The blood cells, repeated under new names and with other bytes if more are wanted."""
    cells = SETS["blood-cells"][0]
    if count is None:
        return cells
    for number, file in enumerate(islice(cycle(sorted(cells.glob("*/*.jpg"))), count)):
        copy = folder / "data" / file.parent.name / f"{number:06}.jpg"
        copy.parent.mkdir(parents=True, exist_ok=True)
        copy.write_bytes(file.read_bytes() + str(number).encode())
    return folder / "data"


def seeded_weights(name, folder):
    try:
        weights_file(name, None)
    except featurebank.FeaturebankError:
        torch.manual_seed(0)
        file = folder / f"{name}.safetensors"
        safetensors.torch.save_file(bare_model(name, BACKBONES[name].size).state_dict(), file)
        return [file]
    return []


def compare(name, data, folder, runs, precision):
    weights, bank = seeded_weights(name, folder), folder / "bank.h5"
    plain = [
        Path(__file__).with_name("plain_extract.py"),
        data,
        BACKBONES[name].tag,
        folder / "plain.npy",
    ]
    ours = ["-m", "featurebank", "extract", data, "-o", bank, "--backbone", name]
    ours += [f"--weights={file}" for file in weights] + [f"--precision={precision}"] * bool(
        precision
    )
    environment = os.environ | {"FEATUREBANK_CACHE": str(folder / "cache")}
    times = []
    for _ in range(runs):
        bank.unlink(missing_ok=True)
        shutil.rmtree(folder / "cache", ignore_errors=True)
        times.append([timed(*plain, *weights), *(timed(*ours, env=environment) for _ in range(2))])
    theirs, first, again = map(median, zip(*times, strict=True))
    features = torch.tensor(featurebank.open_bank(bank).features(f"{name}:final"))
    cosine = torch.cosine_similarity(
        features.double(), torch.tensor(np.load(folder / "plain.npy")).double()
    )
    return [
        f"`{name}`" + " (seeded weights)" * len(weights),
        f"{theirs:.0f} s",
        f"{first:.0f} s",
        f"{theirs / first:.2f}x",
        f"{cosine.min():.7f}",
        f"{again:.1f} s ({first / again:.0f}x)",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backbones", default="resnet50,dinov2_s")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--images", type=int)
    parser.add_argument("--precision")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        data = pictures(Path(scratch), arguments.images)
        rows = [
            compare(name, data, Path(scratch), arguments.runs, arguments.precision)
            for name in arguments.backbones.split(",")
        ]
    show(
        rows, ["Backbone", "Plain script", "`extract`", "Ratio", "Lowest cosine", "`extract` again"]
    )


if __name__ == "__main__":
    main()
