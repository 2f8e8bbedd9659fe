"""Everything that ties samples to one person is evidence. Folds keep the union together."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

from featurebank.spelling import one_spelling, spelling_key

HANDFUL = 5
MANY = 20  # more names than this are seldom classes, sites or kinds

DICOM = "DICOM patient id"
ANONYMOUS = re.compile(r"anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|\W*", re.IGNORECASE)

Names = Mapping[str, str]  # by the id of an exam


@dataclass(frozen=True)
class Evidence:
    source: str  # as the user is told
    unit: str  # what a key stands for
    keys: Sequence[tuple[str, str]]  # exam and key
    stated: bool = False  # a heading or the names themselves say what it is: it is no guess


def clue(source: str, unit: str, pairs: Iterable[tuple[str, str]], stated: bool) -> Evidence:
    filled = [(exam, key) for exam, key in pairs if not ANONYMOUS.fullmatch(key)]
    spelt = one_spelling([key for _, key in filled])
    keys = [(exam, key) for (exam, _), key in zip(filled, spelt, strict=True) if key]
    return Evidence(source, unit, keys, stated)


def weigh(evidence: Iterable[Evidence], labels: Names) -> tuple[Names, list[Evidence]]:
    """Each exam's group, and the evidence behind it, the surest first."""
    groups: Names = {}
    used: list[Evidence] = []
    for each in sorted(evidence, key=lambda each: (each.unit != "patient", not each.stated)):
        if not _plausible(each, labels) or (united := _united(groups, each.keys)) == groups:
            continue
        if not (used and _swallows(each, used[0], groups, united)):
            groups, used = united, [*used, each]
    return groups, used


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
    fewest = before / 2 if surest.stated else min(MANY, before / 6)
    # A guess that cuts across the known patients is about something else.
    across = (
        surest.stated and spread(groups, dict(evidence.keys)) > 1.2 and evidence.source != DICOM
    )
    contradicts = surest.unit == "patient" and (after < fewest or (across and after < before))
    return contradicts or (2 * after <= before and crowded(united.values()))


def _united(groups: Names, keys: Iterable[tuple[str, str]]) -> Names:
    """Groups that share a key become one, and keep the name that the surer evidence gave."""
    nodes = {exam: (0, name) for exam, name in groups.items()}
    parent: dict[tuple[int, str], tuple[int, str]] = {}

    def root(node: tuple[int, str]) -> tuple[int, str]:
        while (above := parent.get(node, node)) != node:
            parent[node] = node = parent.get(above, above)
        return node

    for exam, key in keys:
        first, second = sorted((root(nodes.setdefault(exam, (1, key))), root((1, key))))
        parent[second] = first
    return {exam: root(node)[1] for exam, node in nodes.items()}
