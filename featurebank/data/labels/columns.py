"""Which row of a sheet is its header, and which column is which."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from operator import methodcaller

from featurebank.data.labels.words import PERSON, mentions_split, split_name
from featurebank.data.names import EXTENSION
from featurebank.data.packed import packed, transposed
from featurebank.data.sheets import Cells
from featurebank.errors import FeaturebankError, offer, some, suggestion, warn_of
from featurebank.support.spelling import words

_ID = "(id|no|nr|num|number|nummer|code|uid|instanceuid|key|identifier|barcode|idx)"
_FILE = re.compile(r"(image|img|scan|video|dicom)?(file|filename|filepath|path|fname)")
_IMAGE = re.compile(r"(image|img|scan|video|clip|file|isic|dicom)(id|name|index)?")
_EXAM = re.compile(r"id|idcode|(exam|study|series|sample|case)(id|uid|instanceuid)?")
_PATIENT = re.compile(
    rf"(anon[a-z]*)?({PERSON}|patienten|individual|pat|empi){_ID}?(anon|hash)?|pseudonym"
    rf"|(pt|sub|\w+patient|\w+subject){_ID}|pid|mrn|eid|rid|ssn|hospital(no|number)"
    rf"|(nhs|chi|medicalrecord|socialsecurity){_ID}?"
)
_SURNAME = re.compile("(sur|last|family)?name")
_NUMBERED = re.compile(rf"\w+(id|uid|code)|accession{_ID}?")
_NAME = re.compile(rf"({PERSON}|pt|full)s?(full)?name")
_UNITS = {  # the columns that tie rows together, the widest first
    _PATIENT: "patient",
    _NAME: "patient",
    _SURNAME: "patient",
    re.compile(rf"case{_ID}?|record{_ID}"): "patient",
    re.compile(rf"(lesion|nodule|tumou?r){_ID}"): "lesion",
    re.compile(rf"(slide|wsi){_ID}?"): "slide",
    re.compile(rf"(study|exam|series|accession){_ID}?|(visit|scan|video){_ID}"): "study",
    re.compile(rf"id|(sample|specimen){_ID}?|eye{_ID}"): "group",
}
_LABEL = re.compile(r"labels?|class|classname|classlabel|target|diagnosis|dx|category|finding")
_LABEL_LIKE = re.compile(
    r"\w*(labels?|class|classification|diagnosis|findings?)|(label|class|diagnosis)(name|id|\d)"
    r"|pathology|histology|diagnostic|groundtruth"
)
_SPLIT = re.compile(r"split|set|subset|partition|dataset|datasplit|traintest")
_KNOWN = re.compile(
    "|".join(kind.pattern for kind in (_FILE, _IMAGE, _EXAM, _PATIENT, _NAME, _LABEL, _SPLIT))
)
_without_number = methodcaller("strip", "0123456789.,+-eE")
_SUMMARY = re.compile(
    r"(?i)((grand |sub)?totals?|sum(me)?|count|mean|average|avg|median|(min|max)(imum)?|variance"
    r"|std?\W*(d?ev)?|standard deviation|sd|\d\d%)( ?\(.*\))?"
)
_TITLE_ROWS = 30


@dataclass(frozen=True)
class Sheet:
    file: str
    headings: list[str]  # "1", "2" and so on where there is no header
    rows: Cells
    has_header: bool

    @cached_property
    def columns(self) -> Cells:
        return transposed(self.rows) or [()] * len(self.headings)

    @cached_property
    def keys(self) -> list[str]:
        return list(map(_key, self.headings))

    def column(self, index: int | None) -> list[str]:
        return [""] * len(self.rows) if index is None else list(self.columns[index])

    def headed(self, pattern: re.Pattern[str]) -> list[int]:
        return [i for i, key in enumerate(self.keys) if pattern.fullmatch(key)]

    def named(self, name: str | None, option: str) -> int | None:
        if name is None:
            return None
        found = [i for i, heading in enumerate(self.headings) if heading == name]
        found = found or self.headed(re.compile(re.escape(_key(name))))
        if len(found) != 1:
            hint = "" if found else suggestion(name, self.headings)
            raise self.unclear(f"has {len(found) or 'no'} columns called '{name}'", option, hint)
        return found[0]

    def only(self, found: Sequence[int], what: str, option: str) -> int | None:
        if len(found) > 1:
            names = " or ".join(self.headings[i] for i in found)
            choices = offer(self.choices(found, option))
            raise FeaturebankError(f"{self.file} could have its {what} in {names}. Add:{choices}")
        return found[0] if found else None

    def choices(self, columns: Iterable[int], option: str) -> list[tuple[str, list[str]]]:
        filled = {i: dict.fromkeys(filter(None, self.column(i))) for i in columns}
        return [(some(cells, 3), [option, self.headings[i]]) for i, cells in filled.items()]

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
    ties: tuple[int, ...] = ()  # further columns that tie rows together, such as a lesion's id


def unit_of(heading: str) -> str:
    """What the rows that share a value of this column are, if its heading tells."""
    return next((unit for kind, unit in _UNITS.items() if kind.fullmatch(_key(heading))), "")


def heads_labels(heading: str) -> bool:
    return bool(_LABEL.fullmatch(_key(heading)))


def heads_description(heading: str) -> bool:
    """Whether it is a usual heading of files, ids, patients, labels or splits."""
    return bool(_KNOWN.fullmatch(_key(heading)))


def header_row(cells: Cells, asked: Iterable[str]) -> int | None:
    """The row near the top with the most headings that are well known or were asked for."""
    wanted = {_key(name) for name in asked if not name.isdigit()}
    # Numbers are passed over quickly, unless a heading like one was asked for.
    could_head = _without_number if all(map(_without_number, wanted)) else bool

    def score(number: int) -> tuple[int, int]:
        row = cells[number]
        others = [other for other in cells[:200] if other != row]
        known = sum(
            # A word that comes again in its column, like 'patient' beside 'control', is a value.
            not any(other[i : i + 1] == [cell] for other in others)
            for i, cell in compress(enumerate(row), map(could_head, row))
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
        if has_header and len(row) > len(top) and any(row[len(top) :]):
            raise FeaturebankError(
                f"Row {number} of {file} has more cells than the header. "
                "Put quotation marks around values that hold the separator."
            )
    rows = [row for row in cells[start:] if any(row) and not (has_header and row == top)]
    summing = summaries([next(filter(None, row)) for row in rows])
    rows = [row for number, row in enumerate(rows) if number not in summing]
    if not rows:
        raise FeaturebankError(f"{file} has a header but no rows.")
    width = max(len(top), *map(len, rows))
    top, *rows = [
        row if len(row) == width else packed([*row, *[""] * (width - len(row))])
        for row in [top, *rows]
    ]
    titles = list(top) if has_header else [""] * width
    used = list(map(bool, titles))
    if not all(used):
        used = [any(column) for column in zip(titles, *rows, strict=True)]
        rows = rows if all(used) else [packed(compress(row, used)) for row in rows]
    if sum(used) < 2:
        raise FeaturebankError(
            f"{file} has only one column. Separate ids from labels by commas, semicolons or tabs."
        )
    headings = [title or str(n) for n, title in enumerate(compress(titles, used), 1)]
    return Sheet(file, headings, rows, has_header)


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
        people = [i for kind in (_PATIENT, _NAME) for i in sheet.headed(kind) if i != label_at]
        # Under 'donor' or 'subject' there may be no more than yes and no.
        fewest = 3 if len(sheet.rows) > 20 else 1
        group_at = next((i for i in people if len(set(sheet.column(i)) - {""}) >= fewest), None)
    if split_at is None:
        found = {i: _splits_in(sheet, i) for i in free(range(len(sheet.headings)))}
        headed = sheet.headed(_SPLIT) if sheet.has_header else found
        splits = [i for i in headed if found.get(i)] or [i for i in found if len(found[i]) > 1]
        split_at = sheet.only(splits, "splits", "--split-column")
    if id_at is None:
        id_at = _id_column(sheet, free(range(len(sheet.headings))), group_at)
    if label_at is None:
        alike = [i for i in sheet.headed(_LABEL_LIKE) if len(set(sheet.column(i)) - {""}) > 1]
        labels = free(sheet.headed(_LABEL)) or free(alike)
        label_at = sheet.only(labels, "labels", "--label-column")
    ties = [i for kind in _UNITS if kind not in (_NAME, _SURNAME) for i in free(sheet.headed(kind))]
    # So does any other id that only a few rows share, unlike a site's or a reader's.
    fewest = max(10, len(sheet.rows) // 5)
    ids = [
        i for i in free(sheet.headed(_NUMBERED)) if words(sheet.headings[i])[-1] in ("id", "uid")
    ]
    ids += free(sheet.headed(_SURNAME)) if group_at is None else []
    ties += [i for i in ids if len(set(sheet.column(i))) > fewest]
    ties = [i for i in dict.fromkeys(ties) if group is None and _repeats(sheet.column(i))]
    ties = [i for i in ties if len(set(sheet.column(i))) > (2 if len(sheet.rows) > 20 else 0)]
    rest = [i for i in free(range(len(sheet.headings))) if i not in ties]
    if label_at is None and rest and len(sheet.headings) == 2:
        label_at = rest[0]
    return Roles(id_at, label_at, group_at, split_at, tuple(ties))


def with_one_hot_label(sheet: Sheet) -> Sheet:
    """A run of columns in which nearly every row has a single 1 becomes one column, 'label'."""
    spare = max(len(sheet.rows) // 20, len(sheet.rows) >= 8)  # rows that may be wrong
    ticks = {}
    for index in range(min(len(sheet.headings), 200)):
        column = sheet.column(index)
        read = {cell: _tick(cell) for cell in set(column)}
        if sum(read[cell] not in (0, 1) for cell in column) <= spare:
            ticks[index] = [read[cell] == 1 for cell in column]
    best = range(0)
    for start in ticks:
        sums, end = [0] * len(sheet.rows), start
        while end in ticks and sum(total > 1 for total in sums) <= spare:
            sums, end = [a + b for a, b in zip(sums, ticks[end], strict=True)], end + 1
            if sums.count(1) >= len(sums) - spare and end - start > len(best):
                best = range(start, end)
    # Beside another column of 0 and 1, two such as 'male' and 'female' prove nothing.
    if len(best) < (2 if len(best) == len(ticks) else 3) or not sheet.has_header:
        return sheet
    rows: Cells = []
    for number, row in enumerate(map(list, sheet.rows)):
        names = [sheet.headings[i] for i in best if ticks[i][number]]
        rows.append([*row[: best.start], names[0] if len(names) == 1 else "", *row[best.stop :]])
    headings = [*sheet.headings[: best.start], "label", *sheet.headings[best.stop :]]
    return replace(sheet, headings=headings, rows=rows)


def summaries(firsts: Sequence[str]) -> set[int]:
    """The rows such as Total, by their first cells. Among people's names, a lone Max is none."""
    names = Counter(firsts)
    found = {n for n, cell in enumerate(firsts) if _SUMMARY.fullmatch(cell.rstrip(":. "))}
    found = {n for n in found if names[firsts[n]] == 1 or "total" in firsts[n].lower()}
    if {firsts[n].lower() for n in found} < {"min", "max"} and not any(map(_is_id, firsts)):
        return set()
    warn_of("Rows that sum up the table are left out", (firsts[n] for n in sorted(found)))
    return found


