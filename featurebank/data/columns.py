"""Which row of a sheet is its header, and which column is which."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from featurebank.data.names import EXTENSION, split_name, words
from featurebank.data.sheets import Cells
from featurebank.errors import FeaturebankError, some, suggestion

_FILE = re.compile(r"(image|img|scan|video|dicom)?(file|filename|filepath|path|fname)")
_IMAGE = re.compile(r"(image|img|scan|video|clip|file)(id|name|index)?")
_EXAM = re.compile(r"id|(exam|study|series|sample|case)(id|uid|instanceuid)?")
_PATIENT = re.compile(r"(patient|subject|participant|pat)(id|no|nr|number|code)?|pid|mrn")
_LABEL = re.compile(r"labels?|class|classname|classlabel|target|diagnosis|dx|category|finding")
_SPLIT = re.compile(r"split|set|subset|partition|dataset|datasplit|traintest")
_KNOWN = (_FILE, _IMAGE, _EXAM, _PATIENT, _LABEL, _SPLIT)
_TITLE_ROWS = 30


@dataclass(frozen=True)
class Sheet:
    file: str
    headings: list[str]  # "1", "2" and so on where there is no header
    rows: Cells
    has_header: bool

    def column(self, index: int | None) -> list[str]:
        return [""] * len(self.rows) if index is None else [row[index] for row in self.rows]

    def headed(self, pattern: re.Pattern[str]) -> list[int]:
        return [i for i, name in enumerate(self.headings) if pattern.fullmatch(_key(name))]

    def named(self, name: str | None, option: str) -> int | None:
        if name is None:
            return None
        found = [i for i, heading in enumerate(self.headings) if heading == name]
        found = found or [i for i, h in enumerate(self.headings) if _key(h) == _key(name)]
        if len(found) != 1:
            hint = "" if found else suggestion(name, self.headings)
            raise self.unclear(f"has {len(found) or 'no'} columns called '{name}'", option, hint)
        return found[0]

    def only(self, found: Sequence[int], what: str, option: str) -> int | None:
        if len(found) > 1:
            names = " or ".join(self.headings[i] for i in found)
            raise self.unclear(f"could have its {what} in {names}", option)
        return found[0] if found else None

    def unclear(self, problem: str, option: str, hint: str = "") -> FeaturebankError:
        return FeaturebankError(
            f"{self.file} {problem}.{hint} Choose one with {option}: {some(self.headings, 60)}."
        )


@dataclass(frozen=True)
class Roles:
    id: int
    label: int | None
    group: int | None
    split: int | None


def names_exams(heading: str) -> bool:
    return bool(_EXAM.fullmatch(_key(heading)))


def heads_labels(heading: str) -> bool:
    return bool(_LABEL.fullmatch(_key(heading)))


def heads_description(heading: str) -> bool:
    """Whether it is a usual heading of files, ids, patients, labels or splits."""
    return any(kind.fullmatch(_key(heading)) for kind in _KNOWN)


def header_row(cells: Cells, asked: Iterable[str]) -> int | None:
    """The row near the top with the most headings that are well known or were asked for."""
    wanted = {_key(name) for name in asked if not name.isdigit()}

    def score(number: int) -> tuple[int, int]:
        row = cells[number]
        others = [other for other in cells[:200] if other != row]
        known = sum(
            # A word that comes again in its column, like 'patient' beside 'control', is a value.
            not any(other[i : i + 1] == [cell] for other in others)
            for i, cell in enumerate(row)
            if _key(cell) in wanted or heads_description(cell)
        )
        return (known, _filled(row)) if known and _filled(row) > 1 else (0, 0)

    best = max(range(min(len(cells), _TITLE_ROWS)), key=score)
    first = next(filter(None, cells[best]), "")
    return best if score(best)[0] and not (first.isdigit() or EXTENSION.search(first)) else None


def to_sheet(file: str, cells: Cells, asked: Iterable[str]) -> Sheet:
    """The table without its title, empty rows and empty columns."""
    start = header_row(cells, asked)
    has_header = start is not None
    if start is None:
        usual = Counter(_filled(row) for row in cells if any(row)).most_common(1)[0][0]
        start = next(i for i, row in enumerate(cells) if _filled(row) >= usual or _is_data(row))
        top = cells[start]
        repeats = any(
            a and a == b for row in cells[start + 1 :] for a, b in zip(top, row, strict=False)
        )
        has_header = not (_is_data(top) or repeats)
    top = cells[start]
    for number, row in enumerate(cells[start:], start + 1):
        if has_header and any(row[len(top) :]):
            raise FeaturebankError(
                f"Row {number} of {file} has more cells than the header. "
                "Put quotation marks around values that hold the separator."
            )
    rows = [row for row in cells[start:] if any(row) and not (has_header and row == top)]
    if not rows:
        raise FeaturebankError(f"{file} has a header but no rows.")
    width = max(len(top), *map(len, rows))
    top, *rows = [row + [""] * (width - len(row)) for row in [top, *rows]]
    used = [i for i in range(width) if (has_header and top[i]) or any(row[i] for row in rows)]
    if len(used) < 2:
        raise FeaturebankError(
            f"{file} has only one column. Separate ids from labels by commas, semicolons or tabs."
        )
    headings = [(has_header and top[i]) or str(n) for n, i in enumerate(used, 1)]
    return Sheet(file, headings, [[row[i] for i in used] for row in rows], has_header)


def find_roles(
    sheet: Sheet, id_: str | None, label: str | None, group: str | None, split: str | None
) -> Roles:
    """The columns that were asked for by name, and the obvious ones for the rest."""
    id_at = sheet.named(id_, "--id-column")
    label_at = sheet.named(label, "--label-column")
    group_at = sheet.named(group, "--group-column")
    split_at = sheet.named(split, "--split-column")

    def free(columns: Iterable[int]) -> list[int]:
        return [i for i in columns if i not in (id_at, label_at, group_at, split_at)]

    if group_at is None:
        patients = [i for i in sheet.headed(_PATIENT) if i != label_at and any(sheet.column(i))]
        group_at = sheet.only(patients, "patients", "--group-column")
    if split_at is None:
        named = free(sheet.headed(_SPLIT) if sheet.has_header else range(len(sheet.headings)))
        splits = [i for i in named if _holds_splits(sheet.column(i))]
        split_at = sheet.only(splits, "splits", "--split-column")
    if id_at is None:
        id_at = _id_column(sheet, free(range(len(sheet.headings))), group_at)
    if group_at is None:
        # Beside a column of files, an 'id' or 'study' that repeats ties those files together.
        shared = [i for i in free(sheet.headed(_EXAM)) if _repeats(sheet.column(i))]
        group_at = min(shared, key=lambda i: len(set(sheet.column(i))), default=None)
    if label_at is None:
        label_at = sheet.only(free(sheet.headed(_LABEL)), "labels", "--label-column")
    rest = free(range(len(sheet.headings)))
    if label_at is None and rest and len(sheet.headings) == 2:
        label_at = rest[0]
    return Roles(id_at, label_at, group_at, split_at)


def _id_column(sheet: Sheet, free: list[int], group: int | None) -> int:
    free = [i for i in free if any(sheet.column(i))]
    files = [i for i in free if EXTENSION.search(next(filter(None, sheet.column(i))))]
    files = [i for i in files if not {"mask", "seg"} & set(words(sheet.headings[i]))]
    for candidates in (sheet.headed(_FILE), files, sheet.headed(_IMAGE)):
        found = sheet.only([i for i in candidates if i in free], "ids", "--id-column")
        if found is not None:
            return found
    exams = [i for i in sheet.headed(_EXAM) if i in free]
    if exams and group is not None and not _repeats(sheet.column(group)):
        # With one row per patient, an 'id' that counts 1, 2, 3 may be no more than a row number.
        ids = sheet.column(exams[0])
        if any(ids == [str(n + first) for n in range(len(ids))] for first in (0, 1)):
            exams.append(group)
    found = sheet.only(exams, "ids", "--id-column")
    if found is not None:
        return found
    if group is not None and (sheet.has_header or group == 0):
        return group
    rest = [i for i in free if i not in sheet.headed(_LABEL)]
    if rest and (not sheet.has_header or len(sheet.headings) == 2):
        return min(rest, key=lambda i: _repeats(sheet.column(i)))
    raise sheet.unclear("has no obvious column of file names or ids", "--id-column")


def _key(heading: str) -> str:
    return "".join(words(heading))


def _filled(row: list[str]) -> int:
    return sum(map(bool, row))


def _is_data(row: list[str]) -> bool:
    first = next(filter(None, row), "")
    return bool(re.fullmatch(r"[\w./\\-]*\d[\w./\\-]*", first) or EXTENSION.search(first))


def _repeats(values: list[str]) -> bool:
    filled = [value for value in values if value]
    return len(set(filled)) < len(filled)


def _holds_splits(values: list[str]) -> bool:
    return any(split_name(value) in ("train", "val", "test") for value in set(values))
