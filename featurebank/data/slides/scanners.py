"""The scanners' own formats and DICOM, through OpenSlide, which keeps labels out of the levels."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np

from featurebank.data.slides.slide import Level, Pyramid, on_glass
from featurebank.errors import UnreadableError, optional_module
from featurebank.support.extensions import extension_of

_ADVICE = {
    "mrxs": "it is damaged, or its folder of data files is not beside it under the same name",
    "isyntax": "it is in Philips' iSyntax format, which is not supported; export it as TIFF",
}


def open_scanned(path: Path, opened: ExitStack) -> Pyramid:
    openslide = optional_module("openslide", "slides")
    try:
        slide = opened.enter_context(openslide.OpenSlide(path))
    except openslide.OpenSlideUnsupportedFormatError as error:
        usual = "it is damaged, or not the slide that its name suggests"
        raise UnreadableError(_ADVICE.get(extension_of(path.name), usual)) from error
    properties = dict(slide.properties)

    def stated(name: str, otherwise: float = 0) -> float:
        return float(properties.get(f"openslide.{name}", otherwise))

    # Some formats place a small scan on a canvas as large as the glass.
    x, y = int(stated("bounds-x")), int(stated("bounds-y"))
    whole = slide.dimensions
    size = int(stated("bounds-width", whole[0])), int(stated("bounds-height", whole[1]))

    def read(level: int, left: int, top: int, width: int, height: int) -> np.ndarray:
        return on_glass(slide.read_region((x + left, y + top), level, (width, height)))

    levels = [Level(scale, partial(read, n)) for n, scale in enumerate(slide.level_downsamples)]
    return Pyramid(size, levels, (stated("mpp-x"), stated("mpp-y")), (x, y))
