"""A CSV, TSV or Excel file as rows of text cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from featurebank.data.packed import packed
from featurebank.data.strays import MOST_EMPTY_CELLS, Place, check_places, check_workbook
from featurebank.errors import FeaturebankError
from featurebank.options.objects import WORKBOOKS

Cells = list[Sequence[str]]

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what Excel writes
_UNTIDY = re.compile(r"[\s\"'\ufeff\u200b]")  # all that cell_text acts on


def read_sheets(path: Path) -> dict[str, Cells]:
    """The sheets that hold anything, by name. Empty rows stay, so that row numbers are true."""
    try:
        sheets = _workbook(path) if path.suffix.lower() in WORKBOOKS else {"": _delimited(path)}
    except OSError as error:
        raise FeaturebankError(f"Cannot open {path}: {error.strerror or error}.") from error
    return {name: rows for name, rows in sheets.items() if any(map(any, rows))}


def _workbook(path: Path) -> dict[str, Cells]:
    from python_calamine import CalamineError, CalamineWorkbook

    check_workbook(path)
    sheets, merges = {}, path.suffix.lower() != ".ods"  # calamine knows none there
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(name, load_merged_cells=merges)
                if sheet.end and (sheet.end[0] + 1) * (sheet.end[1] + 1) > MOST_EMPTY_CELLS:
                    check_places(path, f"'{name}'", _filled_places(sheet))  # any that it missed
                rows = sheet.to_python(skip_empty_area=False)
                # A cell merged down several rows, such as a patient's id, holds for each of them.
                for (top, left), (bottom, _) in sheet.merged_cell_ranges if merges else ():
                    for row in rows[top + 1 : bottom + 1]:
                        row[left : left + 1] = rows[top][left : left + 1]
                sheets[name] = [() if row.count("") == len(row) else _tidy(row) for row in rows]
    except CalamineError as error:
        raise FeaturebankError(
            f"Cannot read {path.name} as a workbook ({error}). Save it again, or as CSV."
        ) from error
    return sheets


def _filled_places(sheet: Any) -> Iterator[Place]:
    for number, row in enumerate(sheet.iter_rows(), 1):
        if row.count("") < len(row):
            first = sheet.end[1] + 2 - len(row)
            yield from ((number, at) for at, cell in enumerate(row, first) if cell != "")


def _tidy(row: Iterable[object]) -> Sequence[str]:
    return packed("" if cell == "" else cell_text(cell) for cell in row)


def _delimited(path: Path) -> Cells:
    """A line at a time, so that the cells are never all held unpacked."""
    encoding, quotes = _encoding_and_quotes(path)
    with path.open(encoding=encoding) as file:
        delimiter = _delimiter(file)
        file.seek(0)
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        try:
            rows = [_text_row(row) if any(row) else () for row in reader]
        except csv.Error as error:
            raise FeaturebankError(f"{path.name}, line {reader.line_num}: {error}.") from error
    if quotes % 2 and len(rows) < reader.line_num:
        raise FeaturebankError(f"{path.name} has a quotation mark that is never closed.")
    return rows


def _encoding_and_quotes(path: Path) -> tuple[str, int]:
    from charset_normalizer import from_bytes

    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1)
    # Nearly any bytes can be read as cp1252, so it comes last.
    best = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    with suppress(UnicodeError):  # of a large file, only the start has been tried
        if best is not None and "\0" not in (text := str(best)):
            return "utf_8_sig" if best.encoding == "utf_8" else best.encoding, text.count('"')
    raise FeaturebankError(f"{path.name} is not a text table. Save it as CSV UTF-8 or .xlsx.")


def _text_row(row: list[str]) -> Sequence[str]:
    return packed(map(cell_text, row) if _UNTIDY.search("".join(row)) else row)


def _delimiter(file: Iterable[str]) -> str:
    """The mark that cuts the most lines into one and the same number of cells."""
    lines = [re.sub(r'"[^"]*"', "", line) for line in islice(filter(str.strip, file), 200)]

    def regularity(mark: str) -> tuple[int, int]:
        counts = Counter(line.count(mark) for line in lines)
        return max(((n, marks) for marks, n in counts.items() if marks), default=(0, 0))

    return max("\t;,|", key=regularity)


def cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    cell = cell.decode(errors="replace") if isinstance(cell, bytes) else cell  # as h5py gives it
    text = str(cell).replace("\ufeff", "").replace("\u200b", "").replace("\0", "").strip()
    # Excel users protect leading zeros as ="007" or '007.
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return text[1:] if text.startswith("'") and text[1:].isdigit() else text
