import numpy as np
import pytest
import tifffile

from featurebank.data.pixels.formats import open_volumes
from featurebank.errors import Notice, UnreadableError


@pytest.fixture
def slices():
    return np.random.default_rng(0).integers(0, 4000, (5, 32, 48), np.uint16)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a.tif"


def opened(path):
    [stack] = open_volumes((path,))
    return stack


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("imagej", [False, True])
def test_a_stack_with_one_directory(read, slices, path, imagej, byteorder):
    tifffile.imwrite(
        path, slices, imagej=imagej, truncate=True, byteorder=byteorder, metadata={"axes": "ZYX"}
    )
    assert np.array_equal(opened(path).load(), slices)
    assert bool(opened(path).misread) != imagej  # ImageJ's were refused, not misread
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UnreadableError, match="cut short"):
        read(path)


@pytest.mark.parametrize("marked", [0, 1])
@pytest.mark.parametrize("options", [{"truncate": True}, {"compression": "lzw"}])
def test_a_thumbnail_first(slices, path, marked, options):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(np.zeros((8, 12, 3), np.uint8), subfiletype=marked)
        tiff.write(slices, **options)
    assert np.array_equal(opened(path).load(), slices) and opened(path).misread


def test_a_picture_under_its_thumbnail(slices, path):
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(slices[0, :8, :8], subfiletype=1, subifds=1, metadata=None)
        tiff.write(slices[0], metadata=None)
    assert np.array_equal(opened(path).load(), slices[:1])


@pytest.mark.parametrize("subifds", [None, 1])
def test_a_pyramid_gives_its_base(slices, path, subifds):
    with tifffile.TiffWriter(path, ome=bool(subifds)) as tiff:
        tiff.write(slices, subifds=subifds, tile=(16, 16), metadata={"axes": "ZYX"})
        tiff.write(slices[:, ::2, ::2], subfiletype=1, tile=(16, 16))
    assert np.array_equal(opened(path).load(), slices) and not opened(path).misread


def test_a_volume_in_tiles(slices, path):
    tifffile.imwrite(path, slices, volumetric=True, tile=(2, 16, 16), compression="zlib")
    assert np.array_equal(opened(path).load(), slices)


@pytest.mark.parametrize(("c0", "c1"), [(-32768, 1), (-1024.0, 0.5), (0, 1)])
def test_imagej_s_calibration(slices, path, c0, c1):
    tifffile.imwrite(
        path, slices, imagej=True, metadata={"cf": 0, "c0": c0, "c1": c1, "axes": "ZYX"}
    )
    assert np.array_equal(opened(path).load(), c0 + c1 * slices.astype(float))
    assert bool(opened(path).misread) == bool(c0)


def test_a_description_that_was_copied_from_a_stack(slices, path):
    tifffile.imwrite(path, slices[0], description='{"shape": [5, 32, 48]}', metadata=None)
    assert np.array_equal(opened(path).load(), slices[:1])


def test_missing_strips_are_not_filled_with_zeros(read, slices, path):
    tifffile.imwrite(path, slices[0], compression="zlib", rowsperstrip=8, metadata=None)
    with tifffile.TiffFile(path, mode="r+") as tiff:
        tiff.pages.first.tags["ImageLength"].overwrite(64)
    with pytest.raises(UnreadableError, match="cut short"):
        read(path)


def test_images_of_another_size_are_pointed_out(slices, path):
    tifffile.imwrite(path, slices)
    tifffile.imwrite(path, slices[0, :28], append=True)
    with pytest.warns(Notice, match="several sizes"):
        assert opened(path).shape == slices.shape


def test_four_slices_are_not_taken_for_colour_and_opacity(slices, path):
    tifffile.imwrite(path, slices[:4], photometric="rgb", planarconfig="separate")
    with pytest.raises(UnreadableError, match="minisblack"):
        opened(path)
