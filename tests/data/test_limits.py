"""Small inputs that once took minutes or gigabytes. Commands run under a 2 GB cap on memory."""

import os
import struct
import zipfile
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurebank import FeaturebankError, extract_features, import_features
from featurebank.data.labels.table import read_table
from featurebank.data.packed import Packed
from featurebank.data.walk import MOST_DEPTH, walk
from tests.helpers import class_folders, cli, grainy, save

resource = pytest.importorskip("resource")

TABLE = {(1, 1): "id", (1, 2): "label", (2, 1): "p1", (2, 2): "a", (3, 1): "p2", (3, 2): "b"}


def capped(*arguments, **settings):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (2 * 10**9,) * 2)

    # Each thread of a numerical library reserves addresses of its own.
    environment = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    return cli(*arguments, preexec_fn=cap, env=environment, **settings)


@pytest.fixture
def abyss(tmp_path):
    """Made and removed in a loop, since Python's own functions recurse."""
    folders = [tmp_path / "data" / ("d/" * depth) for depth in range(1100)]
    for folder in folders:
        folder.mkdir()
    yield folders[0]
    for folder in reversed(folders):
        folder.rmdir()


@pytest.mark.parametrize("command", ["extract", "run", "preview"])
def test_folders_past_the_limit_are_refused(command, abyss, tmp_path):
    done = capped(command, abyss, cwd=tmp_path, status=1)
    assert f"deeper than the limit of {MOST_DEPTH}" in done.stderr


def test_classes_and_masks_are_found_at_the_deepest_level_allowed(tmp_path):
    for kind in ("coarse", "fine"):
        folder = tmp_path / "data" / ("wrap/" * 30) / kind / ("d/" * (MOST_DEPTH - 32))
        for number in range(3):
            save(grainy(kind, number), folder / "images" / f"{number}.png")
            save(np.tri(48, dtype=np.uint8) * 255, folder / "masks" / f"{number}.png")
    bank = extract_features(tmp_path / "data", tmp_path / "b.h5", texture="glcm", masks=True)
    assert bank.info()["classes"] == {"coarse": 3, "fine": 3} and not bank.index.skipped
    (folder / "images" / "more").mkdir()
    with pytest.raises(FeaturebankError, match="deeper than the limit"):
        walk(tmp_path / "data", ())


@pytest.mark.parametrize("among_siblings", [False, True])
def test_links_that_multiply_a_tree_are_refused(among_siblings, tmp_path):
    for level in range(30):
        class_folders(tmp_path / str(level), count=1)
        for name, target in enumerate(range(30) if among_siblings else [level + 1] * 2):
            (tmp_path / str(level) / f"link{name}").symlink_to(tmp_path / str(target))
    with pytest.raises(FeaturebankError, match="over and over"):
        walk(tmp_path / "0", ())


def test_many_links_to_one_folder_are_followed(tmp_path):
    save(grainy("fine", 0), tmp_path / "atlas" / "brain.png")
    for patient in range(100):
        (folder := tmp_path / "data" / f"p{patient}").mkdir(parents=True)
        (folder / "atlas").symlink_to(tmp_path / "atlas")
    assert len(walk(tmp_path / "data", ()).files) == 100


def xlsx(path, cells):
    book = openpyxl.Workbook()
    for place, text in cells.items():
        book.active.cell(*place, text).number_format = "0.0"
    book.save(path)


def ods(path, cells):
    rows, last_row = "", 0
    for row in sorted({row for row, _ in cells}):
        if gap := row - last_row - 1:
            rows += f'<table:table-row table:number-rows-repeated="{gap}"><table:table-cell/>'
            rows += "</table:table-row>"
        rows, last_row, last_column = rows + "<table:table-row>", row, 0
        for column in sorted(column for own, column in cells if own == row):
            if gap := column - last_column - 1:
                rows += f'<table:table-cell table:number-columns-repeated="{gap}"/>'
            text, last_column = cells[row, column], column
            value = f' office:value-type="string"><text:p>{text}</text:p></table:table-cell'
            rows += f"<table:table-cell{value if text else '/'}>"
        rows += "</table:table-row>"
    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        archive.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet><table:table "
            f'table:name="S">{rows}</table:table></office:spreadsheet></office:body>'
            "</office:document-content>",
        )