def _id_column(sheet: Sheet, among: list[int], group: int | None) -> int:
    free = {i: first for i in among if (first := next(filter(None, sheet.columns[i]), ""))}
    files = [i for i, first in free.items() if EXTENSION.search(first)]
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
    numbered = [i for i in sheet.headed(_NUMBERED) if i in free and not _repeats(sheet.column(i))]
    if group is None or _repeats(sheet.column(group)):
        found = sheet.only(numbered, "ids", "--id-column")
    if found is not None:
        return found
    if group is not None and (sheet.has_header or group == 0):
        return group
    rest = [i for i in free if not _LABEL.fullmatch(sheet.keys[i])]
    if rest and (not sheet.has_header or len(sheet.headings) == 2):
        return min(rest, key=lambda i: _repeats(sheet.column(i)))
    unique = [i for i in rest if not _repeats(sheet.column(i))]
    error = sheet.unclear("has no obvious column of file names or ids", "--id-column")
    raise FeaturebankError(f"{error}{offer(sheet.choices(unique[:10], '--id-column'))}")


def _tick(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return {"true": 1, "false": 0, "": 0}.get(cell.lower())


def _key(heading: str) -> str:
    return "".join(words(heading))


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _is_id(cell: str) -> bool:
    return bool(re.fullmatch(r"[\w./\\-]*\d[\w./\\-]*", cell) or EXTENSION.search(cell))


def _is_data(row: Sequence[str]) -> bool:
    return _is_id(next(filter(None, row), ""))


def _repeats(values: list[str]) -> bool:
    filled = [value for value in values if value]
    return len(set(filled)) < len(filled)


def _splits_in(sheet: Sheet, column: int) -> set[str]:
    cells = sheet.column(column)
    if not mentions_split("\n".join(cells)):  # settles a column of measurements quickly
        return set()
    names = (cell for cell in set(cells) if not re.search(r"[/.]|\d\d", cell))
    return set(map(split_name, names)) & {"train", "val", "test"}
