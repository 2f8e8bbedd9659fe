"""What the folders above the samples mean: splits, classes, patients or nothing."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from featurebank.data.labels import words
from featurebank.data.labels.filenames import Guess, guess_patients
from featurebank.data.labels.patients import HANDFUL, MANY, Evidence, Names, clue, crowded, spread
from featurebank.data.labels.words import PATIENT, split_in
from featurebank.data.names import EXTENSION, PLANES, is_packaging
from featurebank.errors import log, some
from featurebank.support.giveaways import PLACE
from featurebank.support.spelling import one_spelling

Paths = Mapping[str, tuple[str, ...]]  # each exam's folders, outermost first

_DATED = re.compile(rf"(?:{words.DATE})(?:[-_ t]?\d{{4,6}})?|(?:199|20[0-3])\d(?:-\d\d)?", re.I)
_MONTH = re.compile(rf"(?:\d\d[-_ ])?{words.MONTH}", re.I)
_PLACE = re.compile(rf".*(?<![a-z])(?:{PLACE})(?![a-z]{{2}})", re.I | re.DOTALL)
_VIEW = re.compile(rf"(?:{words.VIEW}|{words.VISIT}|{words.ALTERED})$", re.I)
_VISIT = re.compile(
    rf"{words.VISIT}|(?:{words.TIME})(?![a-z])|(?:study|exam)[-_ ]?\d|ses-|m\d+$", re.I
)
_PART = re.compile(
    r"(?:study|exam|series|scan|acc(?:ession)?|se|st|im|img)[-_ ]?\d|[\d.]{20}", re.I
)


@dataclass(frozen=True)
class Folders:
    splits: Names
    classes: Names  # empty if the outermost folders are patients
    below: Paths
    views: Names  # folders such as left/ or visit2/
    levels: list[Names]  # those that could be the classes, the likeliest first
    unsure: bool  # whether the classes have a rival


def read_folders(exams: Iterable[str], headers: Names) -> Folders:
    splits, paths = _take_splits({exam: _folders(exam) for exam in exams})
    paths = _unwrap(_telling(paths))
    top, inner = _level(paths, 0), _level(paths, 1)
    # Above classes, 40X or hospital_A is no class itself.
    while _recurs(inner, top) and _all(top, _VIEW, _PLACE) and _could_be_classes(inner, 10):
        paths = {exam: path[1:] for exam, path in paths.items()}
        top, inner = inner, _level(paths, 1)
    views = {e: "/".join(filter(_VIEW.match, path)) for e, path in paths.items() if path}
    classes = {} if _are_patients(top, inner, headers) else top
    rest = {
        exam: tuple(n for n in path[bool(classes) :] if not (_VIEW.match(n) or _PLACE.match(n)))
        for exam, path in paths.items()
    }
    below = _unwrap(rest, classes)
    second = _level(below, 0 if classes else 1)
    rival = _could_be_classes(second) and not _all(second, _PART)
    if classes and rival:
        counted = _count(second) > HANDFUL + 1 and all(map(str.isdigit, second.values()))
        kinds = crowded(second.values()) and not _level(below, 1)
        rival = (_recurs(second, top) and not counted) or kinds
    outer = _could_be_classes(top) if rival else _count(top) <= MANY and not _all(top, PATIENT)
    levels = [second] * rival + [top] * outer
    return Folders(splits, classes, below, views, levels, bool(classes and rival))


def folder_evidence(folders: Folders, labels: Names) -> Iterator[Evidence]:
    paths, top = _beside_labels(folders, labels), folders.classes
    first = _level(paths, 0)
    named = {e: name for e, path in paths.items() if (name := next(filter(_is_id, path), ""))}
    if _count(first) > _count(named) and spread(named, first) > 2:
        named = {}  # as in anna/case1 and ben/case1
    levels = [{**first, **named}] + [first] * (bool(named) and _count(first) > MANY)
    visited = _all(_level(paths, 1), _VISIT) or _all(folders.views, _VISIT)
    for names in levels:
        if _all(names, _PART) and _recurs(names, top) and _count(names) <= HANDFUL:
            continue
        # Each folder counts once, however much it holds.
        folder = {exam: f"{top.get(exam, '')}/{name}" for exam, name in names.items()}
        classes = {folder[exam]: top[exam] for exam in names if exam in top}
        guess = guess_patients({folder[exam]: name for exam, name in names.items()}, classes, {})
        guess = guess or Guess("", "", {})
        parts = [(exam, guess.keys.get(folder[exam], name)) for exam, name in names.items()]
        if (guess.stated or guess.told) and not guess.doubtful:
            yield clue("folder names", guess.unit, parts, guess.stated)
            continue
        unit = words.unit_in(min(names.values(), default=""))
        people = (visited or _are_serial(names)) and not (guess.doubtful and guess.told)
        unit = unit if unit != "patient" or people else "folder"
        yield clue("folder names", unit, names.items(), False)
        yield clue("folder names", "folder", parts if guess.keys else (), False)


def pattern_for(level: Names) -> str:
    names = (re.sub(r"\\([ -])", r"\1", re.escape(name)) for name in sorted(set(level.values())))
    return f"(?i)(?:^|/)({'|'.join(names)})(?:[/#]|$)"


def _beside_labels(folders: Folders, labels: Names) -> Paths:
    """The folders that may be patients. Labels from elsewhere can show that the top ones are."""
    paths, top = folders.below, folders.classes
    sizes = Counter(label for label, _ in {(labels[e], top[e]) for e in top if labels.get(e)})
    everywhere = spread(top, folders.splits) > 1.5
    revisited = _all(_level(paths, 0), _VISIT) or _all(folders.views, _VISIT)
    several_per_label = min(sizes.values(), default=0) > 1
    # A table may correct a few of the labels that the folders give.
    corrected = sum(top[e].casefold() == labels.get(e, "").casefold() for e in top) > len(top) / 2
    if (_count(top) > HANDFUL or revisited) and several_per_label and not (everywhere or corrected):
        paths = {exam: (top[exam], *paths[exam]) for exam in top}
    paths = {exam: tuple(n for n in path if n != labels.get(exam)) for exam, path in paths.items()}
    # A few wards or subtypes may stand above the patients.
    outer, inner = _level(paths, 0), _level(paths, 1)
    few = _count(outer) <= HANDFUL < _count(inner) and not any(map(_is_id, set(outer.values())))
    if few and not (_recurs(inner, outer) or _all(inner, _PART, _VISIT)):
        paths = {exam: path[1:] or path for exam, path in paths.items()}
    return paths


def _folders(exam: str) -> tuple[str, ...]:
    """A name with no extension is a DICOM series, which is a folder itself."""
    path = re.sub(r"#(series\d+|\w+/\d+)$", "", exam).split("/")
    return tuple(path[:-1] if EXTENSION.search(path[-1]) else path)


def _level(paths: Paths, depth: int) -> Names:
    level = {exam: path[depth] for exam, path in paths.items() if depth < len(path)}
    return dict(zip(level, one_spelling(list(level.values())), strict=True))


def _count(level: Mapping[Any, str]) -> int:
    return len(set(level.values()))


def _all(level: Names, *kinds: re.Pattern[str]) -> bool:
    names = set(level.values()) - {""}
    return sum(any(kind.match(name) for kind in kinds) for name in names) > 0.8 * len(names)


def _recurs(inner: Names, outer: Names) -> bool:
    """Whether half of the inner names, and two at least, are found in several outer folders."""
    counts = Counter(name for name, _ in {(name, outer.get(e)) for e, name in inner.items()})
    return sum(count > 1 for count in counts.values()) >= max(2, len(counts) / 2)


@lru_cache(maxsize=4096)
def _is_id(name: str) -> bool:
    return bool(PATIENT.search(name) or (re.search(r"\d{3}", name) and not _PART.match(name)))


def _names_a_kind(name: str) -> bool:
    return not (is_packaging(name) or _VIEW.match(name) or PATIENT.match(name))


def _are_serial(level: Names) -> bool:
    """Like P07, 00123 or LUNG-001, but not like CD138_pos beside CD138_neg, or 001_normal."""
    names = set(level.values())
    numbers = {tuple(re.findall(r"\d+", name)) for name in names}
    if len(numbers) < min(2, len(names)) or sum(map(_is_id, names)) <= 0.8 * len(names):
        return False
    alike = len({re.sub(r"\d+", "", name) for name in names}) <= len(names) / 3
    plain = all(PATIENT.search(name) or re.search(r"\d{4}|(?<!\d)0\d\d$", name) for name in names)
    return plain or len(names) > MANY or (alike and len(names) > HANDFUL)


def _could_be_classes(level: Names, most: int = MANY) -> bool:
    return 1 < _count(level) <= most and not _are_serial(level)


def _are_patients(top: Names, inner: Names, headers: Names) -> bool:
    """Named like ids; more than the visits in each; or each with one DICOM patient or sample."""
    count = _count(top)
    visits = _all(inner, _VISIT) and 2 < count >= _count(inner)
    outnumber = visits or count > min(MANY, max(HANDFUL, _count(inner)))
    if _are_serial(top) or (outnumber and _recurs(inner, top)):
        return True
    inside = defaultdict(list)
    for exam, name in top.items():
        inside[name].append(exam)
    people = [{headers.get(exam) for exam in exams} for exams in inside.values()]
    if sum(len(ids) == 1 and None not in ids for ids in people) > 0.8 * len(people):
        return True
    return len(top) == len(inside) and (len(top) >= 10 or not any(map(EXTENSION.search, top)))


def _take_splits(paths: Paths) -> tuple[Names, Paths]:
    """Each exam's split, from whichever level has it, and its other folders."""
    distinct = set(paths.values()) - {()}
    # A folder around everything, such as test_data, divides nothing.
    around = set.intersection(*map(set, distinct)) if distinct else set()
    at = {}
    for path in distinct:
        found = [n for n, name in enumerate(path) if split_in(name)[0] and name not in around]
        if found:
            at[path] = min(found, key=lambda n: split_in(path[n])[0] == "external")
    split = {path: split_in(path[n])[0] for path, n in at.items()}
    rest = {path: split_in(path[n])[1] for path, n in at.items()}
    inner = {path: next(filter(_names_a_kind, path[n + 1 :]), "") for path, n in at.items()}
    # Training_benign names a class, but train_augmented/benign does not.
    pairs = {(inner[path], rest[path]) for path in at if inner[path]}
    shared = len({name for name, _ in pairs}) < len(pairs)
    classes = not shared and _count({p: rest[p] for p in at if split[p] != "external"}) > 1
    classes = classes and len({(split[path], rest[path]) for path in at}) > len(set(split.values()))
    outside = distinct - at.keys()
    if "train" not in split.values():
        # 'test' beside 'control' is a class, unless it holds classes; so is test_positive.
        elsewhere = {name for path in outside for name in path} - around
        is_class = not elsewhere & set(inner.values()) if outside else classes and _count(split) < 2
        sessions = any(PATIENT.match(name) for path, n in at.items() for name in path[:n])
        if is_class or sessions:
            return {}, paths
    elif outside:
        log.warning(
            "These folders lie outside train, val and test, so they give no split and no labels: "
            "%s. Rename them, or use --exclude.",
            some(sorted(map("/".join, outside))),
        )
    kept = {path: [name] for path, name in rest.items() if classes and name}
    cut = {path: (*path[:n], *kept.get(path, ()), *path[n + 1 :]) for path, n in at.items()}
    splits = {exam: split[path] for exam, path in paths.items() if path in split}
    return splits, {exam: cut.get(path, path) for exam, path in paths.items()}


