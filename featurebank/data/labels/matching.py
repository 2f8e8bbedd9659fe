"""Which rows of a table speak of which samples.

Ids may name files, exams, the folders at one depth, or patients. One reading is chosen for the
whole table, so that patient 1 is never taken for file 1.png in a single row.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import zip_longest

from featurebank.data.labels.patients import Names
from featurebank.data.labels.table import LabelRow, LabelTable, agreed
from featurebank.data.labels.words import split_in
from featurebank.data.names import EXTENSION, is_position, stem
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, log, some, warn_of

_FILES, _PATIENTS = "file names", "patient ids"


@dataclass(frozen=True)
class Match:
    by: str  # what the ids were taken to be
    rows: dict[int, list[int]]  # row numbers by sample number
    found: int  # how many different things the rows name
    unclear: dict[str, list[str]]  # ids that name several things


def row_numbers(
    table: LabelTable, samples: Sequence[Sample], patients: Iterable[Names]
) -> list[list[int]]:
    """Each sample's rows, by number. All that finds no partner is named."""
    match = _best_match(table, samples, patients)
    log.info(
        "Column '%s' matches %d of %d samples, by %s.",
        *(table.id_column, len(match.rows), len(samples), match.by),
    )
    used = {row for numbers in match.rows.values() for row in numbers}
    warn_of(
        "Rows without a file are not used",
        (row.id for n, row in enumerate(table.rows) if n not in used),
    )
    warn_of("Files without a row", (s.exam for n, s in enumerate(samples) if n not in match.rows))
    return [match.rows.get(n, []) for n in range(len(samples))]


def rows_of(
    table: LabelTable, samples: Sequence[Sample], patients: Iterable[Names]
) -> list[list[LabelRow]]:
    """Each sample's rows. Those that give no label are named too."""
    rows = [[table.rows[n] for n in own] for own in row_numbers(table, samples, patients)]
    bare = [own for own in rows if own and table.label_column and not agreed(own).label]
    clash = {own[0].id: any(row.label for row in own) for own in bare}
    warn_of("Rows with an empty label", (id_ for id_ in clash if not clash[id_]))
    warn_of("Ids with conflicting labels stay unlabelled", (id_ for id_ in clash if clash[id_]))
    return rows


def _best_match(table: LabelTable, samples: Sequence[Sample], patients: Iterable[Names]) -> Match:
    per_patient = table.id_column == table.group_column
    readings = list(_readings(samples))
    exams = readings[0][1]
    people = cache(lambda: [[own.get(exam, "") for exam in exams] for own in patients if own])
    matches: list[Match] = []
    # An array's id is its place in a list, which has nothing to do with a file called image1.png.
    for spell in _SPELLINGS[:1] if all(map(is_position, exams)) else _SPELLINGS:
        ids = _spelt([row.id for row in table.rows], spell)
        if spell is _loosely:  # a download may keep no more of a path than its first folder
            ids = [id_.partition("/")[0] for id_ in ids]
            if matches or 2 * len(set(ids)) < len({row.id for row in table.rows}):
                break
        found = [_match(by, names, spell, ids, table.rows) for by, names in readings]
        if per_patient or not _complete(found, ids):
            found += [_match(_PATIENTS, names, spell, ids, table.rows) for names in people()]
        found = [match for match in found if match.found]
        if per_patient and any(match.by != _FILES for match in found):
            found = [match for match in found if match.by != _FILES or not match.unclear]
        matches += found
        if _complete(found, ids):
            break
    if not matches:
        raise FeaturebankError(
            f"No id in column '{table.id_column}' ({some((row.id for row in table.rows), 3)}) "
            f"names a file, folder or patient ({some((sample.id for sample in samples), 3)}). "
            "Choose the column with --id-column, or get patients from names with --group-pattern."
        )
    # A row that names a file speaks of that file, not of others that start like it.
    best, *others = sorted(
        matches,
        key=lambda m: (-m.found, bool(m.unclear), (m.by == _PATIENTS) > per_patient, -len(m.rows)),
    )
    if best.unclear and not per_patient:
        id_, names = next(iter(best.unclear.items()))
        raise FeaturebankError(
            f"The table's id '{id_}' could be any of {some(names, 3)}. Write the folder into the "
            f"ids or, if these are one patient, add --group-column '{table.id_column}'."
        )
    for other in others:
        rival = other.by != best.by and other.found == best.found and not other.unclear
        if rival and any(best.rows.get(n, rows) != rows for n, rows in other.rows.items()):
            raise FeaturebankError(
                f"The ids in column '{table.id_column}' fit both {best.by} and {other.by}. "
                "Write whole paths into the table."
            )
    return best


def _complete(matches: list[Match], ids: list[str]) -> bool:
    return any(match.found == len(set(ids)) and not match.unclear for match in matches)


