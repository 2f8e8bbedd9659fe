import itertools
import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from scipy import ndimage

from featurebank.data.sample import Frame
from featurebank.errors import UsageError
from featurebank.extract.filters import FILTERS, apply_filters, parse_filters, short_name

pytestmark = pytest.mark.filterwarnings("error")

EIGHT = np.array([[10, 20, 30, 40, 100, 120, 180, 220]], np.uint8)


def on_floats(name, image, **changes):
    definition = FILTERS[name]
    settings = {key: kind.default for key, kind in definition.parameters.items()} | changes
    return definition.operation(np.asarray(image, np.float32), **settings)


def filtered(text, pixels, mask=None):
    return apply_filters(Frame(pixels, mask), parse_filters([text]))


def impulse(height=1.0):
    image = np.zeros((33, 33))
    image[16, 16] = height
    return image


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def psnr(image, clean):
    return -10 * np.log10(np.mean((image - clean) ** 2))


def test_wang_mendel_removes_both_kinds_of_noise():
    rng = np.random.default_rng(0)
    clean = np.tile(np.linspace(0.2, 0.8, 128), (128, 1))
    clean[32:96, 32:96] = 0.9
    grainy = np.clip(clean + rng.normal(0, 0.05, clean.shape), 0, 1)
    specked = np.where(rng.random(clean.shape) < 0.05, rng.integers(0, 2, clean.shape), clean)
    for noisy, before, after in [(grainy, 26, 33), (specked, 18, 32)]:
        assert psnr(noisy, clean) == pytest.approx(before, abs=1)
        assert psnr(on_floats("wang-mendel", noisy), clean) > after - 0.5


def test_wang_mendel_follows_its_rules():
    image = (noise(14, 14) / 255) ** 2
    centres = np.linspace(image.min(), image.max(), 16)
    median, mean, own = (
        np.maximum(0, 1 - np.abs(values.reshape(-1, 1) - centres) / (centres[1] - centres[0]))
        for values in (ndimage.median_filter(image, 3), ndimage.uniform_filter(image, 3), image)
    )
    votes = defaultdict(Counter)
    for a, b, c in zip(median, mean, own, strict=True):
        votes[a.argmax(), b.argmax()][c.argmax()] += a.max() * b.max() * c.max()
    outputs = [centres[counter.most_common(1)[0][0]] for counter in votes.values()]
    expected = [
        np.average(outputs, weights=[a[i] * b[j] for i, j in votes])
        for a, b in zip(median, mean, strict=True)
    ]
    np.testing.assert_allclose(on_floats("wang-mendel", image).ravel(), expected, atol=1e-5)


def test_bbhe_and_rmshe_by_hand():
    assert filtered("bbhe", EIGHT).pixels.tolist() == [[23, 45, 68, 90, 132, 173, 214, 255]]
    assert filtered("rmshe", EIGHT).pixels.tolist() == [[13, 25, 58, 90, 123, 155, 206, 255]]


@given(arrays(np.uint8, 40), st.integers(1, 7))
def test_equalisation_keeps_the_order_of_levels(values, depth):
    result = filtered(f"rmshe:depth={depth}", np.sort(values)[None]).pixels
    assert (np.diff(result.astype(int)) >= 0).all()


def test_gaussian():
    assert on_floats("gaussian", impulse())[16, 16] == pytest.approx(0.15916, abs=1e-5)
    image = noise(20, 24) / 255
    np.testing.assert_allclose(
        on_floats("gaussian", image, sigma=1.7), ndimage.gaussian_filter(image, 1.7), atol=1e-6
    )


def test_bilateral_keeps_a_step():
    step = np.repeat([[0.0] * 8 + [1.0] * 8], 16, axis=0)
    np.testing.assert_allclose(on_floats("bilateral", step), step, atol=1e-6)


