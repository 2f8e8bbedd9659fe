import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from featurebank.data.slides import MOST_TILES, find_tiles, is_sharp, open_slide
from featurebank.errors import UnreadableError
from tests.slides.making import GLASS, compose, write_huge, write_slide

PENS = {
    "blue": (30, 80, 180),
    "navy": (40, 45, 150),
    "green": (30, 140, 80),
    "black": (45, 45, 50),
    "red": (220, 35, 50),
}


@pytest.fixture(scope="module")
def sources(shared):
    return sorted((shared / "osteosarcoma").glob("*/*.jpg"))


@pytest.fixture(scope="module")
def real(shared):
    with open_slide((shared / "slides" / "cmu-1-small-region.svs",), None) as slide:
        yield slide


@pytest.fixture(scope="module")
def solid(sources):
    """Tissue from edge to edge, 8 x 8 tiles at 4 µm a pixel, as grey levels from 0 to 1."""
    grey = np.asarray(Image.open(sources[43]).convert("L"))[:224, :224]
    return (grey - grey.min()) / np.ptp(grey)


@pytest.fixture(scope="module")
def tiled(tmp_path_factory):
    path = tmp_path_factory.mktemp("tissue") / "a.tif"

    def tile(pixels, microns, tile_microns=112):
        with open_slide(write_slide(path, pixels, microns, "single"), None) as slide:
            return find_tiles(slide, tile_microns)

    return tile


