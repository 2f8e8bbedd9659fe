"""`extract` with a network that costs nothing: python stub.py cpu|card|patches ARGUMENTS...

It runs whichever featurebank is on the path, the first release included, and prints the seconds of
CPU time in the parent, in all processes, and in the parent while images were being fed.
"""

import resource
import sys
import time

import numpy as np

from featurebank.extract import runtimes

MODE, WIDTH = sys.argv[1], 384
PATCHES = (16, 16, 768) if MODE == "patches" else ()  # those of dinov2_s
# All alike, or the probe would find that the card resizes wrongly.
ROWS = np.tile(np.linspace(1, 2, WIDTH, dtype=np.float32), (512, 1))
CODES, SCALES = np.zeros((512, 256, 768), np.uint8), np.ones((512, 2, 768), np.float32)


class Stub:
    description, batch_size, widths, patch_shape = "stub, fp32", 256, (WIDTH,), PATCHES
    resizes = MODE != "cpu"
    starts = []  # noqa: RUF012

    def __init__(self, *arguments):
        pass

    def start(self, images, patches=False):
        self.starts.append(time.process_time())
        if not hasattr(runtimes, "Outputs"):  # the first release
            return lambda: ROWS[: len(images)]
        # Copied, as they are from the memory that a card has filled.
        kept = (each[: len(images) * patches].copy() for each in (CODES, SCALES))
        return lambda: runtimes.Outputs(ROWS[: len(images)], list(zip(*kept, strict=True)))


if __name__ == "__main__":
    runtimes.open_runtime = Stub
    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith("featurebank.") and "open_runtime" in vars(
            module
        ):
            module.open_runtime = Stub
    import featurebank

    options = {"backbone": "resnet18", "precision": "fp32", "device": "cpu"}
    featurebank.extract_features(*sys.argv[2:], readout="depths" if PATCHES else "final", **options)
    workers = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(time.process_time(), time.process_time() + workers, Stub.starts[-1] - Stub.starts[0])
