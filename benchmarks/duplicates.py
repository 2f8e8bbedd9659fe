"""Measure the detection of copies: recall, false joins, and growth of time with rows.

OMP_NUM_THREADS=1 python benchmarks/duplicates.py ../shared/data
"""

import argparse
import csv
import io
import time
import tracemalloc
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.ndimage import gaussian_filter
from sklearn.datasets import load_digits

from featurebank.cohort.duplicates import find_duplicates
from featurebank.extract.signature import signature

Random = np.random.Generator


def resized(image: Image.Image, rng: Random) -> Image.Image:
    width, height = np.multiply(image.size, rng.uniform(0.4, 1.5)).astype(int)
    return image.resize((width, height), Image.Resampling.BILINEAR)


def reencoded(image: Image.Image, rng: Random) -> Image.Image:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=int(rng.integers(40, 90)))
    return Image.open(file)


def brightened(image: Image.Image, rng: Random) -> Image.Image:
    gamma, gain, offset = rng.uniform((0.8, 0.8, -15), (1.25, 1.2, 15))
    levels = (255 * np.linspace(0, 1, 256) ** gamma * gain + offset).clip(0, 255).round()
    return image.point(levels.tolist() * len(image.getbands()))


def cropped(image: Image.Image, rng: Random, most: float = 0.05) -> Image.Image:
    left, top, right, bottom = rng.uniform(0, most, 4) * np.tile(image.size, 2)
    return image.crop((left, top, image.width - right, image.height - bottom))


def degraded(image: Image.Image, rng: Random) -> Image.Image:
    return reencoded(brightened(resized(cropped(image, rng), rng), rng), rng)


def turned(image: Image.Image, rng: Random) -> Image.Image:
    return image.transpose(Image.Transpose(rng.integers(len(Image.Transpose))))


def variants(image: Image.Image) -> list[Image.Image]:
    """The seven mirrored and turned copies."""
    return [image.transpose(turn) for turn in Image.Transpose]


ALTERATIONS: dict[str, Callable[[Image.Image, Random], Image.Image]] = {
    "resized": resized,
    "re-encoded": reencoded,
    "brightened": brightened,
    "cropped 5%": cropped,
    "cropped 10%": lambda image, rng: cropped(image, rng, 0.1),
    "all four": degraded,
    "turned": turned,
    "turned and all four": lambda image, rng: degraded(turned(image, rng), rng),
}


def phantom(rng: Random, noise: float) -> Image.Image:
    """The same body every time, with a small lesion somewhere and noise of its own."""
    y, x = np.mgrid[-1:1:128j, -1:1:128j]
    body = 20 + 110.0 * (np.hypot(x / 0.7, y / 0.85) < 1) - 50 * (np.hypot(x, y / 2) < 0.15)
    lesion = np.hypot(x - rng.uniform(-0.4, 0.4), y - rng.uniform(-0.5, 0.5)) < 0.07
    pixels = body + 60 * lesion + rng.normal(0, noise, x.shape)
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def texture(rng: Random) -> Image.Image:
    pixels = gaussian_filter(rng.normal(size=(48, 48)), 2) * 200 + rng.normal(128, 6, (48, 48))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8))


def sign(images: Iterable[Image.Image]) -> np.ndarray:
    frames = (np.asarray(image.resize((128, 128), Image.Resampling.BOX)) for image in images)
    return np.array([signature([frame]) for frame in frames])


def cluster(signatures: np.ndarray) -> np.ndarray:
    return find_duplicates(signatures, np.full(len(signatures), ""))


def read(data: Path) -> dict[str, list[Image.Image]]:
    patterns = {
        "blood-cells": "train/*/*.jpg",
        "breast-ultrasound": "*/*.jpg",
        "chest-xray": "png/*.png",
        "osteosarcoma": "*/*.jpg",
        "knee": "train/*/*.jpg",
        "fetal-head": "images/*",
    }
    return {
        name: [Image.open(path).copy() for path in sorted((data / name).glob(pattern))]
        for name, pattern in patterns.items()
    }


