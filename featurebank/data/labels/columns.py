"""Which row of a sheet is its header, and which column is which."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from itertools import compress, zip_longest
from operator import methodcaller

from featurebank.data.labels.words import PERSON, mentions_split, split_name
from featurebank.data.names import EXTENSION, stem
from featurebank.data.packed import transposed
from featurebank.data.sheets import Cells
from featurebank.errors import FeaturebankError, offer, some, suggestion, warn_of
from featurebank.options import ColumnOptions
from featurebank.support.spelling import heading_key, without_unit, words

_ID = "(id|no|nr|num|number|nummer|code|uid|instanceuid|key|identifier|barcode|idx)"
_FILE = re.compile(r"(image|img|scan|video|dicom)?(file|filename|filepath|path|fname)")
_IMAGE = re.compile(r"(image|img|scan|video|clip|file|isic|dicom)(id|name|index)?")
_SLIDE = re.compile(r"(slide|wsi)(id|name|file|filename|path)?")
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
_SMALL = re.compile(r"\d{0,4}")
_TITLE_ROWS = 30

Files = Callable[[], Iterable[str]]  # lists the samples' ids or paths, if that turns out to matter


@dataclass(frozen=True)
class Sheet:
    file: str
    headings: list[str]  # "1", "2" and so on where there is no header
    columns: Cells
    has_header: bool = True

    @property
    def height(self) -> int:
        return len(self.columns[0])

    @cached_property
    def keys(self) -> list[str]:
        return list(map(heading_key, self.headings))

    def column(self, index: int | None) -> list[str]:
        return [""] * self.height if index is None else list(self.columns[index])

    def distinct(self, index: int) -> list[str]:
        return list(dict.fromkeys(filter(None, self.columns[index])))

    def repeats(self, index: int) -> bool:
        return len(self.distinct(index)) < _filled(self.columns[index])

    def headed(self, pattern: re.Pattern[str]) -> list[int]:
        return [i for i, key in enumerate(self.keys) if pattern.fullmatch(key)]

    def called(self, name: str) -> list[int]:
        """As written, or in other case or punctuation, or without its unit."""
        key, bare = heading_key(name), (heading_key(without_unit(h)) for h in self.headings)
        return (
            [i for i, heading in enumerate(self.headings) if heading == name]
            or [i for i, own in enumerate(self.keys) if own == key]
            or [i for i, own in enumerate(bare) if own == key]
        )

    def several(self, names: str) -> list[int]:
        """The columns of --label-column A,B,C. A heading may hold commas, and the longest wins."""
        pieces, found = [piece.strip() for piece in names.split(",") if piece.strip()], []
        commas = [heading.count(",") for heading in self.headings]
        while pieces:
            for count in range(min(len(pieces), max(commas) + 1), 0, -1):
                whole = self.called(",".join(pieces[:count]))
                if count == 1 or [i for i in whole if commas[i] == count - 1]:
                    break
            found.append(self.named(",".join(pieces[:count]), "--label-column"))
            del pieces[:count]
        return [index for index in dict.fromkeys(found) if index is not None]

    def named(self, name: str | None, option: str) -> int | None:
        if name is None:
            return None
        if len(found := self.called(name)) != 1:
            hint = "" if found else suggestion(name, self.headings)
            raise self.unclear(f"has {len(found) or 'no'} columns called '{name}'", option, hint)
        return found[0]

    def only(self, found: Sequence[int], what: str, option: str) -> int | None:
        if len(found) > 1:
            names = " or ".join(self.headings[i] for i in found)
            offers = self.offer(found, option)
            raise FeaturebankError(f"{self.file} could have its {what} in {names}. Add:{offers}")
        return found[0] if found else None

    def offer(self, columns: Iterable[int], option: str) -> str:
        return offer((some(self.distinct(i), 3), [option, self.headings[i]]) for i in columns)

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
    others: list[int]
    ties: list[int]  # those of the others that tie rows together, such as a lesion's id
    findings: list[int]  # if the label has several columns; `label` is then the first


def named_columns(options: ColumnOptions) -> dict[str, str]:
    """The headings that the user gave, by option."""
    named = {f.name: name for f in fields(ColumnOptions) if (name := getattr(options, f.name))}
    return {role: name if isinstance(name, str) else ",".join(name) for role, name in named.items()}


def asked_headings(options: ColumnOptions) -> list[str]:
    return [each for name in named_columns(options).values() for each in (name, *name.split(","))]


def unit_of(heading: str) -> str:
    """What the rows that share a value of this column are, if its heading tells."""
    return next((unit for kind, unit in _UNITS.items() if kind.fullmatch(heading_key(heading))), "")


def heads_labels(heading: str) -> bool:
    return bool(_LABEL.fullmatch(heading_key(heading)))


def heads_ids(heading: str) -> bool:
    return any(kind.fullmatch(heading_key(heading)) for kind in (_FILE, _IMAGE, _SLIDE, _EXAM))


def heads_description(heading: str) -> bool:
    """Whether it is a usual heading of files, ids, patients, labels or splits."""
    return bool(_KNOWN.fullmatch(heading_key(heading)))


def header_row(cells: Cells, asked: Iterable[str]) -> int | None:
    """The row near the top with the most headings that are well known or were asked for."""
    wanted = {heading_key(name) for name in asked if not name.isdigit()}
    # Numbers are passed over quickly, unless a heading like one was asked for.
    could_head = _without_number if all(map(_without_number, wanted)) else bool

    def score(number: int) -> tuple[int, int]:
        row = cells[number]
        others = [other for other in cells[:200] if other != row]
        known = sum(
            # A word that comes again in its column, like 'patient' beside 'control', is a value.
            not any(other[i : i + 1] == [cell] for other in others)
            for i, cell in compress(enumerate(row), map(could_head, row))
            if {heading_key(cell), heading_key(without_unit(cell))} & wanted
            or heads_description(cell)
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
    columns = transposed(rows, max(len(top), *map(len, rows)))
    titled = zip_longest(top if has_header else (), columns, fillvalue="")
    used = [(title, column) for title, column in titled if title or any(column)]
    if len(used) < 2:
        raise FeaturebankError(
            f"{file} has only one column. Separate ids from labels by commas, semicolons or tabs."
        )
    headings = [title or str(n) for n, (title, _) in enumerate(used, 1)]
    return Sheet(file, headings, [column for _, column in used], has_header)


def find_roles(sheet: Sheet, asked: ColumnOptions, files: Files = tuple) -> Roles:
    """The columns that were asked for by name, and the obvious ones for the rest."""
    id_at = sheet.named(asked.id_column, "--id-column")
    label_ats = sheet.several(named_columns(asked).get("label_column", ""))
    label_at = label_ats[0] if label_ats else None
    group_at = sheet.named(asked.group_column, "--group-column")
    split_at = sheet.named(asked.split_column, "--split-column")
    every = range(len(sheet.headings))
    # Under 'donor' or 'subject' there may be no more than yes and no.
    fewest = 3 if sheet.height > 20 else 1

    def free(columns: Iterable[int]) -> list[int]:
        return [i for i in columns if i not in (id_at, label_at, *label_ats, group_at, split_at)]

    if group_at is None:
        people = [i for kind in (_PATIENT, _NAME) for i in sheet.headed(kind) if i not in label_ats]
        group_at = next((i for i in people if len(sheet.distinct(i)) >= fewest), None)
    if split_at is None:
        found = {i: _splits_in(sheet.column(i)) for i in free(every)}
        headed = sheet.headed(_SPLIT) if sheet.has_header else found
        splits = [i for i in headed if found.get(i)] or [i for i in found if len(found[i]) > 1]
        split_at = sheet.only(splits, "splits", "--split-column")
    if id_at is None:
        id_at = _id_column(sheet, free(every), group_at, files)
    if label_at is None:
        alike = [i for i in sheet.headed(_LABEL_LIKE) if len(sheet.distinct(i)) > 1]
        labels = free(sheet.headed(_LABEL)) or free(alike)
        label_at = sheet.only(labels, "labels", "--label-column")
    ties = free(_ties(sheet, group_at is None)) if asked.group_column is None else []
    ties = [i for i in ties if sheet.repeats(i) and len(set(sheet.columns[i])) >= fewest]
    if label_at is None and len(every) == 2:
        label_at = next((i for i in free(every) if i not in ties), None)
    return Roles(
        id_at, label_at, group_at, split_at, free(every), ties, label_ats * (len(label_ats) > 1)
    )


def with_one_hot_label(sheet: Sheet) -> Sheet:
    """A run of columns in which nearly every row has a single 1 becomes one column, 'label'."""
    spare = max(sheet.height // 20, sheet.height >= 8)  # rows that may be wrong
    ticks = {}
    for index in range(min(len(sheet.headings), 200)):
        column = sheet.column(index)
        read = {cell: _tick(cell) for cell in set(column)}
        if sum(read[cell] not in (0, 1) for cell in column) <= spare:
            ticks[index] = [read[cell] == 1 for cell in column]
    best = range(0)
    for start in ticks:
        sums, end = [0] * sheet.height, start
        while end in ticks and sum(total > 1 for total in sums) <= spare:
            sums, end = [a + b for a, b in zip(sums, ticks[end], strict=True)], end + 1
            if sums.count(1) >= len(sums) - spare and end - start > len(best):
                best = range(start, end)
    # Beside another column of 0 and 1, two such as 'male' and 'female' prove nothing.
    if len(best) < (2 if len(best) == len(ticks) else 3) or not sheet.has_header:
        return sheet
    ticked = ([sheet.headings[i] for i in best if ticks[i][row]] for row in range(sheet.height))
    labels = [names[0] if len(names) == 1 else "" for names in ticked]
    headings = [*sheet.headings[: best.start], "label", *sheet.headings[best.stop :]]
    columns = [*sheet.columns[: best.start], labels, *sheet.columns[best.stop :]]
    return replace(sheet, headings=headings, columns=columns)


def summaries(firsts: Sequence[str]) -> set[int]:
    """The rows such as Total, by their first cells. Among people's names, a lone Max is none."""
    names = Counter(firsts)
    found = {n for n, cell in enumerate(firsts) if _SUMMARY.fullmatch(cell.rstrip(":. "))}
    found = {n for n in found if names[firsts[n]] == 1 or "total" in firsts[n].lower()}
    if {firsts[n].lower() for n in found} < {"min", "max"} and not any(map(_is_id, firsts)):
        return set()
    warn_of("Rows that sum up the table are left out", (firsts[n] for n in sorted(found)))
    return found


