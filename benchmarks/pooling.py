"""Whether each pooling shows a stack's length, and whether it notices two unusual frames.

python -m benchmarks.pooling
"""

import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import featurebank
from benchmarks.common import DATA, made_bank, real_bank, show
from featurebank.data.pixels.stack import evenly_spaced
from featurebank.extract.pooling import even_pool, pooled
from featurebank.support.files import cache_folder

DRAWS = 5
STACKS = 100
FRAMES = 30
SHORT, LONG = (5, 8), (24, FRAMES)


def pans():
    """Noisy pans across knees: (stacks, frames, width), with two more frames that have a spot."""
    folder = cache_folder() / "benchmarks" / "pans"
    folder.mkdir(parents=True, exist_ok=True)
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:160, :160]
    starts = rng.integers(FRAMES - 1, size=STACKS)
    for number, file in enumerate(sorted((DATA / "knee" / "train").glob("*/*R.jpg"))[:STACKS]):
        knee = np.asarray(Image.open(file).convert("L"))
        shifts = 2 * np.r_[:FRAMES, starts[number], starts[number] + 1]
        frames = rng.normal([knee[s : s + 160, s : s + 160] for s in shifts], 5)
        frames[FRAMES:] += 80 * (
            np.hypot(y - rng.integers(20, 140), x - rng.integers(20, 140)) < 10
        )
        np.save(folder / f"{number:03}.npy", frames.clip(0, 255).astype(np.uint8))
    bank = featurebank.extract_features(
        folder, folder.with_suffix(".h5"), per_frame=True, ungrouped=True
    )
    order = np.lexsort(([int(id.partition("#")[2]) for id in bank.ids], bank.groups))
    return bank.features("dinov2_s")[order].reshape(STACKS, FRAMES + 2, -1), starts


def main():
    knees, starts = pans()
    cells = real_bank("blood-cells")
    features, is_rare = cells.features("dinov2_s"), cells.labels == "erythroblast"

    def pan(rng, number, count, has_lesion):
        frames, taken = knees[number, :FRAMES].copy(), np.array(evenly_spaced(FRAMES, count))
        if has_lesion:  # the frames that are taken always include both
            pair = starts[number] + np.arange(2)
            frames[pair], taken = knees[number, FRAMES:], np.union1d(taken, pair)
        return frames[taken]

    def smear(rng, number, count, has_lesion):
        frames = rng.choice(features[~is_rare], count, replace=False)
        if has_lesion:  # no erythroblast is used twice
            first = rng.integers(count - 1)
            frames[first : first + 2] = features[is_rare][number - 1 : number + 1]
        return frames

    def scores(rng, make, lengths, with_lesions):
        labels = np.arange(STACKS) % 2
        stacks = [
            make(rng, number, rng.integers(*lengths[label], endpoint=True), with_lesions and label)
            for number, label in enumerate(labels)
        ]
        for pool in (even_pool([len(stack) for stack in stacks]), "max", "mean"):
            rows = np.concatenate([pooled(stack[:, None], pool) for stack in stacks])
            bank = made_bank(Path(scratch) / "made.h5", rows, labels)
            settings = {"heads": "ridge,svm,random-forest", "no_report": True, "overwrite": True}
            yield featurebank.sweep(bank, Path(scratch) / "out", **settings).estimate.value

    table = []
    with tempfile.TemporaryDirectory() as scratch:
        for name, make in (("A pan across a knee", pan), ("Unrelated blood cells", smear)):
            for case, *design in (
                ("Only length: 5 to 8 frames, or 24 to 30", (SHORT, LONG), False),
                ("Two unusual frames of 30", [(FRAMES, FRAMES)] * 2, True),
                ("Two unusual frames of 5 to 30", [(SHORT[0], FRAMES)] * 2, True),
            ):
                rngs = map(np.random.default_rng, range(DRAWS))
                means = np.mean([list(scores(rng, make, *design)) for rng in rngs], axis=0)
                table.append([name, case, *(f"{score:.2f}" for score in means)])
    show(table, ["Frames", "The classes differ by", "`auto`", "`max`", "`mean`"])


if __name__ == "__main__":
    main()
