"""Tissue, told from glass and ink on a small picture. Import this late: OpenCV is slow to load.

The thresholds of colour are fixed, since fitted ones would split tissue that fills the picture.
Where ink and stain cannot be told apart, the place is kept.
"""

import cv2
import numpy as np

_STROKE = 100  # µm; a marker draws wider than this, a nucleus or a capillary is narrower
_GAP = 60  # µm; narrower gaps are part of the tissue
_HOLE = 250  # µm; so are holes with less area than such a square, as fat cells are
_FRINGE = 40  # µm; the width of a brush that takes in a stroke's faint edge
_BLANK, _SMOOTH = 1.0, 2.5  # spreads of grey levels: on glass, and in ink on glass


def find_tissue(pixels: np.ndarray, microns: float) -> np.ndarray:
    """A mask for RGB `pixels`, which are each `microns` wide."""
    spread = _spread(pixels)
    darkest, lightest = _range(pixels)
    is_scanned = darkest < 253
    is_light = (darkest > 120) & ((lightest - darkest < 40) | _like_rim(pixels, spread, is_scanned))
    calm = spread[is_light & is_scanned]
    blank = np.clip(2 * np.quantile(calm, 0.1) if calm.size else 0, _BLANK, _SMOOTH)  # if noisy
    is_glass = is_light & (spread < blank)
    pixels = _balanced(pixels, is_glass, is_scanned)
    darkest, lightest = _range(pixels)

    is_stained = (darkest < 247) & (lightest - darkest > 5)
    is_bare = _grown(_wide(is_glass, microns), _FRINGE, microns) & (spread < _SMOOTH)
    is_ink = _grown(_ink(pixels, spread, microns), _FRINGE, microns)
    # Faint stains and the walls of fat cells look grey. So do dust and a coverslip's edge, but
    # those cover and enclose nothing wide.
    is_faint = (darkest < 252) & (spread > blank) & (is_stained | (darkest > 140))
    is_faint = _morphed(is_faint & ~is_bare & ~is_ink, cv2.MORPH_CLOSE, _FRINGE, microns)
    tissue = (is_stained & ~is_bare & ~is_ink) | _wide(_filled(is_faint, microns), microns)
    tissue = _morphed(tissue, cv2.MORPH_CLOSE, _GAP, microns) & ~is_ink
    tissue &= _wide(tissue, microns) | ~_grown(is_ink, 2 * _STROKE, microns)  # a stroke's rim
    return _filled(tissue, microns) & ~is_ink


def _like_rim(pixels: np.ndarray, spread: np.ndarray, is_scanned: np.ndarray) -> np.ndarray:
    """A lamp or a mountant can tint the glass. What is smooth along much of the rim is glass."""
    inner = cv2.erode(is_scanned.view(np.uint8), np.ones((9, 9), np.uint8), borderValue=0)
    is_rim = is_scanned & (inner == 0)
    smooth = pixels[is_rim & (spread < _SMOOTH)]
    if len(smooth) <= 0.4 * is_rim.sum():
        return np.zeros_like(is_rim)
    return _range(np.abs(pixels - np.median(smooth, axis=0).astype(np.int16)))[1] < 12


def _filled(mask: np.ndarray, microns: float) -> np.ndarray:
    _, gaps, stats, _ = cv2.connectedComponentsWithStats((~mask).view(np.uint8), connectivity=4)
    is_hole = stats[:, cv2.CC_STAT_AREA] < (_HOLE / microns) ** 2
    is_hole[np.r_[gaps[0], gaps[-1], gaps[:, 0], gaps[:, -1]]] = False
    return mask | is_hole[np.asarray(gaps, np.int32)]


def _balanced(pixels: np.ndarray, is_glass: np.ndarray, is_scanned: np.ndarray) -> np.ndarray:
    """With the glass white. Pure white may be filling for what the scanner passed over."""
    glass = pixels[is_glass & is_scanned]
    if len(glass) <= 0.05 * is_scanned.sum():
        return pixels
    table = np.arange(256)[:, None] * 255 / np.median(glass[:: 1 + len(glass) // 100_000], axis=0)
    return cv2.LUT(pixels, table.round().clip(0, 255).astype(np.uint8)[None])


def _ink(pixels: np.ndarray, spread: np.ndarray, microns: float) -> np.ndarray:
    red, green, blue = (channel.astype(np.int16) for channel in cv2.split(pixels))
    darkest, lightest = _range(pixels)
    # Haematoxylin, eosin and DAB give no green, no cyan blue and no black without brown in it.
    is_green = (10 * green > 13 * red + 80) | (green > np.maximum(red, blue) + 10)
    is_black = (lightest < 80) & (lightest - darkest < 25) & (red < blue + 10)
    is_wash = (spread < _BLANK) & (green >= red) & (darkest < 200)
    ink = _wide(is_green | is_black | is_wash, microns)
    # Blood, nuclei and pigment come near these colours, so such a stroke has to be smooth and pure
    # somewhere, as it is on glass.
    is_red = (3 * green < red) & (2 * blue < red)
    is_navy = (2 * red < blue) & (red < green + 25)
    for is_alike, is_pure in (
        (is_red, (red > 190) & (4 * green < red)),
        (is_navy, (3 * red < blue) & (red < green + 10)),
        (lightest < 100, (lightest - darkest < 15) & (lightest > 15)),  # not a black margin
    ):
        on_bare_glass = _wide(is_alike & is_pure & (spread < _SMOOTH), microns)
        if on_bare_glass.any():
            ink |= _followed(pixels, is_alike, on_bare_glass, microns)
    return ink


def _followed(
    pixels: np.ndarray, is_alike: np.ndarray, on_bare_glass: np.ndarray, microns: float
) -> np.ndarray:
    """Strokes, from where they lie on glass on over tissue, which can only darken them."""
    count, strokes = cv2.connectedComponents(is_alike.view(np.uint8))
    seeds, members = strokes[on_bare_glass], strokes[is_alike]
    smooth = np.bincount(seeds, minlength=count)
    is_under = (smooth > 0.05 * np.bincount(members, minlength=count))[members]
    for channel in cv2.split(pixels):
        usual = np.bincount(seeds, channel[on_bare_glass], count) / smooth.clip(1)
        is_under &= channel[is_alike] < usual[members] + 25
    found = np.zeros_like(is_alike)
    found[is_alike] = is_under
    return _wide(found, microns)


def _spread(pixels: np.ndarray) -> np.ndarray:
    """The standard deviation of the grey levels around each pixel."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    variance = cv2.blur(grey**2, (3, 3)) - cv2.blur(grey, (3, 3)) ** 2
    return np.sqrt(variance.clip(0))


def _range(pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    red, green, blue = cv2.split(pixels)
    return np.minimum(np.minimum(red, green), blue), np.maximum(np.maximum(red, green), blue)


def _wide(mask: np.ndarray, microns: float) -> np.ndarray:
    return _morphed(mask, cv2.MORPH_OPEN, _STROKE, microns)


def _grown(mask: np.ndarray, width: float, microns: float) -> np.ndarray:
    return _morphed(mask, cv2.MORPH_DILATE, width, microns)


def _morphed(mask: np.ndarray, operation: int, width: float, microns: float) -> np.ndarray:
    side = 2 * max(1, int(width / microns / 2)) + 1
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (side, side))
    return cv2.morphologyEx(mask.view(np.uint8), operation, disc).view(np.bool_)