def _id_column(sheet: Sheet, among: list[int], group: int | None, files: Files) -> int:
    free = {i: first for i in among if (first := next(filter(None, sheet.columns[i]), ""))}
    for candidates in _likely_ids(sheet, free, group, files):
        if (found := sheet.only(candidates, "ids", "--id-column")) is not None:
            return found
    if group is not None and (sheet.has_header or group == 0):
        return group
    rest = [i for i in free if not _LABEL.fullmatch(sheet.keys[i])]
    if rest and (not sheet.has_header or len(sheet.headings) == 2):
        return min(rest, key=sheet.repeats)
    unique = [i for i in rest if not sheet.repeats(i)]
    error = sheet.unclear("has no obvious column of file names or ids", "--id-column")
    raise FeaturebankError(f"{error}{sheet.offer(unique[:10], '--id-column')}")


def _likely_ids(
    sheet: Sheet, free: dict[int, str], group: int | None, files: Files
) -> Iterator[list[int]]:
    """Columns that may hold the ids, the likeliest first. `free` has each one's first value."""
    yield [i for i in sheet.headed(_FILE) if i in free]
    suffixed = [i for i, first in free.items() if EXTENSION.search(first)]
    yield [i for i in suffixed if not {"mask", "seg"} & set(words(sheet.headings[i]))]
    yield [i for i in sheet.headed(_IMAGE) if i in free]
    yield [i for i in sheet.headed(_SLIDE) if i in free and not sheet.repeats(i)][:1]
    exams = [i for i in sheet.headed(_EXAM) if i in free]
    if group is None or sheet.repeats(group):
        yield exams
        yield [i for i in sheet.headed(_NUMBERED) if i in free and not sheet.repeats(i)]
    elif exams:
        # With one row per patient, an 'id' that counts 1, 2, 3 may be no more than a row number.
        yield [*exams, group] if _counts_rows(sheet, exams[0]) else exams
    yield _naming_files(sheet, free, group, files)


