"""What the folders above the samples mean: splits, classes, patients or nothing."""

import logging
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from featurebank.data.names import PLANES, is_packaging, split_in, split_name
from featurebank.data.sample import Sample
from featurebank.data.selection import fill_groups, warn_of
from featurebank.errors import some
from featurebank.spelling import one_spelling

log = logging.getLogger(__name__)

_PATIENT = re.compile(
    r"(patient|subject|participant|subj|sub|case)([-_ #]?\d|[-_ ][a-z]$)"
    r"|(pat|pt|p|id)[-_ #]?\d+[a-z]?$",  # but not p16_positive
    re.IGNORECASE,
)
_SERIAL = re.compile(r"\d{3}")
_ANONYMOUS = re.compile(r"anon(ymous|ymi[sz]ed)?|unknown|none|null|n/?a|removed|\W*", re.I)
_MANY_CLASSES = 20

Folders = list[list[str]]  # for each sample, outermost first


def read_layout(samples: list[Sample], find_labels: bool) -> tuple[list[Sample], str]:
    """Fill in what the folders tell, and say where the groups came from.

    Samples arrive with their DICOM patient id, if any, as their group.
    """
    headers = ["" if _ANONYMOUS.fullmatch(s.group) else s.group for s in samples]
    if len(set(headers) - {""}) < 2:
        headers = [""] * len(samples)
    splits, folders = _take_splits([_folders(sample) for sample in samples])
    folders = _unwrap(_telling(folders), [""] * len(samples))

    top = one_spelling(_level(folders, 0))
    below = _patients(_unwrap([path[1:] for path in folders], top), samples)
    if _are_patients(top, samples, headers) or (not find_labels and _outnumber(top, below)):
        labels, patients = [""] * len(samples), top
        if find_labels:
            log.info(
                "Folders such as %s look like patients, not classes. Labels can come from "
                "--labels or --label-pattern.",
                some(sorted(set(top) - {""}), 3),
            )
    else:
        labels, patients = top, below
    if "train" in splits:
        labels = [label if split else "" for label, split in zip(labels, splits, strict=True)]
    if find_labels:
        _check_classes(labels, samples)
        if not any(headers):
            _check_crossed(labels, patients)

    groups = fill_groups(headers, patients)
    described = [
        replace(sample, label=sample.label or label, split=sample.split or split, group=group)
        for sample, label, split, group in zip(samples, labels, splits, groups, strict=True)
    ]
    return described, "DICOM patient id" if any(headers) else "folder names" if any(groups) else ""


def folders_as_patients(samples: list[Sample]) -> list[Sample]:
    """For a bank that gets new labels: so many folders were never classes, but patients."""
    labels = {sample.label for sample in samples}
    from_folders = all(sample.label in sample.id.split("/") for sample in samples if sample.label)
    if any(sample.group for sample in samples) or len(labels) <= _MANY_CLASSES or not from_folders:
        return samples
    return [replace(sample, group=sample.label) for sample in samples]


def _folders(sample: Sample) -> list[str]:
    source = next(iter(sample.views.values()))
    path = sample.id.removesuffix(f"#{source.part}").split("/")
    return [*path[:-1], re.sub(r"#series\d+$", "", path[-1])] if _is_series(sample) else path[:-1]


def _is_series(sample: Sample) -> bool:
    return any(len(source.files) > 1 for source in sample.views.values())


def _telling(folders: Folders) -> Folders:
    """Without names such as 'png', unless they stand beside real ones, as a class 'fold' does."""
    paths = set(map(tuple, folders))
    plain = {name for path in paths for name in path if name and name.lower() not in PLANES}
    real = {name for name in plain if not is_packaging(name)}
    parents = {path[:n] for path in paths for n, name in enumerate(path) if name in real}
    kept = {
        path: [name for n, name in enumerate(path) if name in plain and path[:n] in parents]
        for path in paths
    }
    return [kept[tuple(path)] for path in folders]


def _level(folders: Folders, depth: int) -> list[str]:
    return [path[depth] if depth < len(path) else "" for path in folders]