def xlsb(path, cells):
    def record(kind, body=b""):
        return bytes([kind] if kind < 128 else [kind & 127 | 128, kind >> 7]) + (
            bytes([len(body)]) + body
        )

    def wide(text):
        return struct.pack("<I", len(text)) + text.encode("utf-16-le")

    sheet = record(129) + record(148, bytes(16)) + record(145)
    for (row, column), text in cells.items():
        sheet += record(0, struct.pack("<I", row - 1) + bytes(13))
        place = struct.pack("<II", column - 1, 0)
        sheet += record(6, place + wide(text)) if text else record(1, place)
    listed = record(156, struct.pack("<II", 0, 1) + wide("rId1") + wide("S"))
    links = '<Relationships><Relationship Id="rId1" Type="{}" Target="{}"/></Relationships>'
    kind = "http://schemas.openxmlformats.org/officeDocument/2006/relationships/"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("_rels/.rels", links.format(kind + "officeDocument", "xl/workbook.bin"))
        archive.writestr("xl/workbook.bin", listed + record(144) + record(132))
        archive.writestr(
            "xl/_rels/workbook.bin.rels", links.format(kind + "worksheet", "worksheets/sheet1.bin")
        )
        archive.writestr("xl/worksheets/sheet1.bin", sheet + record(146) + record(130))


def pairs(path):
    return [(row.id, row.label) for row in read_table([path]).rows]


@pytest.mark.parametrize("write", [xlsx, ods, xlsb])
def test_a_far_cell_is_named_and_a_near_or_empty_one_changes_nothing(write, tmp_path):
    path = tmp_path / f"table.{write.__name__}"
    for harmless in ({}, {(5000, 26): "x"}, {(1048576, 16384): None}):
        write(path, TABLE | harmless)
        assert pairs(path) == [("p1", "a"), ("p2", "b")]
    for named, strays in {
        "Z1048576": [(1048576, 26)],
        "XFD1048576": [(1048576, 16384)],
        "A1048576 and XFD4": [(4, 16384), (1048576, 1)],
    }.items():
        write(path, TABLE | dict.fromkeys(strays, "x"))
        assert f"as {named}." in capped("import", path, cwd=tmp_path, status=1).stderr


def test_the_last_cell_of_an_old_workbook_is_named(tmp_path):
    table = Path(__file__).parents[1] / "fixtures" / "workbooks" / "stray.xls"
    done = capped("extract", class_folders(tmp_path), "--labels", table, cwd=tmp_path, status=1)
    assert "as IV65536." in done.stderr


def test_an_old_workbook_is_refused_before_it_is_loaded(monkeypatch):
    """Loading takes half a gigabyte for each such sheet."""
    monkeypatch.setattr("python_calamine.CalamineWorkbook", None)
    with pytest.raises(FeaturebankError, match="as IV65536"):
        read_table([Path(__file__).parents[1] / "fixtures" / "workbooks" / "stray.xls"])


@pytest.mark.parametrize("commas", [0, 25])
def test_a_million_empty_rows_change_nothing(commas, tmp_path):
    (path := tmp_path / "t.csv").write_text(
        "id,label\np1,a\n" + f"{',' * commas}\n" * 10**6 + "p2,b"
    )
    assert pairs(path) == [("p1", "a"), ("p2", "b")]


def test_a_wide_table_is_read_like_a_narrow_one(tmp_path):
    values = np.random.default_rng(0).normal(size=(30, 1000)).round(4)
    rows = [[f"{value}".replace(".", ",") for value in row] for row in values]
    rows[3][700] = "NA"
    for number, row in enumerate(rows):
        row[500:500] = [f" s{number:02} ", "", "ab"[number % 2]]
    names = [f"g{number}" for number in range(1000)]
    header = [*names[:500], "id", "", "label", *names[500:]]
    lines = [["Expression"], [], header, *rows[:9], header, *rows[9:], ["Total", "1"]]
    (tmp_path / "wide.csv").write_text("\n".join(map(";".join, lines)))
    bank = import_features(tmp_path / "wide.csv", tmp_path / "b.h5")
    assert bank.names("wide") == [*names[:701], "g700 is missing", *names[701:]]
    assert bank.labels.tolist() == ["a", "b"] * 15
    values[3, 700] = 0
    np.testing.assert_array_equal(np.delete(bank.features("wide"), 701, 1), np.float32(values))


@given(st.lists(st.text("a,\n字", max_size=2), min_size=1), st.integers(1, 200), st.data())
def test_packed_cells_behave_like_a_list(cells, times, data):
    cells *= times
    held, part = Packed(cells), data.draw(st.slices(len(cells)))
    assert (list(held), held[part], held[-1]) == (cells, cells[part], cells[-1])
    assert held == Packed(cells) != Packed([*cells, ""])
