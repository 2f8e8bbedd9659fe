"""From a decoded frame to what a network, or the texture analysis, is given."""

from dataclasses import replace

import numpy as np
from PIL import Image

from featurebank.data.pixels import crop_to_mask
from featurebank.data.sample import Frame
from featurebank.extract.augment import augmented
from featurebank.extract.encoders import texture
from featurebank.extract.filters import apply_filters
from featurebank.extract.resize import bicubic
from featurebank.spec import FeatureSpec, Texture


def resized(frame: Frame, size: int, crop: bool) -> Frame:
    """The whole frame, or the part around its mask: a centre crop would cut off lesions."""
    if crop and frame.mask is not None:
        frame = replace(crop_to_mask(frame), mask=None)
    pixels = bicubic(frame.pixels, size)
    if frame.mask is None:
        return Frame(pixels)
    outline = Image.fromarray(frame.mask.astype(np.float32))
    cover = np.asarray(outline.resize((size, size), Image.Resampling.BOX))
    # A region smaller than a new pixel must not vanish.
    return Frame(pixels, cover >= cover.max() / 2)


def network_image(frame: Frame) -> np.ndarray:
    pixels = frame.pixels if frame.pixels.ndim == 3 else np.dstack([frame.pixels] * 3)
    return pixels if frame.mask is None else pixels * frame.mask[..., None]


def texture_names(settings: Texture) -> tuple[str, ...]:
    return settings.features or texture.NAMES


def prepare(frame: Frame, spec: FeatureSpec, seed: int) -> np.ndarray:
    """Images for a network, or finished texture features: the frame's, then each copy's."""
    if spec.texture and not spec.filters:  # nothing needs colour, and one channel resizes sooner
        frame = Frame(frame.grey, frame.mask)
    # Filters come first: augmentation would move the labels that one of them removes.
    plain = apply_filters(resized(frame, spec.size, crop=spec.network is not None), spec.filters)
    versions = [plain, *(augmented(plain, seed + copy) for copy in range(spec.augment))]
    if spec.texture is None:
        return np.stack([network_image(version) for version in versions])
    columns = [texture.NAMES.index(name) for name in texture_names(spec.texture)]
    return np.stack([texture.texture_features(f, spec.texture)[columns] for f in versions])


def probe_input(spec: FeatureSpec) -> np.ndarray:
    """A generated picture, prepared like any other. Stored probes depend on it: never change it."""
    y, x = np.mgrid[:300, :340]
    rings = np.sin(np.hypot(x - 140, y - 170) / 9)
    grain = (x * x * 31 + y * y * 17 + x * y * 7) % 61 - 30
    channels = [110 + 60 * rings, 40 + x / 2, 70 + 110 * ((x // 40 + y // 55) % 2)]
    pixels = (np.dstack(channels) + grain[..., None]).clip(0, 255).round().astype(np.uint8)
    return prepare(Frame(pixels), replace(spec, augment=0), seed=0)
