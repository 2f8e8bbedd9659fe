"""A CSV, TSV or Excel file as rows of text cells."""

import csv
import io
import re
from collections import Counter
from pathlib import Path

from featurebank.errors import FeaturebankError

Cells = list[list[str]]

WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # what Excel writes


def read_sheets(path: Path) -> dict[str, Cells]:
    """The sheets that hold anything, by name. Empty rows stay, so that row numbers are true."""
    try:
        sheets = _workbook(path) if path.suffix.lower() in WORKBOOKS else {"": _delimited(path)}
    except OSError as error:
        raise FeaturebankError(f"Cannot open {path}: {error.strerror or error}.") from error
    return {name: rows for name, rows in sheets.items() if any(map(any, rows))}


def _workbook(path: Path) -> dict[str, Cells]:
    from python_calamine import CalamineError, CalamineWorkbook

    sheets = {}
    try:
        with CalamineWorkbook.from_path(path) as book:
            for name in book.sheet_names:
                sheet = book.get_sheet_by_name(
                    name, load_merged_cells=path.suffix.lower() != ".ods"
                )
                rows = [list(map(cell_text, row)) for row in sheet.to_python(skip_empty_area=False)]
                # A cell merged down several rows, such as a patient's id, holds for each of them.
                for (top, left), (bottom, _) in sheet.merged_cell_ranges or ():
                    for row in rows[top + 1 : bottom + 1]:
                        row[left : left + 1] = rows[top][left : left + 1]
                sheets[name] = rows
    except CalamineError as error:
        raise FeaturebankError(
            f"Cannot read {path.name} as a workbook ({error}). Save it again, or as CSV."
        ) from error
    return sheets


def _delimited(path: Path) -> Cells:
    from charset_normalizer import from_bytes

    readings = from_bytes(path.read_bytes(), cp_isolation=_ENCODINGS, threshold=1)
    # Nearly any bytes can be read as cp1252, so it comes last.
    decoded = min(readings, key=lambda reading: reading.encoding == "cp1252", default=None)
    text = "\0" if decoded is None else str(decoded)
    if "\0" in text:
        raise FeaturebankError(f"{path.name} is not a text table. Save it as CSV UTF-8 or .xlsx.")
    lines = io.StringIO(text, newline=None).readlines()
    delimiter = max("\t;,|", key=lambda mark: _regularity(lines[:200], mark))
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    try:
        rows = [list(map(cell_text, row)) for row in reader]
    except csv.Error as error:
        raise FeaturebankError(f"{path.name}, line {reader.line_num}: {error}.") from error
    if text.count('"') % 2 and len(rows) < len(lines):
        raise FeaturebankError(f"{path.name} has a quotation mark that is never closed.")
    return rows


def _regularity(lines: list[str], delimiter: str) -> tuple[int, int]:
    """How many lines this delimiter cuts into one and the same number of cells, and that number."""
    counts = Counter(re.sub(r'"[^"]*"', "", line).count(delimiter) for line in lines)
    return max(((n, marks) for marks, n in counts.items() if marks), default=(0, 0))


def cell_text(cell: object) -> str:
    if isinstance(cell, float) and cell.is_integer():
        return str(int(cell))
    text = str(cell).replace("\ufeff", "").replace("\u200b", "").strip()
    # Excel users protect leading zeros as ="007" or '007.
    if text.startswith('="') and text.endswith('"'):
        return text[2:-1]
    return text[1:] if text.startswith("'") and text[1:].isdigit() else text