def _naming_files(sheet: Sheet, free: Iterable[int], group: int | None, files: Files) -> list[int]:
    """Columns that hold the files' names under whatever heading, unless the patients' does."""
    unique = [i for i in free if not (sheet.repeats(i) or _counts_rows(sheet, i))]
    if group is not None and not sheet.repeats(group):  # an age could match a file by chance
        unique = [i for i in unique if not all(map(_SMALL.fullmatch, sheet.columns[i]))]
    if not unique:
        return []
    stems = Counter(stem(id.rpartition("/")[2]).casefold().lstrip("0") for id in files())

    def fits(index: int) -> bool:
        cells = sheet.distinct(index)
        return 2 * sum(stems[cell.casefold().lstrip("0")] == 1 for cell in cells) > len(cells)

    return [] if group is not None and fits(group) else list(filter(fits, unique))


def _counts_rows(sheet: Sheet, index: int) -> bool:
    return sheet.column(index) in (
        [str(n + first) for n in range(sheet.height)] for first in (0, 1)
    )


def _ties(sheet: Sheet, by_surname: bool) -> Iterable[int]:
    """Columns of lesions and the like, and of any id that few rows share, unlike a site's."""
    units = [i for kind in _UNITS if kind not in (_NAME, _SURNAME) for i in sheet.headed(kind)]
    ids = [i for i in sheet.headed(_NUMBERED) if words(sheet.headings[i])[-1] in ("id", "uid")]
    ids += sheet.headed(_SURNAME) if by_surname else []
    varied = [i for i in ids if len(set(sheet.columns[i])) > max(10, sheet.height // 5)]
    return dict.fromkeys(units + varied)


def _tick(cell: str) -> float | None:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return {"true": 1, "false": 0, "": 0}.get(cell.lower())


def _filled(row: Sequence[str]) -> int:
    return sum(map(bool, row))


def _is_id(cell: str) -> bool:
    return bool(re.fullmatch(r"[\w./\\-]*\d[\w./\\-]*", cell) or EXTENSION.search(cell))


def _is_data(row: Sequence[str]) -> bool:
    return _is_id(next(filter(None, row), ""))


def _splits_in(cells: list[str]) -> set[str]:
    if not mentions_split("\n".join(cells)):  # settles a column of measurements quickly
        return set()
    names = (cell for cell in set(cells) if not re.search(r"[/.]|\d\d", cell))
    return set(map(split_name, names)) & {"train", "val", "test"}
