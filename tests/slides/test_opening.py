import shutil
import subprocess
import sys
import tracemalloc

import numpy as np
import openslide
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from featurebank.data.pixels import stack
from featurebank.data.slides import (
    companions,
    dicom_slides,
    find_tiles,
    is_slide,
    is_slide_header,
    open_slide,
)
from featurebank.errors import FeaturebankError, UnreadableError
from tests.slides.making import KINDS, LABEL, MRXS_MARGIN, compose, write_huge, write_slide

LOSSY = ("svs", "ndpi", "dicom")


@pytest.fixture(scope="module")
def sources(shared):
    return sorted((shared / "osteosarcoma").glob("*/*.jpg"))


@pytest.fixture(scope="module")
def pixels(sources):
    return compose(sources, [], 0.5, seed=1, tiles_across=5)[0][:768, :1024].copy()


@pytest.fixture(scope="module")
def slides(pixels, tmp_path_factory):
    return {
        kind: write_slide(tmp_path_factory.mktemp(kind) / name, pixels, 0.5, kind)
        for kind, name in KINDS.items()
    }


def difference(a, b):
    return np.abs(np.asarray(a, int) - np.asarray(b)).mean()


def test_the_real_slides_tiles_equal_openslides(shared):
    path = shared / "slides" / "cmu-1-small-region.svs"
    with open_slide((path,), 2.0) as slide, openslide.OpenSlide(path) as reference:
        assert (slide.size, slide.microns) == ((2220, 2967), 0.499)
        for left, top in find_tiles(slide, 112).corners.tolist():
            expected = np.array(reference.read_region((left, top), 0, (224, 224)))
            expected[expected[..., 3] == 0] = 255
            assert np.array_equal(slide.read(left, top, 224, 224), expected[..., :3])


@pytest.mark.parametrize("kind", KINDS)
def test_every_format_gives_its_pixels_and_never_its_label(slides, pixels, kind):
    allowed = 6 if kind in LOSSY else 0
    with open_slide(slides[kind], None) as slide:
        assert slide.size == (1024, 768)
        assert slide.microns == pytest.approx(0.5)
        assert slide.origin == ((MRXS_MARGIN,) * 2 if kind == "mrxs" else (0, 0))
        assert difference(slide.read(301, 203, 224, 224), pixels[203:427, 301:525]) <= allowed
        halved = Image.fromarray(pixels[200:648, 300:748]).reduce(2)
        assert difference(slide.read(300, 200, 448, 224), halved) <= allowed + 1
        assert (slide.read(1000, 700, 224, 224)[70:, 30:] == 255).all()
        for factor in (1, 4, 8):
            overview = slide.overview(1024 // factor)
            assert difference(overview, Image.fromarray(pixels).reduce(factor)) <= allowed + 1
            assert np.abs(overview - np.array(LABEL)).max(axis=2).min() > 30


@pytest.mark.parametrize(
    "options",
    [
        {"tile": (64, 128), "compression": "zlib", "predictor": True},
        {"tile": (128, 128), "compression": "jpeg"},
        {"tile": (128, 64), "planarconfig": "separate"},
        {"rowsperstrip": 48, "compression": "lzw"},
        {"rowsperstrip": 48, "compression": "jpeg"},
        {"planarconfig": "separate"},
        {},
    ],
    ids=str,
)
def test_any_square_of_a_tiff_equals_tifffiles_read(pixels, tmp_path, options):
    part, is_planar = pixels[200:531, 300:717], "planarconfig" in options
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, part.transpose(2, 0, 1) if is_planar else part, photometric=2, **options)
    whole = tifffile.imread(path).transpose((1, 2, 0) if is_planar else (0, 1, 2))
    padded = np.pad(whole, ((400, 600), (400, 600), (0, 0)), constant_values=255)
    with open_slide((path,), 0.5) as slide:

        @given(st.integers(-300, 500), st.integers(-300, 400), st.integers(1, 400))
        def check(left, top, side):
            expected = padded[top + 400 :, left + 400 :][:side, :side]
            assert np.array_equal(slide.read(left, top, side, side), expected)

        check()


