"""What the ids and headers of samples show of their patients, without any table."""

from collections import defaultdict
from collections.abc import Iterable

from featurebank.data.labels.filenames import Guess, guess_patients, number_in
from featurebank.data.labels.folders import Folders, folder_evidence
from featurebank.data.labels.patients import HANDFUL, Evidence, Names, clue, follows_labels, spread
from featurebank.data.names import EXTENSION, stem
from featurebank.errors import FeaturebankError, offer, some


def path_evidence(
    exams: Iterable[str], folders: Folders, labels: Names
) -> tuple[list[Evidence], FeaturebankError | None]:
    """The evidence, and the question to ask if nothing else shows who the patients are."""
    found, classes = list(folder_evidence(folders, labels)), labels or folders.classes
    files = (exam for exam in exams if EXTENSION.search(exam) or exam not in folders.below)
    names = {exam: stem(exam.rpartition("/")[2]) for exam in files if ".npz#" not in exam}
    # Roboflow names the copies that it alters NAME.rf.HASH.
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
    choices = {}
    for guess in filter(None, guesses):
        pattern = guess.pattern(or_whole=len(guess.keys) < count)
        examples = some(sorted(set(guess.keys.values())), 3)
        choices[f"{examples} are patients"] = ["--group-pattern", pattern]
    choices["each file is another patient's"] = ["--ungrouped"]
    return FeaturebankError(
        "Many file names start alike, and it cannot be told whether that names the patient. "
        f"Add one of these:{offer(choices.items())}"
    )
