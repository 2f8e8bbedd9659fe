"""PNG, JPEG and the other everyday formats, through Pillow."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from PIL.ImageFile import ImageFile

from featurebank.data.pixels import stack
from featurebank.errors import UnreadableError

# Named, so that a mislabelled file cannot reach a plugin that starts another program, as EPS does.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "WEBP", "JPEG2000", "AVIF")
_NATIVE_MODES = ("L", "RGB", "I", "F", "I;16", "I;16B", "I;16L")


def open_picture(path: Path) -> stack.Stack:
    with _open_image(path) as image:
        # A camera's JPEG may carry a preview as a second frame.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        stack.check_size(count, image.height, image.width)
        pixels = _deep_colour_pixels(path) if _is_deep_colour_png(image) else pixels_of(image)
        orientation = image.getexif().get(ExifTags.Base.Orientation, 1)
    first = stack.upright(pixels, orientation)

    def read_animation(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        with _open_image(path) as image:
            for number in numbers:
                image.seek(number)
                yield stack.upright(pixels_of(image), orientation)

    shape = count, first.shape[0], first.shape[1]
    return stack.Stack(shape, read_animation if count > 1 else lambda _: iter([first]))


def is_deep_picture(path: Path) -> bool:
    with _open_image(path) as image:
        return image.mode.startswith(("I", "F")) or _is_deep_colour_png(image)


def _open_image(path: Path) -> ImageFile:
    try:
        return Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError as error:
        raise UnreadableError("it is damaged, or not the picture that its name suggests") from error
    except Image.DecompressionBombError as error:
        limit = f"{stack.MAX_PIXELS:,} pixels per frame"
        raise UnreadableError(f"it is over the limit of {limit}; {stack.TILE_FIRST}") from error


def pixels_of(image: Image.Image) -> np.ndarray:
    """Grey or RGB at the file's own depth."""
    if image.mode in _NATIVE_MODES:
        return np.asarray(image)
    mode = "L" if image.mode in ("1", "LA") else "RGB"
    if image.has_transparency_data:
        return stack.without_alpha(np.asarray(image.convert(mode + "A")))
    return np.asarray(image.convert(mode))


def _deep_colour_pixels(path: Path) -> np.ndarray:
    """Pillow keeps only the high byte, which leaves 12-bit data nearly black."""
    import imagecodecs

    return stack.without_alpha(imagecodecs.png_decode(path.read_bytes()))


def _is_deep_colour_png(image: ImageFile) -> bool:
    return image.format == "PNG" and image.tile[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")