def test_the_coarsest_level_that_is_fine_enough_is_read(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.svs") as tiff:
        for shade, side in enumerate((2001, 1000, 250)):
            level = np.full((side, side, 3), shade, np.uint8)
            tiff.write(level, tile=(256, 256), description="Aperio |MPP = 0.25", metadata=None)
    with open_slide((path,), None) as slide:
        shades = [slide.read(0, 0, side, 224)[9, 9, 0] for side in (100, 400, 443, 448, 1500, 1792)]
    assert shades == [0, 0, 1, 1, 1, 2]


@pytest.mark.parametrize("name", ["a.png", "a.tif"])
def test_a_picture_opens_with_its_transparent_parts_as_glass(pixels, tmp_path, name):
    image = Image.fromarray(pixels[300:500, 300:500]).convert("RGBA")
    image.paste((0, 0, 0, 0), (0, 0, 50, 200))
    image.save(tmp_path / name)
    with open_slide((tmp_path / name,), 1.0) as slide:
        tile = slide.read(0, 0, 200, 200)
    assert (tile[:, :50] == 255).all()
    assert np.array_equal(tile[:, 50:], pixels[300:500, 350:500])


@pytest.mark.parametrize("kind", ["pyramid", "svs", "ome", "dicom", "mrxs"])
def test_a_missing_pixel_size_is_asked_for(pixels, tmp_path, kind):
    files = write_slide(tmp_path / KINDS[kind], pixels[:300, :300], None, kind)
    with pytest.raises(UnreadableError, match="--pixel-microns"):
        open_slide(files, None)
    with open_slide(files, 0.3) as slide:
        assert slide.microns == 0.3


@pytest.mark.parametrize("name", ["a.tif", "a.jpg"])
@pytest.mark.parametrize("dpi", [1, 72, 96, 300])
def test_a_screens_dpi_is_no_pixel_size(pixels, tmp_path, name, dpi):
    Image.fromarray(pixels[:64, :64]).save(tmp_path / name, dpi=(dpi, dpi))
    with pytest.raises(UnreadableError, match="--pixel-microns"):
        open_slide((tmp_path / name,), None)


def test_units_are_converted_and_oblong_pixels_refused(pixels, tmp_path):
    path = tmp_path / "a.tif"
    for options in (
        {"ome": True, "metadata": {"PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}},
        {"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}},
        {"resolution": (101_600, 101_600), "resolutionunit": "INCH"},
    ):
        tifffile.imwrite(path, pixels[:64, :64], **options)
        with open_slide((path,), None) as slide:
            assert slide.microns == pytest.approx(0.25)
    tifffile.imwrite(path, pixels[:64, :64], resolution=(4e4, 2e4), resolutionunit="CENTIMETER")
    with pytest.raises(UnreadableError, match="not square"):
        open_slide((path,), None)


def test_a_label_shaped_like_a_level_is_not_one(pixels, tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        options = {"tile": (128, 128), "metadata": None}
        tiff.write(np.full((900, 1100, 3), LABEL, np.uint8), description="Macro", **options)
        tiff.write(pixels, **options)
        tiff.write(np.full((384, 512, 3), LABEL, np.uint8), description="label", **options)
    with open_slide((path,), 0.5) as slide:
        assert difference(slide.overview(256), Image.fromarray(pixels).reduce(4)) < 1


def test_slides_are_told_from_other_tiffs(slides, pixels, tmp_path, monkeypatch):
    assert {kind for kind in KINDS if not is_slide(slides[kind][0])} == {
        "single",
        "stripped",
        "dicom",
    }
    assert is_slide(shutil.copy(slides["svs"][0], tmp_path / "vendor.tif"))
    tifffile.imwrite(tmp_path / "stack.tif", np.stack([pixels[:64, :64]] * 20), tile=(32, 32))
    write_slide(tmp_path / "grey.tif", pixels[..., 0], 0.5, photometric="minisblack")
    write_slide(tmp_path / "thumbnails.tif", pixels, 0.5, tile=None)
    (tmp_path / "cut.tif").write_bytes(slides["pyramid"][0].read_bytes()[:100])
    (tmp_path / "empty.tif").touch()
    for name in ("stack", "grey", "thumbnails", "cut", "empty", "absent"):
        assert not is_slide(tmp_path / f"{name}.tif")
    monkeypatch.setattr(stack, "MAX_PIXELS", 500_000)
    assert is_slide(slides["single"][0]) and is_slide(slides["stripped"][0])


def test_companions(slides, tmp_path):
    main, *data = slides["mrxs"]
    assert companions(main) == tuple(data) and len(data) == 3
    (tmp_path / "a.vms").write_text("[Virtual Microscope Specimen]\nImageFile=a.jpg\nMapFile=m.jpg")
    for name in ("a.jpg", "m.jpg", "other.jpg"):
        (tmp_path / name).touch()
    assert companions(tmp_path / "a.vms") == (tmp_path / "a.jpg", tmp_path / "m.jpg")
    assert companions(slides["svs"][0]) == companions(tmp_path / "alone.mrxs") == ()


def test_dicom_files_are_grouped_by_series(pixels, shared, tmp_path):
    a = write_slide(tmp_path, pixels, 0.5, "dicom", patient="A", prefix="a")
    b = write_slide(tmp_path, pixels[:300, :400], 0.25, "dicom", patient="B", prefix="b")
    scan = shutil.copy(shared / "formats" / "dicom" / "CT_small.dcm", tmp_path)
    (tmp_path / "cut.dcm").write_bytes(a[0].read_bytes()[:200])
    found = dicom_slides(list(tmp_path.iterdir()))
    assert [(slide.files, slide.patient) for slide in found] == [(a, "A"), (b, "B")]
    assert [file.name for file in found[1].others] == ["b0.dcm", "b1.dcm"]
    assert is_slide_header(pydicom.dcmread(a[0])) and not is_slide_header(pydicom.dcmread(scan))
    assert dicom_slides(found[0].others)[0].files == ()
    with open_slide(b, None) as slide:
        assert (slide.size, slide.microns) == ((400, 300), 0.25)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("kept", [0, 0.001, 0.3])
def test_a_slide_that_is_cut_short_is_refused(slides, tmp_path, kind, kept):
    folder = shutil.copytree(slides[kind][0].parent, tmp_path / "copy")
    largest = max(filter(lambda f: f.is_file(), folder.rglob("*")), key=lambda f: f.stat().st_size)
    if kind == "dicom":  # with its header gone too, the next level would stand in for it
        kept = max(kept, 0.1)
    largest.write_bytes(largest.read_bytes()[: int(kept * largest.stat().st_size)])
    with (
        pytest.raises(UnreadableError) as caught,
        open_slide((folder / slides[kind][0].name,), 0.5) as slide,
    ):
        slide.overview(1024)
    assert str(tmp_path) not in str(caught.value)


def test_an_mrxs_without_its_data_is_not_read_as_a_picture(slides, tmp_path):
    with pytest.raises(UnreadableError, match="folder of data files"):
        open_slide((shutil.copy(slides["mrxs"][0], tmp_path / "a.mrxs"),), 0.5)


def test_a_grey_image_is_refused(pixels, tmp_path):
    for name in ("a.png", "a.tif"):
        Image.fromarray(pixels[..., 0]).save(tmp_path / name)
        with pytest.raises(UnreadableError, match="8-bit RGB"):
            open_slide((tmp_path / name,), 0.5)


def test_openslide_is_needed_only_for_a_scanners_file(slides, monkeypatch):
    code = "import sys, featurebank.data.slides; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"openslide", "cv2", "pydicom", "tifffile"} & set(loaded)
    monkeypatch.setitem(sys.modules, "openslide", None)
    open_slide(slides["ome"], None).close()
    with pytest.raises(FeaturebankError, match=r"featurebank\[slides\]"):
        open_slide(slides["svs"], None)


@pytest.mark.parametrize(
    ("size", "downsamples"), [((100_000, 80_000), (1, 4, 16, 64)), ((14_000, 10_000), (1,))]
)
def test_a_huge_slide_is_tiled_in_little_memory(sources, tmp_path, size, downsamples):
    path = tmp_path / "a.tif"
    left, top, right, bottom = write_huge(path, *size, 0.25, sources[20:40], 0.5, downsamples)
    tracemalloc.start()
    with open_slide((path,), None) as slide, openslide.OpenSlide(path) as reference:
        tiling = find_tiles(slide, 112)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        place = tiling.corners[len(tiling.corners) // 2].tolist()
        expected = reference.read_region(place, 0, (448, 448)).convert("RGB")
        assert difference(slide.read(*place, 448, 448), expected) < 1
    assert peak < 200e6
    assert len(tiling.corners) == pytest.approx((right - left) * (bottom - top) / 448**2, rel=0.1)
