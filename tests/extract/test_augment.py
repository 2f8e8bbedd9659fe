from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from featurebank.data.sample import Frame
from featurebank.extract.augment import RANGES, Ranges, augmented

STILL = Ranges(0, 0, 0, 0, 0)
SEEDS = st.integers(0, 2**64)


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def bar():
    mask = np.zeros((200, 300), bool)
    mask[80:120, 90:210] = True
    return Frame(np.where(mask, 255, 0).astype(np.uint8), mask)


def augmentations(frame, change):
    ranges = replace(STILL, **{change: getattr(RANGES, change)})
    return [augmented(frame, seed, ranges) for seed in range(100)]


@pytest.mark.parametrize("shape", [(20, 31), (20, 31, 3)])
def test_zero_ranges_give_the_identity(shape):
    frame = Frame(noise(*shape), noise(20, 31) > 128)
    altered = augmented(frame, 3, STILL)
    assert (altered.pixels == frame.pixels).all() and (altered.mask == frame.mask).all()


@given(SEEDS)
def test_the_seed_alone_decides_the_change(seed):
    pixels = noise(24, 30)
    altered = augmented(Frame(pixels), seed)
    assert altered.pixels.shape == pixels.shape and altered.pixels.dtype == np.uint8
    assert altered.mask is None
    assert (augmented(Frame(pixels), seed + 1).pixels != altered.pixels).any()
    among_others = augmented(Frame(np.dstack([pixels // 9, pixels, pixels * 0])), seed)
    np.testing.assert_allclose(among_others.pixels[..., 1].astype(int), altered.pixels, atol=2)


@given(SEEDS)
def test_the_mask_moves_with_the_pixels(seed):
    altered = augmented(bar(), seed)
    assert altered.mask.dtype == bool
    assert (
        np.sum(altered.mask != (altered.pixels > altered.pixels.max() / 2))
        < 0.03 * altered.mask.sum()
    )


def test_rotation_reaches_fifteen_degrees():
    slopes = [
        np.polyfit(*np.nonzero(c.mask[:, 120:180].T), 1)[0]
        for c in augmentations(bar(), "rotation")
    ]
    angles = np.degrees(np.arctan(slopes))
    assert [angles.min(), angles.max()] == pytest.approx([-15, 15], abs=1)


def test_the_shift_is_horizontal_and_reaches_a_tenth():
    y, x = np.transpose([ndimage.center_of_mass(c.mask) for c in augmentations(bar(), "shift")])
    assert y == pytest.approx(99.5)
    assert [x.min(), x.max()] == pytest.approx([149.5 - 30, 149.5 + 30], abs=2)


def test_the_crop_keeps_at_least_four_fifths():
    kept = [bar().mask.sum() / c.mask.sum() for c in augmentations(bar(), "crop")]
    assert [min(kept), max(kept)] == pytest.approx([0.8, 1], abs=0.025)


@pytest.mark.parametrize("change", ["brightness", "contrast"])
def test_tones_change_by_up_to_a_fifth(change):
    frame = Frame(np.array([[80, 180]], np.uint8))
    gaps = [int(np.ptp(c.pixels)) for c in augmentations(frame, change)]
    assert [min(gaps), max(gaps)] == pytest.approx([80, 120], abs=2)
