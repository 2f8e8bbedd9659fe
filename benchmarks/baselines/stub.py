"""`extract` with a network that costs nothing: python stub.py cpu|card ARGUMENTS...

It runs whichever featurebank is on the path, the first release included, and prints the seconds of
CPU time in the parent, in all processes, and in the parent while images were being fed.
"""

import resource
import sys
import time

import numpy as np

from featurebank.extract import runtimes

WIDTH = 384


class Stub:
    description, batch_size, widths, patch_shape = "stub, fp32", 256, (WIDTH,), ()
    resizes = sys.argv[1] == "card"
    starts = []  # noqa: RUF012

    def __init__(self, *arguments):
        pass

    def start(self, images, patches=False):
        self.starts.append(time.process_time())
        return lambda: np.ones((len(images), WIDTH), np.float32)


if __name__ == "__main__":
    runtimes.open_runtime = Stub
    for module in list(sys.modules.values()):
        if getattr(module, "__name__", "").startswith("featurebank.") and "open_runtime" in vars(
            module
        ):
            module.open_runtime = Stub
    import featurebank

    options = {"backbone": "resnet18", "readout": "final", "precision": "fp32", "device": "cpu"}
    featurebank.extract_features(*sys.argv[2:], **options)
    workers = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    print(time.process_time(), time.process_time() + workers, Stub.starts[-1] - Stub.starts[0])
