"""Refusing a workbook in which a few cells lie far from all the others.

calamine reserves memory for every cell up to the last row and column, and ends the process if
there is too little. So the places of the cells are looked through beforehand.
"""

import re
import struct
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from xml.etree import ElementTree

from featurebank.errors import FeaturebankError

Place = tuple[int, int]  # row and column, from 1

MOST_EMPTY_CELLS = 3_000_000
EMPTY_PER_FILLED = 100  # a larger sheet may have this many
MOST_UNPACKED_BYTES = 10**9

# A cell that has only a format is an empty element.
_XLSX_CELL = re.compile(
    rb"""<(?:\w+:)?c\s(?:[^>]*?\s)?r=["']([A-Z]{1,7})(\d{1,10})["'][^>]*(?<!/)>(?!\s*</)"""
)
_XLSB_HEAD = re.compile(rb"([\x80-\xff]?[\0-\x7f])([\x80-\xff]{0,3}[\0-\x7f])")  # 7 bits a byte
_XLS_SHEET = rb"\x09\x08\x10\x00\x00\x06\x10\x00"
_XLS_CELLS = {0x06, 0xBD, 0xFD, 0x203, 0x204, 0x205, 0x27E}  # 0xBD is a run of numbers
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"
_ODS_VALUE = "{urn:oasis:names:tc:opendocument:xmlns:office:1.0}value-type"


def check_workbook(path: Path) -> None:
    """What is damaged is left to calamine."""
    if path.suffix.lower() == ".xls":
        records = path.read_bytes()
        for number, head in enumerate(re.finditer(_XLS_SHEET, records), 1):
            check_places(path, str(number), _in_xls(records, head.start()))
    damage = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, ValueError, RuntimeError)
    with suppress(EOFError, *damage), zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise FeaturebankError(
                f"{path.name} unpacks to over the limit of {MOST_UNPACKED_BYTES // 10**9} GB. "
                "Save the table as CSV."
            )
        for name in archive.namelist():
            if part := re.search(r"(?i)sheets/\D*(\d*)\.(xml|bin)$", name):
                places = _in_xlsx if part[2].lower() == "xml" else _in_xlsb
                check_places(path, part[1] or "1", places(archive.read(name)))
            elif name == "content.xml":
                for sheet in ElementTree.fromstring(archive.read(name)).iter(f"{_ODS}table"):
                    check_places(path, f"'{sheet.get(f'{_ODS}name')}'", _in_ods(sheet))


def check_places(path: Path, sheet: str, filled: Iterable[Place]) -> None:
    lowest = rightmost = (0, 0)
    count = 0
    for place in filled:
        count += 1
        if place > lowest:
            lowest = place
        if place[1] > rightmost[1]:
            rightmost = place
    if lowest[0] * rightmost[1] - count > max(MOST_EMPTY_CELLS, EMPTY_PER_FILLED * count):
        ends = dict.fromkeys(f"{_letters(column)}{row}" for row, column in (lowest, rightmost))
        raise FeaturebankError(
            f"Sheet {sheet} of {path.name} is nearly empty, but has cells as far out as "
            f"{' and '.join(ends)}. Delete what lies outside the table, or copy the table to a "
            "new workbook."
        )


def _in_xlsx(xml: bytes) -> Iterator[Place]:
    return ((int(cell[2]), _number(cell[1])) for cell in _XLSX_CELL.finditer(xml))


def _in_xlsb(records: bytes) -> Iterator[Place]:
    """A record is a kind, a size and a body. Kind 0 starts a row; 2 to 11 are cells with values."""
    at = row = 0
    while head := _XLSB_HEAD.match(records, at):
        start, kind = head.end(), head[1][0]
        first = int.from_bytes(records[start : start + 4], "little") + 1
        if kind == 0:
            row = first
        elif 2 <= kind <= 11:
            yield row, first
        at = start + sum((byte & 127) << 7 * n for n, byte in enumerate(head[2]))


def _in_xls(records: bytes, at: int) -> list[Place]:
    """Nothing unless the sheet lies in one piece, and so ends where its records lead."""
    places: list[Place] = []
    while at + 8 <= len(records):
        kind, size, row, column = struct.unpack_from("<4H", records, at)
        if (kind, size) == (0x0A, 0):
            return places
        if not kind or size > 8224:
            break
        if kind in _XLS_CELLS and column < 256:
            length = size // 6 - 1 if kind == 0xBD else 1
            places += [(row + 1, column + 1 + n) for n in range(length)]
        at += 4 + size
    return []


def _in_ods(sheet: ElementTree.Element) -> Iterator[Place]:
    """Equal rows and cells are written once, with a count. The last of them stands for all."""
    row = 0
    for cells in sheet.iter(f"{_ODS}table-row"):
        row += int(cells.get(f"{_ODS}number-rows-repeated", 1))
        column = 0
        for cell in cells:
            column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
            if _ODS_VALUE in cell.attrib:
                yield row, column


@cache
def _number(letters: bytes) -> int:
    return sum((letter - 64) * 26**power for power, letter in enumerate(reversed(letters)))


def _letters(column: int) -> str:
    return _letters((column - 1) // 26) + chr(65 + (column - 1) % 26) if column else ""
