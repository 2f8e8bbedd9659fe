"""Generated data, and the command line as a real process."""

import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from PIL import Image
from scipy.ndimage import gaussian_filter
from scipy.spatial.distance import cdist

from benchmarks.common import made_bank

CLI = [sys.executable, str(Path(__file__).resolve().parents[1] / "cli.py")]
GRAIN = {"coarse": 2.5, "fine": 0.6, "medium": 1.3}


def cli(*arguments, status=0, **settings):
    done = subprocess.run([*CLI, *map(str, arguments)], capture_output=True, text=True, **settings)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def grainy(kind, seed, shape=(48, 48)):
    """Noise whose grain tells its class."""
    noise = gaussian_filter(np.random.default_rng(seed).normal(size=shape), GRAIN[kind])
    return (128 + 35 * noise / noise.std()).clip(0, 255).astype(np.uint8)


def save(pixels, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path)
    return path


def class_folders(root, count=6, kinds=("coarse", "fine"), seed=0):
    for code, kind in enumerate(kinds):
        for number in range(count):
            save(
                grainy(kind, [seed, code, number]),
                root / kind / f"p{code}x{number // 2}_{number}.png",
            )
    return root


def blobs(path, counts=(40, 40), width=10, gap=3.0, seed=0, **described):
    """A bank of Gaussian classes named a, b, c..., `gap` deviations apart in their first column."""
    y = np.repeat(np.arange(len(counts)), counts)
    values = np.random.default_rng(seed).normal(size=(len(y), width))
    values[:, 0] += gap * y
    return made_bank(path, values, [chr(97 + code) for code in y], **described)


def assert_same_bank(first, second, names=None):
    for name in ("id", "label", "group", "split", "content"):
        assert first.index.samples[name].tolist() == second.index.samples[name].tolist()
    assert names or first.sets.keys() == second.sets.keys()
    for name in names or first.sets:
        held = first.sets[name]
        assert (held.spec, held.parts) == (second.sets[name].spec, second.sets[name].parts)
        for pair in zip(first.parts(name), second.parts(name), strict=True) if held.parts else ():
            np.testing.assert_equal(*map(vars, pair))
        np.testing.assert_array_equal(first.features(name), second.features(name))
        if held.augmentations:
            rows = [bank.features(name, augmented=True) for bank in (first, second)]
            np.testing.assert_array_equal(*rows)
        for fact in ("signature", "pixel_hash", "shape"):
            np.testing.assert_array_equal(first.facts(name, fact), second.facts(name, fact))


def partition(groups):
    """The sets of ids that share a group. An empty one is shared with nobody."""
    members = {}
    for id, group in groups.items():
        members.setdefault(id if group == "" else (group,), set()).add(id)
    return sorted(map(sorted, members.values()))


def rows_held(arrays, rows):
    """How many of the rows lie in one of the arrays, along either axis."""
    tables = [table for array in arrays if np.ndim(array) == 2 for table in (array, array.T)]
    fitting = [table for table in tables if table.shape[1] == rows.shape[1] and len(table)]
    return int((cdist(rows, np.vstack(fitting)).min(axis=1) < 1e-4).sum()) if fitting else 0


def wait_for_worker(parent):
    while parent.poll() is None:
        with suppress(psutil.Error):  # libraries start brief processes of their own
            if any("popen_loky" in " ".join(child.cmdline()) for child in parent.children()):
                return
        time.sleep(0.005)
    raise AssertionError("It ended before it started a worker.")
