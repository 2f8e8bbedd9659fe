"""From a decoded frame to what an encoder is given."""

import numpy as np
from PIL import Image

from featurebank.data.pixels import crop_to_mask
from featurebank.data.sample import Frame
from featurebank.extract.augment import augmented
from featurebank.extract.filters import apply_filters
from featurebank.extract.resizing import square
from featurebank.spec import FeatureSpec


def resized(frame: Frame, size: int, crop: bool) -> Frame:
    """The whole frame, or the part around its mask: a centre crop would cut off lesions."""
    if crop:
        frame = Frame(crop_to_mask(frame).pixels)
    pixels = square(frame.pixels, size)
    if frame.mask is None:
        return Frame(pixels)
    outline = Image.fromarray(frame.mask.astype(np.float32))
    cover = np.asarray(outline.resize((size, size), Image.Resampling.BOX))
    # A region smaller than a new pixel must not vanish.
    return Frame(pixels, cover >= cover.max() / 2)


def masked(frame: Frame) -> np.ndarray:
    """Grey stays one channel until it reaches the network."""
    return frame.pixels if frame.mask is None else (frame.pixels.T * frame.mask.T).T


def network_image(frame: Frame) -> np.ndarray:
    return masked(frame) if frame.pixels.ndim == 3 else np.dstack([masked(frame)] * 3)


def variants(frame: Frame, spec: FeatureSpec, seed: int) -> list[Frame]:
    """The filtered frame, and then each of its augmentations."""
    # Filters come first: augmentation would move the labels that one of them removes.
    plain = apply_filters(frame, spec.filters)
    return [plain, *(augmented(plain, seed + number) for number in range(spec.augment))]


def probe_frame() -> Frame:
    """A generated picture. Stored probes depend on it: never change it."""
    y, x = np.mgrid[:300, :340]
    rings = np.sin(np.hypot(x - 140, y - 170) / 9)
    grain = (x * x * 31 + y * y * 17 + x * y * 7) % 61 - 30
    channels = [110 + 60 * rings, 40 + x / 2, 70 + 110 * ((x // 40 + y // 55) % 2)]
    return Frame((np.dstack(channels) + grain[..., None]).clip(0, 255).round().astype(np.uint8))