def _telling(paths: Paths) -> Paths:
    """Without dates, and without names such as 'png' unless they stand beside real ones."""
    distinct = set(paths.values())
    places = {(path[:n], name) for path in distinct for n, name in enumerate(path)}
    real = {above for above, name in places if not is_packaging(name)}
    # Among ids of eight digits, a few look like dates.
    ids = {len(a) for a, name in places if name[0].isdigit() and not _DATED.fullmatch(name)}
    children = defaultdict(set)
    for above, name in places:
        children[above].add(name)

    def tells(above: tuple[str, ...], name: str) -> bool:
        inside = children.get((*above, name), set())
        again = len((inside & children[above]) - {name}) > 1  # the whole tree, inside itself
        shard = name[-1].isdigit() and any(
            inner.startswith(name) and re.match(r"\d{3}", inner[len(name) :]) for inner in inside
        )
        dated = _DATED.fullmatch(name) and not (name.isdigit() and len(above) in ids)
        dated = dated or (_MONTH.fullmatch(name) and all(map(_MONTH.fullmatch, children[above])))
        return above in real and not (again or shard or dated or name.lower() in PLANES)

    kept = {place for place in places if tells(*place)}
    cut = {p: tuple(name for n, name in enumerate(p) if (p[:n], name) in kept) for p in distinct}
    return {exam: cut[path] for exam, path in paths.items()}


def _unwrap(paths: Paths, parents: Names | None = None) -> Paths:
    """Drop leading levels at which no parent has more than one folder."""
    while level := _level(paths, 0):
        pairs = {((parents or {}).get(exam), name) for exam, name in level.items()}
        if len(pairs) > len(dict(pairs)) or any(PATIENT.match(name) for _, name in pairs):
            break
        paths = {exam: path[1:] for exam, path in paths.items()}
    return paths
