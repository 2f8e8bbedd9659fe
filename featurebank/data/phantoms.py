"""Generated images that resemble ultrasound, for the demo. No patient is behind them."""

from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter

CLASSES = ("cyst", "mass", "normal")
SIDE = 160


def write_phantoms(folder: Path, patients: int = 20, views: int = 2) -> None:
    """`class/patient/view.png`. A patient's views share a lesion and a gain, as real ones do."""
    rng = np.random.default_rng(0)
    for code, name in enumerate(CLASSES):
        for patient in range(code * patients, (code + 1) * patients):
            tissue = _tissue(name, rng)
            for view in range(views):
                path = folder / name / f"patient-{patient + 1:02}" / f"view-{view + 1}.png"
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(_scanned(tissue, rng)).save(path)


def _tissue(name: str, rng: np.random.Generator) -> np.ndarray:
    y, x = np.mgrid[-1 : 1 : SIDE * 1j, -1 : 1 : SIDE * 1j]
    layers = gaussian_filter(rng.normal(size=y.shape), (3, 14))
    tissue = rng.uniform(0.35, 0.55) * (1 + 0.18 * layers / layers.std()) * (1 - 0.2 * y)
    if name == "normal":
        return tissue
    offset = (x - rng.uniform(-0.3, 0.3)) / rng.uniform(1, 1.3) + 1j * (y - rng.uniform(-0.3, 0.2))
    # The classes overlap, as real ones do.
    roughness = rng.uniform(0.02, 0.15) if name == "mass" else rng.uniform(0, 0.04)
    lobes = sum(np.sin(n * np.angle(offset) + rng.uniform(0, 7)) for n in (3, 5, 8))
    inside = np.abs(offset) < rng.uniform(0.2, 0.36) * (1 + roughness * lobes)
    darkness = rng.uniform(0.2, 0.65) if name == "mass" else rng.uniform(0.4, 0.85)
    return tissue * (1 - darkness * gaussian_filter(inside.astype(float), 1.5))


def _scanned(tissue: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    moved = np.roll(tissue, rng.integers(-25, 26), axis=1)
    speckle = np.hypot(*gaussian_filter(rng.normal(size=(2, SIDE, SIDE)), (0, 0.6, 1.4)))
    return (255 * moved * (speckle / speckle.mean()) ** 0.5).clip(0, 255).astype(np.uint8)
