import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st
from PIL import Image

from featurebank.extract.resize import bicubic


@given(st.integers(1, 90), st.integers(1, 90), st.integers(1, 70), st.booleans())
@example(363, 360, 256, False)
@example(224, 224, 224, True)
@example(1, 1, 256, False)
def test_grey_images_resize_exactly_as_in_pillow(height, width, size, mirrored):
    grey = np.random.default_rng(height * width).integers(0, 256, (height, width), np.uint8)
    grey = grey[:, ::-1] if mirrored else grey
    plain = Image.fromarray(grey).resize((size, size), Image.Resampling.BICUBIC)
    np.testing.assert_array_equal(bicubic(grey, size), np.asarray(plain))