def cells(tiling):
    return set(map(tuple, (tiling.corners // tiling.side).tolist()))


def block(left, top, right, bottom):
    return {(x, y) for x in range(left, right) for y in range(top, bottom)}


def stained(texture, dark, light):
    return (np.array(dark) + texture[..., None] * np.subtract(light, dark)).astype(np.uint8)


def test_the_real_slides_tissue_is_found(real):
    tiling, whole = find_tiles(real, 112), real.overview(3000)
    assert tiling.side == 224 and tiling.tissue.shape == tiling.overview.shape[:2] == (1024, 766)
    assert tiling.corners.tolist() == sorted(tiling.corners.tolist(), key=lambda c: c[::-1])
    for x, y in block(0, 0, 9, 13):
        share = (whole[y * 224 :, x * 224 :][:224, :224].min(axis=2) < 200).mean()
        assert share > 0.05 if (x, y) in cells(tiling) else share < 0.25
    assert tiling.tissue[tiling.overview.min(axis=2) < 180].mean() > 0.99


@settings(max_examples=15)
@given(*[st.integers(0, 300)] * 2, *[st.integers(60, 224)] * 2, st.sampled_from([80, 112, 200]))
def test_tiles_follow_a_rectangle_of_tissue(tiled, solid, left, top, wide, tall, tile_microns):
    pixels, inside = np.full((530, 600, 3), GLASS, np.uint8), np.zeros((700, 700))
    part = stained(solid[:tall, :wide], (110, 50, 130), (235, 190, 215))
    pixels[top : top + tall, left : left + wide] = part
    inside[top : top + tall, left : left + wide] = 1
    tiling = tiled(pixels, 4, tile_microns)
    found, side = cells(tiling), tiling.side
    for x, y in block(0, 0, 600 // side, 600 // side):
        share = inside[y * side :, x * side :][:side, :side].mean()
        assert share > 0.15 if (x, y) in found else share < 0.35


@pytest.mark.parametrize("glass", [(243, 233, 194), (200, 224, 243), (243, 200, 225)])
@pytest.mark.parametrize("margin", [0, 28])
def test_tinted_glass_is_no_tissue(tiled, solid, glass, margin):
    pixels = np.full((504, 560, 3), 255, np.uint8)
    pixels[112:336, 168:392] = stained(solid, (110, 50, 130), (235, 190, 215))
    scanned = pixels[margin:, margin:]  # the rest is the white of what a scanner passed over
    scanned[:] = scanned * (np.array(glass) / 255)
    assert cells(tiled(pixels, 4)) == block(6, 4, 14, 12)


def test_the_scanners_resolution_does_not_change_the_tiles(sources, tiled):
    (fine, box), (coarse, same) = (
        compose(sources[:40], sources[42:46], microns, 2) for microns in (0.25, 0.5)
    )
    fine, coarse = cells(tiled(fine, 0.25)), cells(tiled(coarse, 0.5))
    assert box == pytest.approx(same, abs=0.001)
    assert len(fine & coarse) >= 0.95 * len(fine | coarse) > 20
    assert (int(4 * (box[0] + box[2])), int(3.5 * (box[1] + box[3]))) in fine


@pytest.mark.parametrize(
    ("dark", "light"),
    [
        pytest.param((215, 190, 210), (243, 238, 241), id="pale"),
        pytest.param((175, 180, 215), (238, 238, 242), id="counterstain"),
        pytest.param((170, 170, 172), (240, 240, 240), id="grey"),
        pytest.param((60, 35, 20), (150, 105, 70), id="DAB"),
        pytest.param((40, 15, 80), (70, 40, 110), id="dense nuclei"),
        pytest.param((40, 50, 130), (130, 140, 200), id="haematoxylin"),
        pytest.param((150, 15, 35), (185, 40, 60), id="clot"),
        pytest.param((180, 20, 35), (245, 80, 95), id="blood"),
        pytest.param((225, 90, 140), (232, 100, 150), id="smooth eosin"),
    ],
)
def test_every_stain_is_tissue_on_glass_and_from_edge_to_edge(tiled, solid, dark, light):
    tissue = stained(solid, dark, light)
    assert cells(tiled(tissue, 4)) == block(0, 0, 8, 8)
    on_glass = np.pad(tissue, ((56, 56), (56, 56), (0, 0)), constant_values=GLASS[0])
    assert cells(tiled(on_glass, 4)) == block(2, 2, 10, 10)


def test_real_bone_cartilage_and_necrosis_are_kept(sources, tiled):
    for file in (sources[n] for n in (1, 2, 8, 13, 31, 46)):
        assert len(tiled(np.asarray(Image.open(file))[:224, :224], 4).corners) >= 58, file.name


@pytest.mark.parametrize("strength", [1, 0.5])
def test_fat_is_kept(sources, tiled, strength):
    fat = np.pad(np.asarray(Image.open(sources[14])), ((0, 304), (0, 304), (0, 0)), "symmetric")
    fat = (245 - strength * (245.0 - fat)).astype(np.uint8)
    found = cells(tiled(np.pad(fat, ((56, 56), (56, 56), (0, 0)), constant_values=245), 4))
    assert found <= block(2, 2, 22, 22) and len(found) > 0.85 * 400


@pytest.mark.parametrize("glass", [(255, 255, 255), (200, 200, 200), (228, 220, 200)])
@pytest.mark.parametrize("noise", [0, 4])
def test_glass_margins_and_a_coverslips_edge_are_not_tissue(tiled, solid, glass, noise):
    pixels = np.full((560, 560, 3), 255.0)
    pixels[28:252, 28:252] = stained(solid, (110, 50, 130), (245, 200, 225))
    pixels[:, 300:310] = 150
    pixels = pixels * np.divide(glass, 255) * np.linspace(1, 0.97, 560)[:, None, None]
    pixels += np.random.default_rng(0).normal(0, noise, (560, 560, 1))
    pixels[400:, :270], pixels[400:, 400:] = 0, 255
    assert cells(tiled(pixels.clip(0, 255).astype(np.uint8), 4)) == block(1, 1, 9, 9)


@pytest.mark.parametrize("pen", PENS)
def test_a_pen_stroke_is_left_out_on_glass_and_over_tissue(sources, tiled, pen):
    pixels = compose(sources[20:47], [], 4, seed=3, tiles_across=24)[0]
    stroke = np.zeros(pixels.shape[:2], np.float32)
    stroke[10 * 28 : 14 * 28] = 1
    through = np.divide(PENS[pen], GLASS) ** cv2.GaussianBlur(stroke, (0, 0), 4)[..., None]
    clean, marked = cells(tiled(pixels, 4)), cells(tiled((pixels * through).astype(np.uint8), 4))
    assert marked <= clean and not marked & block(0, 10, 24, 14)
    assert len(clean - block(0, 10, 24, 14) - marked) <= 4


def test_a_small_biopsy_on_a_large_glass_is_found(sources, tmp_path):
    box = write_huge(tmp_path / "a.tif", 100_000, 50_000, 0.5, sources[42:46], 0.00006)
    with open_slide((tmp_path / "a.tif",), None) as slide:
        corners = find_tiles(slide, 112).corners
    assert 6 <= len(corners) <= 15
    assert (corners + 224 > box[:2]).all() and (corners < box[2:]).all()


def test_no_tissue_and_too_many_tiles_are_refused(tiled, solid):
    tissue = stained(solid, (110, 50, 130), (235, 190, 215))
    for shape in ((300, 300, 3), (1, 1, 3)):
        with pytest.raises(UnreadableError, match="no tissue"):
            tiled(np.full(shape, GLASS, np.uint8), 1)
    with pytest.raises(UnreadableError, match="too little tissue"):
        tiled(tissue, 4, 5000)
    with pytest.raises(UnreadableError, match=f"{MOST_TILES:,} tiles"):
        tiled(np.tile(tissue, (3, 3, 1)), 4, 4)


def test_blurred_tiles_are_told_from_sharp_ones(real):
    tiles = [real.read(left, top, 224, 224) for left, top in find_tiles(real, 112).corners]
    assert all(is_sharp(tile, 0.5) for tile in tiles)
    assert all(is_sharp(cv2.GaussianBlur(tile, (0, 0), 2), 0.5) for tile in tiles)
    assert not any(is_sharp(cv2.GaussianBlur(tile, (0, 0), 10), 0.5) for tile in tiles)


@pytest.mark.parametrize("scanned", [0.5, 1, 2, 4])
def test_smooth_tissue_and_coarse_scans_are_sharp(sources, scanned):
    side = round(112 / scanned)
    for file in sources:
        image = Image.open(file)
        assert is_sharp(np.asarray(image.resize((side, side)).resize((224, 224))), 0.5, scanned)
        assert is_sharp(np.asarray(image.resize((1024, 1024)))[:448, :448], 0.25)
