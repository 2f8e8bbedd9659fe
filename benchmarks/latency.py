"""One answer from a loaded model, against the time of its network alone."""

import time

import numpy as np
import timm
import torch
from PIL import Image

import featurebank
from benchmarks.common import SETS
from featurebank.extract.encoders.backbones import BACKBONES

CALLS = 30


def milliseconds(*calls):
    """The median of each, taken in turns."""
    rounds = []
    for _ in range(CALLS + 1):
        rounds.append([])
        for call in calls:
            time.sleep(0.05)  # another library's threads spin for a moment after their work
            start = time.perf_counter()
            call()
            rounds[-1].append(1000 * (time.perf_counter() - start))
    return np.median(rounds[1:], axis=0)


def predict(folder, runs):
    files = sorted(SETS["blood-cells"][0].glob("*/*.jpg"))[::10]
    options = {"heads": "attention,ridge,ensemble", "device": "cpu", "no_report": True}
    model = featurebank.run_recipe(files, folder / "out", **options).model
    pixels = np.asarray(Image.open(files[0]))
    model.predict(pixels, device="cpu")
    [encoder] = model.loaded.values()
    batch, x = np.zeros((1, 224, 224, 3), np.uint8), torch.zeros(1, 3, 224, 224)
    plain = timm.create_model(BACKBONES["dinov2_s"].tag, pretrained=True, img_size=224).eval()
    own, in_timm, *ours = milliseconds(
        lambda: encoder.start(batch)(),
        torch.inference_mode()(lambda: plain(x)),
        lambda: model.predict(pixels, device="cpu"),
        lambda: model.predict(files[0], device="cpu"),
    )
    quality = f"{len(model.members)} members; timm's forward pass takes {in_timm:.0f} ms"
    for given, taken in zip(("array", "file"), ours, strict=True):
        times = f"{own:.0f} ms", f"{taken:.0f} ms", f"{own / taken:.2f}x"
        yield [f"`model.predict`, one {given}", "Its compiled network alone", *times, quality]
