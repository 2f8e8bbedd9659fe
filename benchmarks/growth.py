"""Time and peak memory as the rows grow, at the 3,456 columns of the default backbone."""

import shutil
import sys

import numpy as np
import pandas as pd
from PIL import Image

from benchmarks.common import measured, overlapping_classes, repeated, show
from featurebank.extract.runtimes import Outputs

ROWS, WIDTH = (1_500, 15_000, 150_000), 3456


class GeneratedFeatures:
    """In place of a network, which would take hours and whose own memory does not grow."""

    description, batch_size, widths, patch_shape = "generated, fp32", 32, (WIDTH,), ()
    resizes = False

    def __init__(self, *arguments):
        self.rng = np.random.default_rng(0)

    def start(self, images, patches=False):
        return lambda: Outputs(self.rng.random((len(images), WIDTH), np.float32))


def table(folder):
    (picture := folder / "class" / "one.png").parent.mkdir()
    Image.fromarray(np.random.default_rng(0).integers(0, 256, (8, 8), np.uint8)).save(picture)
    rows = []
    for count in ROWS:
        data, bank = repeated([picture], folder / "data", count), folder / "bank.h5"
        _, extracting = measured("-m", "benchmarks.growth", "extract", data, "-o", bank)
        shutil.rmtree(data)
        overlapping_classes(bank, count, WIDTH)
        out, matrix = folder / f"out-{count}", 4 * count * WIDTH
        heads = "--heads=logistic,ridge,svm"  # named, so that the SVM is as on image features
        seconds, sweeping = measured("-m", "featurebank", "sweep", bank, "-o", out, heads)
        bank.unlink()
        sizes = [f"{size / 1e9:.2f} GB" for size in (matrix, extracting, sweeping)]
        note = pd.read_csv(out / "leaderboard.csv").set_index("head")["note"].fillna("exact")["svm"]
        rows.append(
            [f"{count:,}", *sizes, f"{seconds:.0f} s", f"{1000 * seconds / count:.1f} s", note]
        )
        print(rows[-1], file=sys.stderr)
    headers = ["Rows", "Matrix", "`extract`'s peak", "`sweep`'s peak", "`sweep`'s time"]
    show(rows, [*headers, "Per 1,000 rows", "The SVM"])


if __name__ == "__main__":
    from featurebank.commands import main
    from featurebank.extract.encoders import network_encoder

    network_encoder.open_runtime = GeneratedFeatures
    main()