def test_bilateral_follows_its_formula():
    image = noise(12, 12) / 255
    padded, total, weights = np.pad(image, 4, "symmetric"), 0, 0
    for y, x in itertools.product(range(-4, 5), repeat=2):
        if y * y + x * x <= 16:
            other = padded[4 + y : 16 + y, 4 + x : 16 + x]
            weight = np.exp(-(y * y + x * x) / (2 * 2**2) - (other - image) ** 2 / (2 * 0.1**2))
            total, weights = total + weight * other, weights + weight
    np.testing.assert_allclose(on_floats("bilateral", image), total / weights, atol=1e-4)


def test_stretch_maps_percentiles_alike_in_all_channels():
    ramp = np.linspace(0, 1, 101)[None]
    assert on_floats("stretch", ramp)[0, [0, 25, 100]] == pytest.approx([0, 0.24 / 0.98, 1])
    tinted = np.dstack([ramp / 2, ramp / 4, ramp / 4])
    assert on_floats("stretch", tinted, percent=0)[0, -1] == pytest.approx([1, 0.5, 0.5])


@pytest.mark.parametrize("size", [3, 5, 7])
def test_median(size):
    assert not on_floats("median", impulse(), size=size).any()
    pixels = noise(15, 12)
    windows = np.lib.stride_tricks.sliding_window_view(
        np.pad(pixels, size // 2, "symmetric"), (size, size)
    )
    assert (filtered(f"median:size={size}", pixels).pixels == np.median(windows, (2, 3))).all()


@pytest.mark.parametrize("channels", [(), (3,)])
def test_label_removal_keeps_the_sector_and_its_dark_chambers(channels):
    sector = np.zeros((40, 50, *channels), np.uint8)
    sector[10:35, 10:40] = np.maximum(noise(25, 30, *channels), 40)
    sector[20:25, 20:25] = 5
    labelled = sector.copy()
    labelled[2:5, 2:9] = 255
    assert (filtered("remove-labels", labelled).pixels == sector).all()

    labelled[4:10, 30:45] = labelled[35:38, 5:15] = 255  # text that touches the sector
    assert (filtered("remove-labels", labelled).pixels != sector).any()
    blanked = filtered("remove-labels:blank=0.6-1x0-0.25/0-0.3x0.875-1", labelled)
    assert (blanked.pixels == sector).all()


def test_perona_malik():
    result = on_floats("perona-malik", impulse(0.1), iterations=1)
    near = 0.007358
    np.testing.assert_allclose(
        result[15:18, 15:18], [[0, near, 0], [near, 0.070570, near], [0, near, 0]], atol=1e-6
    )
    image = noise(20, 20) / 255
    assert on_floats("perona-malik", image).mean() == pytest.approx(image.mean(), abs=1e-6)


def test_laplacian_of_gaussian():
    image = 0.5 + impulse(0.25)
    sharpened, background = on_floats("log", image)[[16, 0], [16, 0]]
    raw_centre = -(sharpened - background - 0.25) / (0.25 * 2**2)
    assert raw_centre == pytest.approx(-0.01989, abs=1e-5)
    response = on_floats("log", impulse(), output="response")
    assert response[[16, 0], [16, 0]] == pytest.approx([0, 0.5])


def test_otsu_masks_and_keeps_grey_values():
    result = filtered("otsu", EIGHT)
    assert (result.mask == (EIGHT > 40)).all() and (result.pixels == EIGHT).all()
    assert filtered("otsu", np.zeros((4, 4), np.uint8)).mask.all()


def test_otsu_divides_a_region_that_is_darker_than_the_rest():
    assert EIGHT[filtered("otsu", EIGHT, mask=EIGHT <= 40).mask].tolist() == [30, 40]
    assert not filtered("otsu", EIGHT, mask=EIGHT < 0).mask.any()


def test_grey_is_luminance():
    pixels = noise(16, 16, 3)
    expected = np.asarray(Image.fromarray(pixels).convert("L"))
    np.testing.assert_allclose(filtered("grey", pixels).pixels.astype(int), expected, atol=1)


def test_nothing_is_rounded_between_filters():
    faint = 100 + noise(32, 32) % 2
    assert len(np.unique(filtered("gaussian,stretch", faint).pixels)) > 100


@pytest.mark.parametrize("name", FILTERS)
class TestEveryFilter:
    @given(pixels=arrays(np.uint8, st.sampled_from([(9, 12), (9, 12, 3), (1, 1)])))
    def test_keeps_type_and_size_and_leaves_its_input_alone(self, name, pixels):
        before, mask = pixels.copy(), np.ones(pixels.shape[:2], bool)
        result = filtered(name, pixels, mask)
        assert result.pixels.dtype == np.uint8
        assert result.pixels.shape == (pixels.shape[:2] if name == "grey" else pixels.shape)
        assert result.mask.shape == mask.shape
        assert (pixels == before).all() and mask.all()

    @pytest.mark.parametrize("value", [0, 77, 255])
    def test_leaves_a_flat_image_flat(self, name, value):
        flat = np.full((16, 16), value, np.uint8)
        assert (filtered(f"gaussian,{name},median", flat).pixels == value).all()

    def test_treats_grey_stored_as_colour_like_grey(self, name):
        grey = noise(24, 20)
        colour = filtered(name, np.dstack([grey] * 3)).pixels.astype(int)
        assert np.abs(np.atleast_3d(colour) - filtered(name, grey).pixels[..., None]).max() <= 1

    def test_can_follow_any_other(self, name):
        for first in FILTERS:
            assert filtered(f"{first},{name}", noise(16, 16, 3)).pixels.std() > 0

    def test_is_spelled_out_in_a_form_that_reads_back(self, name):
        canonical = parse_filters([name])
        assert canonical[0].count("=") == len(FILTERS[name].defaults)
        assert parse_filters(canonical) == canonical
        assert short_name(canonical) == name


def test_commas_repeats_and_spellings_agree():
    expected = ("median:size=5", "bbhe", "bilateral:sigma=3:contrast=0.1:size=11")
    assert parse_filters(["median:size=5,bbhe", "bilateral:size=11:sigma=3"]) == expected
    assert parse_filters(["median:size=5.0, bbhe,bilateral:sigma=3.00:size=11,"]) == expected


def test_short_names_tell_settings_apart_without_reserved_signs():
    assert short_name(parse_filters(["median:size=3,bbhe"])) == "median-bbhe"
    assert short_name(parse_filters(["median:size=5,bbhe"])) == "median_size=5-bbhe"
    name = short_name(parse_filters(["remove-labels:threshold=1e-7:blank=0-1x0-.1/0-1x.9-1"]))
    assert name == "remove-labels_threshold=0.0000001_blank=0-1x0-0.1_0-1x0.9-1"


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("meidan", "Did you mean 'median'?"),
        ("gray", "Did you mean 'grey'?"),
        ("median:sise=5", "Did you mean 'size'?"),
        ("median:5", "median:size=3"),
        ("median:size=4", "an odd number from 3 to 31, not '4'"),
        ("median:size=3:size=5", "twice"),
        ("rmshe:depth=1.5", "a whole number"),
        ("gaussian:sigma=nan", "a number from 0.1 to 50"),
        ("gaussian:sigma=", "a number from 0.1 to 50"),
        ("perona-malik:step=0.3", "to 0.25"),
        ("log:output=raw", "sharpened or response"),
        ("bbhe:median", "takes no parameters"),
        ("bilateral:sigma=3,size=11", "with colons"),
        ("remove-labels:blank=0-100x0-20", "shares of the width and height"),
        ("remove-labels:blank=0.5-0.2x0-1", "LEFT-RIGHTxTOP-BOTTOM"),
        ("remove-labels:blank=0-0.2", "LEFT-RIGHTxTOP-BOTTOM"),
    ],
)
def test_mistakes_come_with_advice(text, advice):
    with pytest.raises(UsageError, match=re.escape(advice)):
        parse_filters([text])
