"""What a table's columns and the samples' paths each show of the patients."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from featurebank.data.labels.columns import unit_of
from featurebank.data.labels.filenames import Guess, guess_patients, number_in
from featurebank.data.labels.folders import Folders, folder_evidence
from featurebank.data.labels.patients import HANDFUL, Evidence, Names, clue, follows_labels, spread
from featurebank.data.labels.table import LabelRow, LabelTable
from featurebank.data.names import EXTENSION, stem
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, offer, some, warn_of
from featurebank.support.spelling import spelling_key, words


def table_evidence(
    table: LabelTable, samples: Sequence[Sample], rows: Sequence[Sequence[LabelRow]], named: bool
) -> list[Evidence]:
    """The patient column comes first. `named` says that the user chose it."""
    pairs = [(sample.origin, row) for sample, own in zip(samples, rows, strict=True) for row in own]
    found = []
    if heading := table.group_column:
        keys, source = [(exam, row.group) for exam, row in pairs], f"column {heading}"
        people = [sorted({row.group for row in own} - {""}) for own in rows]
        joined = (" = ".join(own) for own in people if len(set(map(spelling_key, own))) > 1)
        warn_of("Patients who share a file count as one", joined, limit=100)
        unit = "patient" if named and unit_of(heading) in ("", "group") else unit_of(heading)
        found.append(clue(source, unit or "patient", keys, named or unit == "patient"))
        found += [] if named else [part_of(keys)]
    for heading in dict.fromkeys(name for row in table.rows for name in row.ties):
        ties = ((exam, row.ties.get(heading, "")) for exam, row in pairs)
        is_stated = len(words(heading)) > 1
        found.append(clue(f"column {heading}", unit_of(heading) or "group", ties, is_stated))
    # A row that labels a whole folder ties that folder's samples together.
    ids = ((exam, f"{row.split}/{row.id}".lstrip("/")) for exam, row in pairs)
    unit = unit_of(table.id_column) if unit_of(table.id_column) != "patient" else ""
    return found + [clue(f"column {table.id_column}", unit or "group", ids, True)] * (not named)


def path_evidence(
    exams: Iterable[str], folders: Folders, labels: Names
) -> tuple[list[Evidence], FeaturebankError | None]:
    """The evidence, and the question to ask if nothing else shows who the patients are."""
    found, classes = list(folder_evidence(folders, labels)), labels or folders.classes
    files = (exam for exam in exams if EXTENSION.search(exam) or exam not in folders.below)
    names = {exam: stem(exam.rpartition("/")[2]) for exam in files if ".npz#" not in exam}
    # Roboflow names its augmentations NAME.rf.HASH.
    originals = {exam: name.rpartition(".rf.")[0] for exam, name in names.items() if ".rf." in name}
    guess = guess_patients(names | originals, classes, folders.views)
    question = None
    if guess and guess.doubtful and not follows_labels(guess.keys, folders.classes):
        finer = guess_patients(names | originals, classes, folders.views, HANDFUL + 1)
        question = _question([guess, finer], len(names))
    elif guess and not guess.doubtful and not _counts_pictures(guess, found):
        source = f"file names, by {guess.pattern()}"
        found.append(clue(source, guess.unit, guess.keys.items(), guess.stated))
    found.append(clue(r"file names, by ([^/]+)\.rf\.", "original", originals.items(), False))
    return [_apart(each, folders) for each in found], question


def part_of(cells: Iterable[tuple[str, str]]) -> Evidence:
    """Ids such as P01_visit1, or former file names, hold the patient only in part."""
    pairs = [(exam, cell) for exam, cell in cells if cell and not cell.isdigit()]
    guess = guess_patients({cell: stem(cell) for _, cell in pairs}, {}, {})
    files = any(EXTENSION.search(cell) for _, cell in pairs)
    if not guess or "|" in guess.lead or not (guess.stated or guess.told or files):
        return Evidence("", "patient", ())
    parts = ((exam, guess.keys.get(cell, "")) for exam, cell in pairs)
    return clue(f"its part {guess.lead}({guess.key})", "patient", parts, True)


def _counts_pictures(guess: Guess, folders: list[Evidence]) -> bool:
    """Whether the names come again in every patient's folder, as 1_left.png or p2.png may."""
    people = dict(folders[0].keys) if folders else {}
    count = len(set(people.values()))
    return count > max(3, len(set(guess.keys.values()))) and spread(guess.keys, people) > count / 3


def _apart(evidence: Evidence, folders: Folders) -> Evidence:
    """Numbers that run from 1 in every class and split, each time as far as needed, only count."""
    places = {e: (folders.splits.get(e), folders.classes.get(e)) for e, _ in evidence.keys}
    runs = defaultdict(set)
    for exam, key in () if evidence.stated else evidence.keys:
        runs[places[exam]].add(key)
    numbers = [set(map(number_in, keys)) for keys in runs.values()]
    counted = all(min(run) <= 1 and len(run) > max(run) - min(run) > 0 for run in numbers)
    if not counted or len(set(map(len, numbers))) < 2:
        return evidence
    keys = [(exam, "/".join([*filter(None, places[exam]), key])) for exam, key in evidence.keys]
    return Evidence(f"{evidence.source} within each class", evidence.unit, keys)


def _question(guesses: list[Guess | None], count: int) -> FeaturebankError:
    offers = {}
    for guess in filter(None, guesses):
        pattern = guess.pattern(or_whole=len(guess.keys) < count)
        examples = some(sorted(set(guess.keys.values())), 3)
        offers[f"{examples} are patients"] = ["--group-pattern", pattern]
    offers["each file is another patient's"] = ["--ungrouped"]
    return FeaturebankError(
        "Many file names start alike, and it cannot be told whether that names the patient. "
        f"Add one of these:{offer(offers.items())}"
    )
