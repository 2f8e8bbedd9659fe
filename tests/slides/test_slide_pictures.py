import json

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from featurebank.report.evidence import GLOW, OPACITY, TILE
from featurebank.report.fonts import Pen
from featurebank.report.slide_pictures import evidence_picture, geojson, tissue_picture

OVERVIEW = np.full((600, 1000, 3), 200, np.uint8)
CORNERS = np.array([[100, 120], [200, 120], [600, 360]])
BOXES = np.c_[CORNERS, CORNERS + 100] / (1000, 600, 1000, 600)
SUPPORT = np.array([-1.0, 1.0, 2.0])


def test_the_tissue_is_outlined_and_the_grid_drawn():
    tissue = np.zeros((600, 1000), bool)
    tissue[50:500, 50:800] = True
    picture = np.asarray(tissue_picture(OVERVIEW, tissue, BOXES))
    changed = (picture != OVERVIEW).any(axis=2)
    assert np.flatnonzero(changed[170]).tolist() == [50, 51, 100, 200, 300, 798, 799]
    assert np.flatnonzero(changed[:, 650]).tolist() == [50, 51, 360, 460, 498, 499]
    assert tuple(picture[170, 50]) == GLOW


def test_the_map_glows_in_proportion_to_the_evidence():
    picture = np.asarray(evidence_picture(OVERVIEW, BOXES, SUPPORT, [], None))
    assert picture.shape == OVERVIEW.shape
    for (left, top), strength in zip(CORNERS, (0, 0.5, 1), strict=True):
        expected = 200 + OPACITY * strength * (np.array(GLOW) - 200)
        assert np.abs(picture[top + 50, left + 50] - expected).max() < 2


def test_the_strongest_tiles_are_shown_in_order_and_marked_on_the_map():
    tiles = [np.full((64, 64, 3), (shade, 0, 7), np.uint8) for shade in (10, 20)]
    picture = np.asarray(evidence_picture(OVERVIEW, BOXES, SUPPORT, tiles, Pen({}, 13)))
    first, second = (np.argwhere((picture == tile[0, 0]).all(axis=2)) for tile in tiles)
    assert len(first) == len(second) == TILE**2
    assert first[:, 0].min() > 600 and first[:, 1].max() < second[:, 1].min()
    is_marked = [(picture[y - 4, x + 20 : x + 80] == 255).any() for x, y in CORNERS]
    assert is_marked == [False, True, True]


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=20), st.text())
def test_geojson_has_every_tile_and_annotates_the_strongest(values, name):
    corners = np.arange(2 * len(values)).reshape(-1, 2) * 448
    collection = json.loads(geojson(corners, 448, np.array(values), name))
    tiles, notes = collection["features"][: len(values)], collection["features"][len(values) :]
    assert collection["type"] == "FeatureCollection"
    for tile, (x, y), value in zip(tiles, corners.tolist(), values, strict=True):
        ring = [[x, y], [x + 448, y], [x + 448, y + 448], [x, y + 448], [x, y]]
        assert tile["geometry"] == {"type": "Polygon", "coordinates": [ring]}
        assert tile["properties"]["objectType"] == "tile"
        assert np.isclose(tile["properties"]["measurements"]["Evidence"], value, rtol=1e-5)
    best = [n for n in sorted(range(len(values)), key=lambda n: -values[n]) if values[n] > 0][:8]
    assert [note["geometry"] for note in notes] == [tiles[n]["geometry"] for n in best]
    for note in notes:
        assert note["properties"]["objectType"] == "annotation"
        assert note["properties"]["classification"]["name"] == name


def test_tiles_smaller_than_a_pixel_do_not_hide_the_strongest():
    corners = np.mgrid[:500, :400].reshape(2, -1).T
    support = np.zeros(len(corners))
    support[100_200] = 1
    boxes = np.c_[corners, corners + 1] / 2000
    picture = np.asarray(evidence_picture(OVERVIEW, boxes, support, [], None))
    assert picture[60, 125, 0] < 100 < picture[60, 125, 1]
