"""PNG, JPEG and the other everyday formats, through Pillow."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from featurebank.data.pixels.stack import MAX_PIXELS, TILE_FIRST, Stack, without_alpha
from featurebank.errors import UnreadableError

# Named, so that a mislabelled file cannot reach a plugin that starts another program, as EPS does.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "PPM", "TIFF", "WEBP", "JPEG2000", "AVIF")
_NATIVE_MODES = ("L", "RGB", "I", "F", "I;16", "I;16B", "I;16L")


def open_picture(path: Path) -> Stack:
    with open_image(path) as image:
        # A camera's JPEG may carry a preview as a second frame.
        count = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        height, width = upright_size(image.height, image.width, _orientation(image))

    def read(numbers: Sequence[int]) -> Iterator[np.ndarray]:
        with open_image(path) as image:
            orientation = _orientation(image)
            for number in numbers:
                image.seek(number)
                deep = count == 1 and _is_deep_colour_png(image)
                pixels = decode_with_opencv(path) if deep else pixels_of(image)
                yield upright(pixels, orientation)

    return Stack((count, height, width), read)


def open_image(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=_FORMATS)
    except UnidentifiedImageError as error:
        raise UnreadableError("it is damaged, or not the picture that its name suggests") from error
    except Image.DecompressionBombError as error:
        reason = f"it is over the limit of {MAX_PIXELS:,} pixels per frame; {TILE_FIRST}"
        raise UnreadableError(reason) from error


def pixels_of(image: Image.Image) -> np.ndarray:
    """Grey or RGB at the file's own depth."""
    if image.mode in _NATIVE_MODES:
        return np.asarray(image)
    mode = "L" if image.mode in ("1", "LA") else "RGB"
    if image.has_transparency_data:
        return without_alpha(np.asarray(image.convert(mode + "A")))
    return np.asarray(image.convert(mode))


def decode_with_opencv(path: Path, page: int = 0) -> np.ndarray:
    """For colour deeper than 8 bits, of which Pillow keeps only the high byte."""
    import cv2

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    encoded = np.memmap(path, mode="r")
    decoded, pages = cv2.imdecodemulti(encoded, cv2.IMREAD_UNCHANGED, range=(page, page + 1))
    if not decoded:
        raise UnreadableError("it is damaged, or compressed in a way that cannot be decoded")
    pixels = without_alpha(pages[0])
    return pixels[..., ::-1] if pixels.ndim == 3 else pixels


def upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF orientation."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def upright_size(height: int, width: int, orientation: int) -> tuple[int, int]:
    return (width, height) if orientation in (5, 6, 7, 8) else (height, width)


def _orientation(image: Image.Image) -> int:
    # The PNG plugin's own getexif decodes the whole image, in case a tag follows the pixels.
    return Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)


def _is_deep_colour_png(image: Image.Image) -> bool:
    tiles = getattr(image, "tile", ())
    return image.format == "PNG" and tiles[0].args in ("RGB;16B", "RGBA;16B", "LA;16B")
