import csv
import datetime

import msgspec
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from featurebank.data import Choices
from featurebank.data.labels.table import read_table
from featurebank.errors import FeaturebankError

PLAIN = "filename,patient_id,diagnosis\n007.png,012,bénin\n008.png,013,malin\n"
ROWS = [("007.png", "bénin", "012"), ("008.png", "malin", "013")]


def triples(table):
    return [(row.id, row.label, row.group) for row in table.rows]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        (PLAIN, "utf-8-sig"),
        (PLAIN.replace(",", ";").replace("\n", "\r\n"), "cp1252"),
        (PLAIN.replace(",", "\t"), "utf-16"),
        (PLAIN.replace("\n", "\r"), "utf-8"),
        (PLAIN.replace(",", " , "), "utf-8"),
        ("sep=;\n" + PLAIN.replace(",", ";"), "utf-8"),
        ("Cohort A, second export\nPatient:,all\n\n" + PLAIN, "utf-8"),
        (PLAIN.replace("\n", ",,\n,,,,\n\n"), "utf-8"),
        (PLAIN.replace("filename,patient_id", "File Name,PatientID"), "utf-8"),
        (PLAIN.replace("008", "filename,patient_id,diagnosis\n008"), "utf-8"),
        (PLAIN.replace("012", '="012"').replace("013", "'013"), "utf-8"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert triples(read_table([tmp_path / "t.csv"])) == ROWS


def test_a_workbook_with_a_cover_sheet_a_title_numbers_and_merged_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["About this study"])
    sheet = book.create_sheet("Cases")
    for row in (["Study"], [], [None, "image", "patient", "label"]):
        sheet.append(row)
    for row in ([7, "A", 1.0], ["008", None, 0], [9, "B", 1]):
        sheet.append([None, *row])
    sheet.merge_cells("C4:C5")
    book.save(tmp_path / "t.xlsx")
    expected = [("7", "1", "A"), ("008", "0", "A"), ("9", "1", "B")]
    assert triples(read_table([tmp_path / "t.xlsx"])) == expected


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("0000,0\n0001,1\n", ["0000", "0001"]),
        ("a.png,patient\nb.png,control\n", ["a.png", "b.png"]),
        ("anna,case\nben,control\ncleo,case\n", ["anna", "ben", "cleo"]),
        ("0000,\n0001,1\n0002,1\n", ["0000", "0001", "0002"]),
        ("Datei;Befund\na;x\nb;y\n", ["a", "b"]),
        ("label,Name\nx,a.png\ny,b.png\n", ["a.png", "b.png"]),
        ("id,filename,label\n1,a,x\n2,b,y\n", ["a", "b"]),
        ("mask,picture,label\na_m.png,a.png,x\nb_m.png,b.png,y\n", ["a.png", "b.png"]),
        ("t1_path,label\na.png,x\nb.png,y\n", ["a.png", "b.png"]),
        (",image_id,label\n0,a,x\n1,b,y\n", ["a", "b"]),
    ],
)
def test_the_header_and_the_ids_are_told_from_the_rest(tree, text, ids):
    table = tree.table(text)
    assert [row.id for row in table.rows] == ids
    assert table.label_column


def test_columns_without_a_header_are_chosen_by_number(tree):
    table = tree.table("01,x,p\n02,y,q\n", label_column="3", group_column="2")
    assert triples(table) == [("01", "p", "x"), ("02", "q", "y")]


def test_an_id_that_repeats_beside_file_names_ties_them(tree):
    table = tree.table("id,filename,label\n1,a,x\n1,b,x\n2,c,y\n")
    assert list(tree.add("a.png", "b.png", "c.png").get("group", table=table).values()) == [*"112"]


def test_missing_values_are_empty_but_none_is_a_class(tree):
    table = tree.table("id,label\na1,N/A\na2,None\na3,1.0\na4,NaN\n")
    assert [row.label for row in table.rows] == ["", "None", "1", ""]