def _take_splits(folders: Folders) -> tuple[list[str], Folders]:
    """Each sample's split, from whichever level has it, and its other folders."""
    everywhere = set.intersection(*[set(path) for path in folders if path] or [set()])
    splits, rest = [], []
    for path in folders:
        # A folder around everything, such as test_data, divides nothing.
        named = [name for name in path if split_in(name)[0] and name not in everywhere]
        split, remainder = split_in(named[0]) if named else ("", "")
        if split and split_name(named[0]) == split:
            remainder = ""
        splits.append(split)
        rest.append([remainder if named and name == named[0] else name for name in path])
    outside = sorted(
        {"/".join(p) for p, split in zip(folders, splits, strict=True) if p and not split}
    )
    if "train" not in splits and outside:
        classes = {name for path in outside for name in path.split("/")}
        # With no training folder, 'test' beside 'control' is a class, unless it holds classes.
        if not any(
            split and set(p) & classes - everywhere for p, split in zip(rest, splits, strict=True)
        ):
            return [""] * len(folders), folders
    elif outside:
        log.warning(
            "These folders lie outside train, val and test, so they give no split and no labels: "
            "%s. Rename them, or use --exclude.",
            some(outside),
        )
    return splits, rest


def _unwrap(folders: Folders, parents: Sequence[str]) -> Folders:
    """Drop leading levels at which no parent has more than one folder."""
    while any(folders):
        children = defaultdict(set)
        for parent, name in zip(parents, one_spelling(_level(folders, 0)), strict=True):
            if name:
                children[parent].add(name)
        if any(len(names) > 1 or _PATIENT.match(min(names)) for names in children.values()):
            break
        folders = [path[1:] for path in folders]
    return folders


def _look_like_patients(level: Sequence[str]) -> bool:
    names = set(level) - {""}
    alike = sum(bool(_PATIENT.match(name) or _SERIAL.search(name)) for name in names)
    return alike > 0.8 * len(names)


def _are_patients(top: list[str], samples: list[Sample], headers: list[str]) -> bool:
    if _look_like_patients(top):
        return True
    inside = defaultdict(list)
    for number, name in enumerate(top):
        if name:
            inside[name].append(number)
    if not inside:
        return False
    people = [{headers[n] for n in numbers} for numbers in inside.values()]
    if sum(len(ids) == 1 and "" not in ids for ids in people) > 0.8 * len(people):
        return True
    lone = [samples[numbers[0]] for numbers in inside.values() if len(numbers) == 1]
    return len(lone) == len(inside) and (len(lone) >= 10 or all(map(_is_series, lone)))


def _outnumber(top: list[str], below: list[str]) -> bool:
    """Whether there are too many top folders for classes, as with anna/visit1 and ben/visit1."""
    outer, inner = set(top) - {""}, set(below) - {""}
    if any(_PATIENT.match(name) for name in inner):
        return False
    return len(outer) > _MANY_CLASSES or 0 < len(inner) < len(outer)


def _patients(folders: Folders, samples: list[Sample]) -> list[str]:
    """The first level below the classes with names like P07 or 00123, or else the first of all."""
    levels = [_level(folders, depth) for depth in range(max(map(len, folders), default=0))]
    if not levels:
        return [""] * len(samples)
    for level in levels:
        if all(level) and _look_like_patients(level):
            return one_spelling(level)
    names = one_spelling(levels[0])
    # benign/T1 and malignant/T1 are two series' own folders, not one patient.
    own = all(len(p) < 2 and _is_series(s) for p, s in zip(folders, samples, strict=True))
    paths = {re.sub(r"#series\d+$", "", sample.id) for sample in samples}
    if own and len(set(names)) < len(paths) and not _look_like_patients(names):
        return [""] * len(samples)
    return names


def _check_classes(labels: list[str], samples: list[Sample]) -> None:
    classes = sorted(set(labels) - {""})
    strays = [s.id for s, label in zip(samples, labels, strict=True) if not (label or s.label)]
    if classes:
        warn_of("Samples in no class folder stay unlabelled", strays)
    if len(classes) > _MANY_CLASSES:
        log.warning(
            "%d folders are taken as classes: %s. If they are patients, give --labels.",
            *(len(classes), some(classes, 3)),
        )


def _check_crossed(labels: list[str], patients: list[str]) -> None:
    """site/class/file looks just like class/patient/file, but for its repeating names."""
    pairs = {pair for pair in zip(labels, patients, strict=True) if all(pair)}
    classes, people = (sorted({pair[side] for pair in pairs}) for side in (0, 1))
    crossed = len(classes) > 1 and len(pairs) == len(classes) * len(people)
    if crossed and not _look_like_patients(people):
        log.warning(
            "The folders %s are taken as classes, and %s, found in each of them, as patients. "
            "If that is wrong, use --label-pattern, and --group-pattern or --ungrouped.",
            *(some(classes), some(people)),
        )
