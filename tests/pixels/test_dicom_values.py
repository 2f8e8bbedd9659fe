"""Padding, presentation and lookup tables."""

import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid

from featurebank.data.pixels.dicom.opening import open_dicom
from featurebank.errors import UnreadableError

SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.ExplicitVRBigEndian]


def add(path, *elements, syntax=uid.ExplicitVRLittleEndian):
    dataset = pydicom.dcmread(path)
    for element in elements:
        dataset.add_new(*element)
    if not syntax.is_little_endian:
        dataset.PixelData = dataset.pixel_array.byteswap().tobytes()
    dataset.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, dataset)
    return path


def table(keyword, descriptor, vr, data):
    item = Dataset()
    item.add_new("LUTDescriptor", "US", descriptor)
    item.add_new("LUTData", vr, data)
    return keyword, "SQ", [item]


@pytest.mark.parametrize(
    ("stored", "dtype", "vr", "ends", "values"),
    [
        ([-32768], "i2", "SS", [-32768], {}),
        ([-2000], "i2", "US", [63536], {"RescaleSlope": 1, "RescaleIntercept": -1024}),
        ([65535], "u2", "SS", [-1], {}),
        ([65535], "u2", "US", [65535], {"bits": 12}),
        ([255], "u1", "US", [255], {}),
        ([4000, 4095], "u2", "US", [4095, 4000], {"RescaleSlope": 0.7, "RescaleIntercept": 0.1}),
        ([-9, 2], "i2", "US", [65527, 2], {"RescaleSlope": -3.3, "RescaleIntercept": 0}),
    ],
)
@pytest.mark.parametrize("syntax", SYNTAXES[:2])
def test_padding_is_in_the_units_that_are_read(dicom, stored, dtype, vr, ends, values, syntax):
    pixels = np.array([[*stored, 3, 200]], dtype)
    path = dicom("a", pixels % 128, **values)
    names = zip(("PixelPaddingValue", "PixelPaddingRangeLimit"), ends, strict=False)
    elements = [(name, vr, end) for name, end in names]
    add(path, *elements, ("PixelData", "OW", pixels.tobytes()), syntax=syntax)
    stack = open_dicom([path])
    padded = stack.load().ravel()[:-2]
    assert stack.padding == (padded.min(), padded.max()) and not stack.misread


def test_padding_covers_every_slices_rescale(series, volume):
    files = series(volume)
    assert open_dicom(files).padding is None
    for slope, path in enumerate(files, 1):
        add(path, ("PixelPaddingValue", "SS", -100), ("RescaleSlope", "DS", slope))
    assert open_dicom(files).padding == (-600, -100)


def test_padding_goes_through_the_modality_table(dicom):
    path = dicom("a", np.array([[0, 1, 2]], np.uint16))
    add(path, table("ModalityLUTSequence", [3, 0, 16], "US", [900, 20, 30]))
    assert open_dicom([add(path, ("PixelPaddingValue", "US", 0))]).padding == (900, 900)


@pytest.mark.parametrize(
    ("space", "shape", "inverted", "misread"),
    [
        ("MONOCHROME2", "IDENTITY", False, False),
        ("MONOCHROME2", "INVERSE", True, True),
        ("MONOCHROME1", "INVERSE", True, False),
        ("MONOCHROME1", "IDENTITY", True, False),
    ],
)
def test_presentation_inverts_once(read, dicom, picture, space, shape, inverted, misread):
    path = dicom("a", picture, space, PresentationLUTShape=shape)
    assert np.array_equal(read(path)[0], 255 - picture if inverted else picture)
    assert bool(open_dicom([path]).misread) == misread


@pytest.mark.parametrize("keyword", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("vr", ["US", "OW"])
@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("first", [10, -2])
def test_every_encoding_of_a_table(dicom, keyword, syntax, vr, packed, first):
    entries = [5, 90, 17, 200, 250]
    words = np.array([*entries, 0], "u1").view("<u2") if packed else np.array(entries)
    order = "<" if syntax.is_little_endian else ">"
    data = words.tolist() if vr == "US" else words.astype(f"{order}u2").tobytes()
    path = dicom("a", np.arange(first - 1, first + 6, dtype=np.int16)[None])
    stack = open_dicom([add(path, table(keyword, [5, first % 2**16, 8], vr, data), syntax=syntax)])
    values = 255 * stack.lookup(stack.load()) if stack.lookup else stack.load()
    assert np.rint(values).ravel().tolist() == [5, *entries, 250]
    assert bool(stack.misread) == (first < 0 and not syntax.is_implicit_VR)


def test_a_display_table_may_start_below_zero_after_rescaling(dicom):
    path = dicom("a", np.array([[0, 1, 2]], np.uint16), RescaleSlope=1, RescaleIntercept=-1024)
    add(path, table("VOILUTSequence", [3, 2**16 - 1024, 12], "US", [0, 819, 4095]))
    stack = open_dicom([path])
    assert stack.lookup(stack.load()).ravel().tolist() == [0, 0.2, 1]


def test_a_table_that_is_too_short_is_refused(read, dicom, picture):
    path = add(dicom("a", picture), table("VOILUTSequence", [256, 0, 16], "US", [1, 2, 3]))
    with pytest.raises(UnreadableError, match="lookup table is damaged"):
        read(path)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_a_presentation_table_follows_the_window(read, dicom, picture, photometric):
    falling = np.rint(4095 * (1 - np.linspace(0, 1, 1024) ** 2)).astype(int).tolist()
    curve = table("PresentationLUTSequence", [1024, 0, 12], "US", falling)
    path = add(dicom("a.dcm", picture, photometric, Modality="DX"), curve)
    assert np.abs(read(path)[0] - 255 * (1 - (picture / 255) ** 2)).max() <= 1
    assert open_dicom([path]).misread
