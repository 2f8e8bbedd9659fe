import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from mahotas.features.texture import cooccurence
from PIL import Image

from featurebank.data.sample import Frame
from featurebank.errors import Notice
from featurebank.extract.encoders.texture import (
    FETAL_HEART_NAMES,
    NAMES,
    _matrices,
    _statistics,
    texture_features,
)
from featurebank.spec import Texture

# The digital phantom of the Image Biomarker Standardisation Initiative (A. Zwanenburg,
# CC BY 4.0): a slice per line, 0 outside the mask.
PHANTOM = [
    "14411 14611 41641 44641",
    "14411 11611 01311 44611",
    "14400 11111 11011 11611",
    "14400 11111 11111 11611",
]


def digits(rows):
    return np.array([list(row) for row in rows.split()], np.uint8)


def frame_of(rows):
    """A frame whose pixels fall into the given bins of the default 32."""
    levels = digits(rows)
    return Frame(np.where(levels, levels * 8 - 4, 200).astype(np.uint8), levels > 0)


def features(frame, **settings):
    return dict(zip(NAMES, texture_features(frame, Texture(**settings)), strict=True))


def noise(shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def test_tiny_image_in_the_horizontal_direction():
    counts = _matrices(digits("112 123 333"), Texture(levels=3))[0]
    assert counts[1:, 1:].tolist() == [[2, 2, 0], [2, 0, 1], [0, 1, 4]]
    found = dict(zip(NAMES, _statistics([counts])[0], strict=True))
    assert [found[name] for name in FETAL_HEART_NAMES] == pytest.approx(
        [0.5, 0.663551, 2.418296, 0.75, 4.166667, 1.918296, 4.833333, -0.074074, 8.136574], abs=1e-6
    )


@given(arrays(np.uint8, (7, 9), elements=st.integers(1, 32)), st.integers(1, 3))
def test_pairs_are_counted_as_mahotas_counts_them(levels, distance):
    for direction, counts in enumerate(_matrices(levels, Texture(distance=distance))):
        expected = cooccurence(levels, direction, np.zeros((33, 33), np.int32), distance=distance)
        np.testing.assert_array_equal(counts, expected)


def test_ibsi_phantom_to_the_published_three_figures():
    slices = [features(frame_of(rows)) for rows in PHANTOM]
    found = [
        float(f"{np.mean([row[name] for row in slices]):.3g}")
        for name in (*FETAL_HEART_NAMES, "difference_variance")
    ]
    assert found == [5.28, -0.0121, 2.05, 0.619, 4.28, 1.60, 5.09, 7.00, 79.1, 2.90]


@pytest.mark.parametrize("distance", [1, 3])
def test_contrast_is_the_mean_squared_step_between_neighbours(distance):
    pixels = noise((20, 30))
    bins, near, far = pixels.astype(int) // 16, slice(None, -distance), slice(distance, None)
    steps = [
        bins[:, near] - bins[:, far],
        bins[near] - bins[far],
        bins[near, near] - bins[far, far],
        bins[near, far] - bins[far, near],
    ]
    assert features(Frame(pixels), levels=16, distance=distance)["contrast"] == pytest.approx(
        np.mean([np.mean(step**2) for step in steps])
    )


@pytest.mark.parametrize(("value", "level"), [(0, 1), (100, 13), (255, 32)])
def test_a_flat_image_has_the_documented_values_and_a_warning(value, level):
    with pytest.warns(Notice, match="single grey level"):
        found = features(Frame(np.full((8, 8), value, np.uint8)))
    ones = {"angular_second_moment": 1, "correlation": 1, "homogeneity": 1}
    assert found == dict.fromkeys(NAMES, 0) | ones | {
        "sum_average": 2 * level,
        "autocorrelation": level**2,
    }


def test_a_narrow_range_that_falls_into_one_bin_warns():
    with pytest.warns(Notice, match="single grey level"):
        features(Frame(96 + noise((8, 8)) % 8))


@pytest.mark.filterwarnings("error")
def test_a_mask_is_like_a_crop():
    pixels, mask = noise((20, 20)), np.zeros((20, 20), bool)
    mask[3:12, 5:17] = True
    assert features(Frame(pixels, mask)) == features(Frame(pixels[3:12, 5:17]))


def test_directions_without_pairs_are_skipped():
    assert features(frame_of("000 135 000"))["contrast"] == 4


def test_a_mask_without_pairs_gives_way_to_the_whole_image():
    frame = frame_of("101 000 303")
    with pytest.warns(Notice, match="whole image"):
        assert features(frame) == features(Frame(frame.pixels))


def test_colour_is_measured_as_luminance():
    pixels = noise((64, 64, 3))
    grey = np.asarray(Image.fromarray(pixels).convert("L"))
    assert features(Frame(pixels)) == pytest.approx(features(Frame(grey)), rel=1e-2, abs=1e-3)


@pytest.mark.filterwarnings("ignore::featurebank.errors.Notice")
@given(arrays(np.uint8, (6, 7)), arrays(bool, (6, 7)), st.sampled_from([2, 32, 256]))
def test_features_are_finite_and_ignore_quarter_turns(pixels, mask, levels):
    found = texture_features(Frame(pixels, mask), Texture(levels))
    turned = texture_features(Frame(np.rot90(pixels), np.rot90(mask)), Texture(levels))
    assert found.dtype == np.float32 and np.isfinite(found).all()
    np.testing.assert_allclose(turned, found, rtol=1e-5, atol=1e-5)
