"""A loop over mahotas: python -m benchmarks.baselines.texture DATA OUT.npy JOBS"""

import sys
from pathlib import Path

import mahotas
import numpy as np
from joblib import Parallel, delayed
from PIL import Image

BINS = np.minimum(np.arange(256) * 32 // 255, 31).astype(np.uint8)


def haralick(file):
    grey = Image.open(file).convert("L").resize((256, 256), Image.Resampling.BICUBIC)
    return mahotas.features.haralick(BINS.take(np.asarray(grey)), return_mean=True)


def main(data, output, jobs):
    files = sorted(Path(data).glob("*/*.jpg"))
    np.save(output, Parallel(int(jobs))(delayed(haralick)(file) for file in files))


if __name__ == "__main__":
    main(*sys.argv[1:])
