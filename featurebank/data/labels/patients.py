"""Everything that ties samples to one person is evidence. Folds keep the union together."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from featurebank.support.graphs import components
from featurebank.support.spelling import spelling_key

HANDFUL = 5
MANY = 20  # more names than this are seldom classes, sites or kinds

DICOM = "DICOM patient id"
ANONYMOUS = re.compile(r"(?i)anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|-1|\W*")
_UNSPOKEN = re.compile(r"(?<!\d)(?:[- ]|0+(?=\d))|[- ](?!\d)")

Names = Mapping[str, str]  # by the id of an exam


@dataclass(frozen=True)
class Evidence:
    source: str  # as the user is told
    unit: str  # what a key stands for
    keys: Sequence[tuple[str, str]]  # exam and key
    stated: bool = False  # a heading or the names themselves say what it is: it is no guess


@dataclass(frozen=True)
class Grouping:
    groups: Names
    sources: tuple[str, ...] = ()
    unit: str = "patient"


def clue(source: str, unit: str, pairs: Iterable[tuple[str, str]], stated: bool) -> Evidence:
    """P7 and p_007 are one key, under its first spelling."""
    filled = [(exam, key) for exam, key in pairs if key]
    first: dict[str, str] = {}
    spelt = {
        key: first.setdefault(_UNSPOKEN.sub("", spelling_key(key)), key)
        for key in dict.fromkeys(key for _, key in filled)
        if not ANONYMOUS.fullmatch(key)
    }
    return Evidence(source, unit, [(e, spelt[key]) for e, key in filled if key in spelt], stated)


def weigh(evidence: Iterable[Evidence], labels: Names) -> Grouping:
    found = Grouping({})
    surest = None
    for each in sorted(evidence, key=lambda each: (each.unit != "patient", not each.stated)):
        groups = found.groups
        if not _plausible(each, labels) or (united := _united(groups, each.keys)) == groups:
            continue
        if surest and _swallows(each, surest, groups, united):
            continue
        # Where only a lesion is known, the groups are no longer all patients.
        lesser = not surest or not {united[exam] for exam in groups} >= set(united.values())
        found = Grouping(united, (*found.sources, each.source), each.unit if lesser else found.unit)
        surest = surest or each
    return found


def crowded(keys: Collection[str]) -> bool:
    """Whether a handful of keys hold everything."""
    count = len(set(keys))
    return count <= HANDFUL and len(keys) > HANDFUL * count


def follows_labels(keys: Names, labels: Names) -> bool:
    """Whether there is just one key to a class, as with a class's name or code."""
    pairs = {(labels[exam], key) for exam, key in keys.items() if labels.get(exam)}
    return 0 < len(pairs) == len({label for label, _ in pairs})


def spread(keys: Names, places: Names) -> float:
    """In how many places the average key is found."""
    pairs = {(key, places[exam]) for exam, key in keys.items() if places.get(exam)}
    return len(pairs) / max(1, len({key for key, _ in pairs}))


def _plausible(evidence: Evidence, labels: Names) -> bool:
    """Nobody is named like a class. What names no patients must tie some samples, but not all."""
    keys = dict(evidence.keys)
    distinct = set(keys.values())
    if evidence.unit == "patient":
        classes = {spelling_key(label) for label in set(labels.values()) if not label.isdigit()}
        return not all(spelling_key(key) in classes for key in distinct)
    doubted = not evidence.stated or follows_labels(keys, labels)
    return len(distinct) < len(keys) and not (doubted and crowded(keys.values()))


def _swallows(evidence: Evidence, surest: Evidence, groups: Names, united: Names) -> bool:
    """Whether it merges the groups that are known as sites, batches or counters would."""
    before, after = len(set(groups.values())), len({united[exam] for exam in groups})
    if evidence.stated and evidence.unit == "patient":
        return after == 1 < before
    guess = surest.stated and evidence.source != DICOM
    fewest = before / 4 if guess else min(MANY, before / 6)
    # A guess that cuts across the known patients is about something else.
    across = guess and spread(groups, dict(evidence.keys)) > 1.2
    contradicts = surest.unit == "patient" and (after < fewest or (across and after < before))
    return contradicts or (2 * after <= before and crowded(united.values()))


def _united(groups: Names, keys: Sequence[tuple[str, str]]) -> Names:
    """Groups that share a key become one, and keep the name that the surer evidence gave."""
    old, new = sorted(set(groups.values())), sorted({key for _, key in keys})
    old_at = {name: at for at, name in enumerate(old)}
    new_at = {key: at for at, key in enumerate(new, len(old))}
    place = {exam: old_at[name] for exam, name in groups.items()}
    own = [place.setdefault(exam, new_at[key]) for exam, key in keys]
    names = old + new
    linked = components([own, [new_at[key] for _, key in keys]], len(names)).tolist()
    first = dict(zip(reversed(linked), reversed(names), strict=True))
    return {exam: first[linked[at]] for exam, at in place.items()}