@pytest.mark.parametrize(
    ("text", "columns", "message"),
    [
        ("file,label,diagnosis\na,b,c\n", {}, "(?s)label or diagnosis.*--label-column"),
        ("file,label,label\na,b,c\n", {"label_column": "label"}, "2 columns called"),
        ("file,label\na,b\n", {"group_column": "who"}, "no columns called 'who'.*file, label"),
        ("id,patient,label\n1,7,x\n2,9,y\n", {}, "(?s)id or patient.*--id-column"),
        ("foo,bar,label\na,b,c\n", {}, "no obvious column.*foo, bar"),
        ("file,label\na,b\nc,d,e\n", {}, "Row 3.*more cells"),
        ('file,label\na,"b\nc,d\n', {}, "never closed"),
        ("file,label\n", {}, "no rows"),
        ("a.png x\nb.png y\n", {}, "one column"),
        ("\n", {}, "empty"),
    ],
)
def test_an_unclear_table_is_refused_with_the_cause(tree, text, columns, message):
    with pytest.raises(FeaturebankError, match=message):
        tree.table(text, **columns)


@pytest.mark.parametrize("name", ["absent.csv", "absent.xlsx", "picture.png", "broken.xlsx"])
def test_a_file_that_is_no_table_is_refused_by_name(tree, name):
    tree.add("picture.png", "broken.xlsx")
    with pytest.raises(FeaturebankError, match=name):
        read_table([tree.root / name])


def test_only_broad_categories_and_measurements_are_remembered(tree):
    day = datetime.date(1950, 1, 1)
    lines = ["file,label,Site name,Surname,DOB,seen,notes,weight"]
    lines += [f"{n}.png,x,S{n % 2},Smith,1950,{day},unwell,{60 + n}" for n in range(8)]
    choices = Choices(tree.table("\n".join(lines)))
    assert choices.table.rows[1].columns == {"Site name": "S1", "weight": "61"}
    text = msgspec.json.encode(choices)
    assert msgspec.json.decode(text, type=Choices) == choices
    assert not any(secret in text for secret in (b"Smith", b"1950", b"unwell", b"table.csv"))


@given(
    ids=st.lists(st.text("0123456789eE.,; é", min_size=1).map("0{}0".format), min_size=1),
    delimiter=st.sampled_from(",;\t"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_ids_survive_as_text(tmp_path_factory, ids, delimiter, encoding):
    path = tmp_path_factory.mktemp("table") / "t.csv"
    with path.open("w", newline="", encoding=encoding) as file:
        csv.writer(file, delimiter=delimiter).writerows([("id", "label"), *((i, "x") for i in ids)])
    assert [row.id for row in read_table([path]).rows] == ids


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("image,MEL,NV,UNK,age\na,1.0,0.0,0.0,7\nb,0.0,1.0,0.0,9\n", ["MEL", "NV"]),
        ("image,old,A,B,C\na,1,1,0,0\nb,1,0,0,1\nc,0,0,1,0\n", ["A", "C", "B"]),
        ("image,A,B,C\na,1,1,0\nb,0,0,1\nc,0,0,0\n", ["", "", ""]),
        ("image,male,female,cancer\na,1,0,1\nb,0,1,1\n", ["", ""]),
        ("Image Index,Finding Labels,No Finding\na,Mass,\nb,Edema,\n", ["Mass", "Edema"]),
        ("image,A,B\n" + "a,1,0\n" * 7 + "b,n/a,0\n", [*"AAAAAAA", ""]),
        ("image,A,B\na,1.00E+00,0e0\nb,FALSE,TRUE\n", ["A", "B"]),
        ("id,label\nanna,x\nmax,y\n", ["x", "y"]),
    ],
)
def test_labels_as_they_are_published(tree, text, labels):
    assert [row.label for row in tree.table(text).rows] == labels


def test_gaps_in_ids_count_only_between_numbers(tree):
    tree.add("Case-2-P1-1-11.png", "Case-2-P1-11-1.png", "IMG7.png")
    table = tree.table("id,label\nCase 2 - P1 1_11,x\nCase 2 - P1 11 1,y\nimg_7,z\n")
    assert list(tree.get("label", table=table).values()) == [*"xyz"]
