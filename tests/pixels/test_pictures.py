import numpy as np
import pytest
import tifffile
from imagecodecs import png_encode
from PIL import Image, ImageOps

from featurebank.errors import Notice, UnreadableError


@pytest.fixture
def colour(picture):
    return np.dstack([picture, picture[::-1], picture[:, ::-1]])


@pytest.mark.parametrize("name", ["a.png", "a.JPG", "a.bmp", "a.tif", "a.webp"])
@pytest.mark.parametrize("mode", ["L", "RGB", "1"])
def test_8_bit_pixels_are_unchanged(read, colour, tmp_path, name, mode):
    Image.fromarray(colour).convert(mode).save(tmp_path / name)
    with Image.open(tmp_path / name) as saved:
        expected = np.asarray(saved.convert("L") if saved.mode == "1" else saved)
    assert np.array_equal(read(tmp_path / name), [expected])


@pytest.mark.parametrize(
    ("name", "mode", "options"),
    [
        ("a.png", "P", {}),
        ("a.tif", "P", {}),
        ("a.jpg", "CMYK", {}),
        ("a.tif", "CMYK", {}),
        ("a.tif", "YCbCr", {}),
        ("a.tif", "RGB", {"compression": "jpeg"}),
        ("a.tif", "YCbCr", {"compression": "jpeg"}),
    ],
)
def test_other_colour_spaces_become_rgb(read, colour, tmp_path, name, mode, options):
    image = Image.fromarray(colour[:2, :2]).resize((32, 32)).convert(mode)
    image.save(tmp_path / name, **options)
    error = read(tmp_path / name)[0] - np.asarray(image.convert("RGB"), int)
    assert np.abs(error).mean() < 4


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_alpha_is_flattened_onto_black(read, tmp_path, name):
    rgba = np.array([[[200, 100, 50, alpha] for alpha in (255, 51, 0)]], np.uint8)
    Image.fromarray(rgba).save(tmp_path / name)
    assert read(tmp_path / name)[0].tolist() == [[[200, 100, 50], [40, 20, 10], [0, 0, 0]]]


@pytest.mark.parametrize("name", ["a.jpg", "a.png", "a.tif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(read, picture, tmp_path, name, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    Image.fromarray(picture).save(tmp_path / name, exif=exif)
    with (tmp_path / name).open("rb") as file:
        assert np.array_equal(read(tmp_path / name)[0], ImageOps.exif_transpose(Image.open(file)))


def test_16_bit_png_is_not_clipped(read, shared):
    path = shared / "formats/16bit/0_1_N_R.png"
    pixels = read(path)[0]
    assert np.corrcoef(pixels.ravel(), np.ravel(Image.open(path)))[0, 1] > 0.99
    assert (pixels.min(), pixels.max()) == (0, 255)


def test_12_bit_colour_keeps_its_low_byte(read, colour, tmp_path):
    deep = colour.astype(np.uint16) * 16
    (tmp_path / "a.png").write_bytes(png_encode(deep))
    tifffile.imwrite(tmp_path / "a.tif", deep, compression="lzw")
    planes = np.moveaxis(deep, 2, 0)
    tifffile.imwrite(tmp_path / "planar.tif", planes, photometric="rgb", planarconfig="separate")
    for path in tmp_path.iterdir():
        assert np.abs(read(path)[0] - colour.astype(int)).max() <= 1


@pytest.mark.parametrize("dtype", ["int8", "int16", ">i2", "int32", "float16", "float64"])
def test_signed_and_float_tiffs_keep_their_units(read, picture, tmp_path, dtype):
    tifffile.imwrite(tmp_path / "a.tif", (picture.astype(int) - 128).astype(dtype))
    assert np.array_equal(read(tmp_path / "a.tif", window="-0.5,255")[0], picture)


def test_white_is_zero_tiff(read, picture, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", 255 - picture, photometric="miniswhite")
    assert np.array_equal(read(tmp_path / "a.tif")[0], picture)


def test_pages_are_frames_but_thumbnails_are_not(read, picture, tmp_path):
    pages = [picture, picture // 2, picture[:8, :8], picture // 3]
    for page in pages:
        tifffile.imwrite(tmp_path / "a.tif", page, append=True)
    assert np.array_equal(read(tmp_path / "a.tif"), pages[:2] + pages[3:])


@pytest.mark.parametrize("options", [{}, {"imagej": True}])
def test_a_tiff_that_has_lost_pages_is_refused(read, volume, tmp_path, options):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, volume, **options)
    path.write_bytes(path.read_bytes()[:1200])
    with pytest.raises(UnreadableError, match="cut short"):
        read(path)


def test_a_second_stain_is_not_taken_for_alpha(read, colour, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, colour[..., :2], planarconfig="contig", extrasamples=["unspecified"])
    with pytest.raises(UnreadableError, match="2 channels"):
        read(path)


def test_premultiplied_alpha_is_not_applied_again(read, tmp_path):
    rgba = np.array([[[40, 20, 10, 51]]], np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", rgba, photometric="rgb", extrasamples=["assocalpha"])
    assert read(tmp_path / "a.tif").ravel().tolist() == [40, 20, 10]


def test_a_4_bit_tiff_reaches_white(read, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, np.array([[0x05, 0xAF]], np.uint8), metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["BitsPerSample"].overwrite(4)
        tiff.pages.first.tags["ImageWidth"].overwrite(4)
    assert read(path).ravel().tolist() == [0, 85, 170, 255]


@pytest.mark.parametrize("flavour", ["imagej", "ome"])
def test_channels_on_pages_are_announced(read, volume, tmp_path, flavour):
    path = tmp_path / "a.tif"
    tifffile.imwrite(
        path, volume.reshape(3, 2, 10, 12), metadata={"axes": "ZCYX"}, **{flavour: True}
    )
    with pytest.warns(Notice, match="channels on separate pages"):
        assert len(read(path)) == 6
