import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from featurebank.extract.resizing import square

LENGTHS = st.integers(100, 700)
KINDS = st.sampled_from([Image.Resampling.BICUBIC, Image.Resampling.BOX])


@settings(max_examples=150)
@given(LENGTHS, LENGTHS, st.sampled_from([(), (3,)]), st.integers(120, 520), KINDS)
@example(128, 2048, (), 128, Image.Resampling.BICUBIC)
@example(224, 224, (3,), 224, Image.Resampling.BICUBIC)
@example(512, 256, (), 128, Image.Resampling.BOX)
def test_every_pixel_is_pillows(height, width, channels, side, kind):
    """Stored rows were made with Pillow. Black beside white makes the filter overshoot."""
    noise = np.random.default_rng(height).integers(-200, 456, (height, width, *channels))
    pixels = noise.clip(0, 255).astype(np.uint8)[:, ::-1]
    expected = Image.fromarray(np.ascontiguousarray(pixels)).resize((side, side), kind)
    np.testing.assert_array_equal(square(pixels, side, kind), expected)