def print_recall(name: str, images: list[Image.Image], signatures: np.ndarray, rng: Random) -> None:
    """Hide altered copies of 60 images in the whole set, one kind at a time."""
    recalls = []

    def measure(kind: str, sources: np.ndarray, copies: Iterable[Image.Image]) -> None:
        clusters = cluster(np.vstack([signatures, sign(copies)]))
        found = (clusters[sources] >= 0) & (clusters[sources] == clusters[len(images) :])
        recalls.append(f"{kind} {found.mean():.0%}")

    for kind, alter in ALTERATIONS.items():
        chosen = rng.choice(len(images), 60, replace=False)
        measure(kind, chosen, (alter(images[i], rng) for i in chosen))
    seven = [copy for i in chosen for copy in variants(images[i])]
    measure("seven turns", chosen.repeat(7), seven)
    measure("seven turns and all four", chosen.repeat(7), (degraded(copy, rng) for copy in seven))
    print(f"  {name}: {', '.join(recalls)}")


def print_joins(name: str, signatures: np.ndarray) -> None:
    clusters = cluster(signatures)
    sizes = np.bincount(clusters[clusters >= 0])
    print(f"  {name}: {sizes.sum()} of {len(clusters)}, largest cluster {sizes.max(initial=0)}")


def print_mixed_patients(folder: Path, signatures: np.ndarray) -> None:
    with (folder / "data.csv").open(encoding="utf-8") as file:
        patient = {row["image_id"]: row["patient_id"] for row in csv.DictReader(file)}
    patients = np.array([patient[path.stem] for path in sorted(folder.glob("png/*.png"))])
    clusters = cluster(signatures)
    mixed = sum(len(set(patients[clusters == c])) > 1 for c in range(clusters.max() + 1))
    print(f"  chest-xray clusters that mix patients: {mixed}")


def print_growth(sizes: list[int], rng: Random) -> None:
    for size in sizes:
        originals = [texture(rng) for _ in range(size - 200)]
        signatures = sign(originals + [cropped(image, rng, 0.1) for image in originals[:200]])
        tracemalloc.start()
        start = time.process_time()
        clusters = cluster(signatures)
        seconds = time.process_time() - start
        megabytes = tracemalloc.get_traced_memory()[1] / 1e6
        tracemalloc.stop()
        found = (clusters[:200] >= 0) & (clusters[:200] == clusters[-200:])
        print(f"  {size} rows: {seconds:.1f} s, {megabytes:.0f} MB, {found.mean():.0%} found")
        print(f"    falsely flagged: {(clusters[200:-200] >= 0).sum()}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of public test data")
    parser.add_argument("--rows", type=int, nargs="*", default=[1500, 15000, 150000])
    arguments = parser.parse_args()
    rng = np.random.default_rng(1)
    images = read(arguments.data)
    retinas = np.load(arguments.data / "medmnist" / "retinamnist.npz")["train_images"]
    images["retinamnist"] = [Image.fromarray(retina) for retina in retinas]
    signatures = {name: sign(pictures) for name, pictures in images.items()}

    print("Altered copies found")
    for name in images:
        print_recall(name, images[name], signatures[name], rng)

    print("Rows flagged, with no copy added")
    for name in images:
        print_joins(name, signatures[name])
        print_joins(f"{name} at 28 px", sign(image.resize((28, 28)) for image in images[name]))
    print_mixed_patients(arguments.data / "chest-xray", signatures["chest-xray"])
    digits = [Image.fromarray(digit) for digit in (load_digits().images * 15).astype(np.uint8)]
    print_joins("digits", sign(digits))
    print_joins("digits at 28 px", sign(digit.resize((28, 28)) for digit in digits))
    for noise in (0, 2, 5, 15):
        print_joins(f"phantoms, noise {noise}", sign(phantom(rng, noise) for _ in range(300)))

    print("CPU time and memory on generated textures, 200 of them copied with a 10% crop")
    print_growth(arguments.rows, rng)


if __name__ == "__main__":
    main()
