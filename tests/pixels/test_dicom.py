import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate, generate_frames
from pydicom.pixels import pixel_array

from featurebank.errors import UnreadableError


@pytest.fixture
def samples(shared):
    return shared / "formats/dicom"


def item(**values):
    dataset = Dataset()
    dataset.update(values)
    return [dataset]


def test_every_public_sample_with_pixels_is_read(read, shared):
    for path in (shared / "formats/dicom").iterdir():
        if path.name != "rtplan.dcm":
            header = pydicom.dcmread(path)
            pixels = read(path)
            count = header.get("NumberOfFrames", 1)
            assert pixels.shape[:3] == (count, header.Rows, header.Columns), path.name
            assert pixels.dtype == np.uint8 and np.ptp(pixels) > 40, path.name


def test_a_plan_has_no_pixels(read, samples):
    with pytest.raises(UnreadableError, match=r"no pixel data \(RT Plan"):
        read(samples / "rtplan.dcm")


def test_six_encodings_give_identical_pixels(read, samples):
    stored = pixel_array(samples / "MR_small.dcm")
    black, white = np.percentile(stored, (0.1, 99.9))
    expected = np.rint(np.clip((stored - black) / (white - black), 0, 1) * 255)
    by_header = np.rint(np.clip((stored - 599.5) / 1599 + 0.5, 0, 1) * 255)
    paths = list(samples.glob("MR_small*"))
    assert len(paths) == 6
    for path in paths:
        assert np.array_equal(read(path)[0], expected), path.name
        assert np.array_equal(read(path, window="version-1")[0], by_header), path.name


def test_lossless_and_12_bit_jpeg_show_the_same_scan(read, samples):
    lossless, lossy = (read(samples / name).ravel() for name in ("JPEG-LL.dcm", "JPGExtended.dcm"))
    assert np.corrcoef(lossless, lossy)[0, 1] > 0.98


def test_ybr_is_converted_once(read, samples):
    rgb = read(samples / "SC_rgb.dcm").astype(int)
    assert rgb[0, 0, 0].tolist() == [255, 0, 0]
    for path in samples.glob("SC_*"):
        assert np.abs(read(path) - rgb).max() <= 8, path.name


@pytest.mark.parametrize("name", ["US1_J2KI.dcm", "examples_ybr_color.dcm"])
def test_compressed_colour_agrees_with_pillow(read, samples, name):
    expected = pixel_array(samples / name, index=0, decoding_plugin="pillow")
    assert np.abs(read(samples / name, only=[0])[0] - expected.astype(int)).max() <= 2


def test_a_palette_becomes_rgb(read, samples):
    dataset = pydicom.dcmread(samples / "OBXXXX1A_rle.dcm")
    blue = np.frombuffer(dataset.BluePaletteColorLookupTableData, "<u2") >> 8
    assert np.array_equal(read(samples / "OBXXXX1A_rle.dcm")[0, ..., 2], blue[dataset.pixel_array])


def test_monochrome1_is_inverted_once_after_the_window(read, dicom):
    stored = np.array([[0, 100, 120, 200, 4000]], np.uint16)
    path = dicom("a", stored, "MONOCHROME1", 12, PresentationLUTShape="INVERSE")
    assert read(path, window="150,100").ravel().tolist() == [255, 255, 204, 0, 0]


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=12),
        ),
        (
            uid.JPEG2000Lossless,
            lambda a: imagecodecs.jpeg2k_encode(a, 0, codecformat="j2k", bitspersample=12),
        ),
    ],
)
def test_compressed_negative_values_keep_their_sign(read, dicom, picture, syntax, encode):
    values = picture.astype(np.int16) - 128
    dataset = pydicom.dcmread(path := dicom("a", values, bits=12))
    dataset.PixelData = encapsulate([encode(values.view(np.uint16) & 0xFFF)])
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(path)
    assert np.array_equal(read(path, window="-0.5,255")[0], picture)


def test_a_syntax_without_a_decoder_is_named(read, samples, tmp_path):
    dataset = pydicom.dcmread(samples / "examples_ybr_color.dcm")
    dataset.file_meta.TransferSyntaxUID = uid.MPEG2MPML
    dataset.save_as(tmp_path / "a.dcm")
    with pytest.raises(UnreadableError, match=r"transfer syntax, MPEG2.*export it"):
        read(tmp_path / "a.dcm")