def _readings(samples: Sequence[Sample]) -> Iterator[tuple[str, list[str]]]:
    """Each thing that an id could name, with every sample's name for it."""
    ids, exams = [sample.id for sample in samples], [sample.origin for sample in samples]
    yield _FILES, exams
    volumes = [sample.exam for sample in samples]
    if volumes != exams:
        yield "volumes", volumes
    if ids != volumes:
        yield "frames", ids
    above = [_folders_of(exam) for exam in exams]
    for depth, folders in enumerate(zip_longest(*above, fillvalue=""), 1):
        yield f"folders at depth {depth}", list(folders)


def _folders_of(exam: str) -> list[str]:
    folders = [exam[: step.start()] for step in re.finditer("[/#]", exam)]
    # A name with no extension may be a DICOM series, which is a folder itself.
    return folders if "#" in exam or EXTENSION.search(exam) else [*folders, exam]


def _match(
    by: str, names: list[str], spell: Callable[[str], str], ids: list[str], rows: Sequence[LabelRow]
) -> Match:
    distinct = [name for name in dict.fromkeys(names) if name]
    wanted = {ending for id_ in ids for ending in _endings(id_)}
    whole, endings = defaultdict(list), defaultdict(list)
    for name, spelt in zip(distinct, _spelt(distinct, spell), strict=True):
        if spelt in wanted:
            whole[spelt].append(name)
        for ending in wanted.intersection(_endings(spelt)):
            endings[ending].append(name)

    matched = defaultdict(list)
    found, unclear = set(), {}
    by_folder: dict[str, dict[str, set[str]]] = {}
    for number, (id_, row) in enumerate(zip(ids, rows, strict=True)):
        # The id may be the end of the path, or the path the end of the id.
        named = whole.get(id_) if "/" in id_ else None
        named = named or endings.get(id_)
        if not named and "/" in id_:
            named = next((whole[end] for end in _endings(id_) if end in whole), None)
        if not named:
            continue
        if len(named) > 1:
            if id_ not in by_folder:
                by_folder[id_] = _by_folder(named)
            named = _in_own_folder(row, by_folder[id_]) or named
        found.add(named[0])
        if len(named) > 1:
            unclear[row.id] = named
            if row.group != row.id:
                continue
        for name in named:
            matched[name].append(number)
    by_sample = {number: matched[name] for number, name in enumerate(names) if name in matched}
    return Match(by, by_sample, len(found), unclear)


def _by_folder(names: list[str]) -> dict[str, set[str]]:
    inside = defaultdict(set)
    for name in names:
        for folder in set(name.split("/")[:-1]):
            inside[split_in(folder)[0] or folder.casefold()].add(name)
    return inside


def _in_own_folder(row: LabelRow, by_folder: dict[str, set[str]]) -> list[str]:
    """Of several files with one name, those in the folders of the row's patient and split."""
    hints = [hint.casefold() for hint in (row.group, row.split) if hint != row.id]
    places = [by_folder[hint] for hint in hints if hint in by_folder]
    return sorted(places[0] & places[-1]) if places else []


def _endings(path: str) -> Iterator[str]:
    while path:
        yield path
        path = path.partition("/")[2]


def _spelt(names: list[str], spell: Callable[[str], str]) -> list[str]:
    # One long text is far quicker to rewrite than many short ones.
    return spell("\n".join(name.replace("\n", " ") for name in names)).split("\n") if names else []


def _as_written(lines: str) -> str:
    lines = unicodedata.normalize("NFC", lines).replace("\\", "/").replace("//", "/")
    return re.sub(r"(?m)^\.?/|/$", "", lines)


def _without_extension(lines: str) -> str:
    return stem(_as_written(lines)).lower()


def _without_uuid(lines: str) -> str:
    """TCGA's tables name a slide by its barcode, to which its file adds a UUID."""
    return re.sub(r"(?m)\.[0-9a-f]{8}-[0-9a-f-]{27}$", "", _without_extension(lines))


def _without_zeros(lines: str) -> str:
    """Excel turns 007 into 7, and pandas turns 7 into 7.0."""
    return re.sub(r"(?m)(?<![^/\n])0*(\d+)(?:[.,]0+)?$", r"\1", _without_extension(lines))


def _without_gaps(lines: str) -> str:
    """Spaces, hyphens and underscores count only between numbers: 1_11 is not 11_1."""
    return re.sub(r"(?<!\d)[-_ ]|[-_ ](?!\d)", "", re.sub(r"[-_ ]+", "_", _without_zeros(lines)))


def _loosely(lines: str) -> str:
    """The last resort: 12 for patient012."""
    return re.sub(r"(?m)(?<![^/\n])[a-z]*0*(?=\d)", "", _without_gaps(lines))


_SPELLINGS = _as_written, _without_extension, _without_uuid, _without_zeros, _without_gaps, _loosely