def test_half_a_jpeg_frame_is_not_padded_out(read, samples, tmp_path):
    dataset = pydicom.dcmread(samples / "JPEG-LL.dcm")
    frame = next(generate_frames(dataset.PixelData, number_of_frames=1))
    dataset.PixelData = encapsulate([frame[: len(frame) // 2]])
    dataset.save_as(tmp_path / "a.dcm")
    with pytest.raises(UnreadableError, match=r"cut short \(JPEG Lossless"):
        read(tmp_path / "a.dcm")


def test_deflated_and_headerless_files(read, dicom, picture, tmp_path):
    deflated = dicom("a", picture, syntax=uid.DeflatedExplicitVRLittleEndian)
    Dataset(dict(pydicom.dcmread(deflated).items())).save_as(tmp_path / "b", implicit_vr=False)
    assert b"DICM" not in (tmp_path / "b").read_bytes()
    assert np.array_equal(read(deflated)[0], picture)
    assert np.array_equal(read(tmp_path / "b")[0], picture)


def test_a_lookup_table_or_sigmoid_replaces_the_ramp(read, dicom):
    stored = np.array([[0, 10, 11, 12, 20]], np.uint16)
    table = item(LUTDescriptor=[3, 10, 8])
    table[0].add_new("LUTData", "US", [5, 200, 250])
    assert read(dicom("a", stored, VOILUTSequence=table)).ravel().tolist() == [5, 5, 200, 250, 250]
    path = dicom("b", stored, VOILUTFunction="SIGMOID", WindowCenter=[9, 1], WindowWidth=[20, 1])
    assert np.array_equal(read(path)[0], np.rint(255 / (1 + np.exp(-4 * (stored - 9.0) / 20))))


def test_enhanced_frames_have_their_own_position_and_rescale(read, dicom, series, volume):
    order = [3, 0, 5, 1, 4, 2]
    groups = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[0, 0, 3 * z]),
            PixelValueTransformationSequence=item(RescaleSlope=1, RescaleIntercept=-z),
        )[0]
        for z in order
    ]
    axial = item(PlaneOrientationSequence=item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0]))
    stored = np.stack([volume[z] + z for z in order])
    path = dicom(
        "a",
        stored,
        Modality="MR",
        PerFrameFunctionalGroupsSequence=groups,
        SharedFunctionalGroupsSequence=axial,
    )
    assert np.array_equal(read(path, plane="coronal"), read(series(volume), plane="coronal"))


def test_a_long_table_of_8_bit_levels_does_not_wrap(read, dicom):
    table = item(LUTDescriptor=[4096, 0, 8])
    table[0].add_new("LUTData", "US", [n // 16 for n in range(4096)])
    path = dicom("a", np.array([[0, 256, 2048, 4095, 5000]], np.uint16), VOILUTSequence=table)
    assert read(path).ravel().tolist() == [0, 16, 128, 255, 255]


def test_a_modality_table_does_not_overflow(read, dicom):
    table = item()
    table[0].add_new("LUTDescriptor", "SS", [3, -2000, 16])
    table[0].add_new("LUTData", "US", [10, 20, 30])
    path = dicom("a", np.array([[-3000, -1999, 32000]], np.int16), ModalityLUTSequence=table)
    assert read(path, window="127.5,255").ravel().tolist() == [10, 20, 30]


@pytest.mark.parametrize(
    ("table", "stored", "expected"),
    [
        ((np.arange(1024) // 4).astype("u1"), [0, 300, 1023, 2000], [0, 75, 255, 255]),
        (np.array([0, 255, 65535], "<u2"), [0, 1], [0, 0]),  # a dark frame stays dark
        (np.array([0, 0x1234, 0xFF00], ">u2"), [0, 1, 2], [0, 0x12, 0xFF]),
    ],
)
def test_awkward_palettes(read, dicom, table, stored, expected):
    path = dicom("a.dcm", np.array([stored], np.uint16), "PALETTE COLOR")
    dataset = pydicom.dcmread(path)
    for colour in "Red", "Green", "Blue":
        name = f"{colour}PaletteColorLookupTable"
        dataset.add_new(f"{name}Descriptor", "US", [len(table), 0, 8 * table.itemsize])
        dataset.add_new(f"{name}Data", "OW", table.tobytes())
    order = ">" if table.dtype.byteorder == ">" else "<"
    dataset.PixelData = np.array(stored, f"{order}u2").tobytes()
    if order == ">":
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRBigEndian
    pydicom.dcmwrite(path, dataset)
    assert read(path)[0, 0, :, 1].tolist() == expected


def test_a_colour_space_that_pydicom_leaves_alone_is_refused(read, dicom):
    path = dicom("a", np.ones((4, 4, 3), np.uint8), "RGB", PhotometricInterpretation="HSV")
    with pytest.raises(UnreadableError, match="colour space, HSV"):
        read(path)


def test_a_frame_deeper_than_its_header_is_refused(read, dicom, picture):
    dataset = pydicom.dcmread(path := dicom("a", picture))
    dataset.PixelData = encapsulate([imagecodecs.jpegls_encode(picture.astype(np.uint16) * 16)])
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    dataset.save_as(path)
    with pytest.raises(UnreadableError, match="damaged"):
        read(path)


def test_jpeg_ls_with_a_scan_for_each_colour(read, dicom, picture):
    rgb = np.dstack([picture, picture[::-1], picture // 2])
    size = np.array(picture.shape, ">u2").tobytes()
    stream = b"\xff\xd8\xff\xf7\0\x11\x08" + size + b"\3\1\x11\0\2\x11\0\3\x11\0"
    for number in range(3):
        grey = imagecodecs.jpegls_encode(rgb[..., number].copy())
        scan = bytearray(grey[grey.index(b"\xff\xda") : grey.rindex(b"\xff\xd9")])
        scan[5] = number + 1  # the component that it holds
        stream += scan
    dataset = pydicom.dcmread(path := dicom("a", rgb, "RGB"))
    dataset.PixelData = encapsulate([stream + b"\xff\xd9"])
    dataset.file_meta.TransferSyntaxUID = uid.JPEGLSLossless
    dataset.save_as(path)
    assert np.array_equal(read(path)[0], rgb)
