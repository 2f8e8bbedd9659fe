"""The one reading of labels, patients and splits, which every command uses."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from featurebank.data.labels import patients
from featurebank.data.labels.choices import Choices
from featurebank.data.labels.evidence import part_of, path_evidence, table_evidence
from featurebank.data.labels.folders import Folders, pattern_for, read_folders
from featurebank.data.labels.matching import rows_of
from featurebank.data.labels.patients import MANY, Evidence, Grouping, Names, clue, weigh
from featurebank.data.labels.recode import recoded
from featurebank.data.labels.table import LabelRow, LabelTable, agreed
from featurebank.data.labels.where import chosen
from featurebank.data.names import whole_file
from featurebank.data.sample import Inventory, Sample
from featurebank.errors import FeaturebankError, log, offer, some, warn_of
from featurebank.support.spelling import case_matters, heading_among, one_spelling

_STARTS = (r"(?:^|/)([^/\d]*\d+)[-_ ][^/]*$", r"([^/]+)[-_ ][^-_ /]+$")  # of file names
_IN_FILE_NAMES = (  # where a class may stand: last, first or second
    r"[-_ ]([^\W_]+)\.[a-zA-Z.]+$",
    r"(?:^|/)([^\W\d_]+)[^/]*$",
    r"(?:^|/)[^\W_]+[-_ ]([^\W\d_]+)[^/]*$",
)


def read_labels(
    samples: Sequence[Sample], choices: Choices, needs_labels: bool = True, paths: bool = True
) -> Inventory:
    """Samples keep a label or split that nothing replaces. Without `paths`, ids name no folders."""
    table, exams = choices.table, {sample.origin: sample.origin for sample in samples}
    identified = (s for s in samples if not patients.ANONYMOUS.fullmatch(s.header_id))
    headers = {sample.origin: sample.header_id for sample in identified}
    # An export may put the site or the class where the patient should be.
    wordy = patients.crowded(headers.values()) and not re.search(r"\d", "".join(headers.values()))
    headers = headers if len(set(headers.values())) > 1 and not wordy else {}
    folders = read_folders(exams if paths else (), headers)
    known = [replace(e, keys=[(whole_file(id), k) for id, k in e.keys]) for e in choices.known]
    known.append(clue(patients.DICOM, "patient", headers.items(), False))
    known.append(replace(part_of(headers.items()), source=patients.DICOM, stated=False))

    def people() -> Iterator[Names]:
        """What else a table's ids may name."""
        yield _captures(choices.group_pattern, exams)
        yield from (dict(each.keys) for each in known + path_evidence(exams, folders, {})[0])
        yield from (_captures(start, exams) for start in _STARTS)

    listed = {row.id: [row] for row in table.rows} if table and not paths else {}
    if table and len(listed) == len(table.rows) and listed.keys() == {s.exam for s in samples}:
        rows = [listed[sample.exam] for sample in samples]  # the samples are the table's own rows
    else:
        rows = rows_of(table, samples, people()) if table else [[] for _ in samples]
    merged = list(map(agreed, rows))
    labels = _labels(samples, merged, choices, folders if needs_labels else None)
    by_exam = {sample.origin: label for sample, label in zip(samples, labels, strict=True) if label}
    named = "group_column" in choices.columns
    stated = table_evidence(table, samples, rows, named) if table else []

    grouping = _groups(exams, folders, by_exam, choices, stated, known)
    groups = grouping.groups
    originals = labels
    if choices.recode:  # after the patients are found, so that they do not depend on it
        blank = [bool(own) and not any(row.label for row in own) for own in rows]
        cells = [
            label or ("" if is_blank else None)
            for label, is_blank in zip(labels, blank, strict=True)
        ]
        labels = _spelt_alike(recoded(cells, choices.recode), choices)
    _warn_of_initials(labels)
    pairs = zip(samples, labels, strict=True)
    loose = dict.fromkeys(
        s.origin for s, label in pairs if label and groups and s.origin not in groups
    )
    if table and table.group_column and stated[0].stated and not choices.ungrouped:
        # A sample with no patient could be anyone's, so training on it could leak.
        what = f"Samples with no patient in column '{table.group_column}' stay unlabelled"
        warn_of(f"{what}; write the patient into every row", loose)
        labels = [label * (s.origin not in loose) for s, label in zip(samples, labels, strict=True)]
    else:
        warn_of("Samples in no group count as one each", loose)

    read = []
    for sample, row, label, was in zip(samples, merged, labels, originals, strict=True):
        split = row.split or sample.split or folders.splits.get(sample.origin, "")
        # Frames and volumes of one file are much alike, so they stay together whatever was asked.
        group = groups.get(sample.origin, "" if sample.id == sample.origin else sample.origin)
        columns = {**sample.columns, **row.columns}
        original = was * (label != was) if choices.recode else sample.original
        read.append(
            replace(
                sample, label=label, original=original, group=group, split=split, columns=columns
            )
        )
    moved = (s.id for s in read if folders.splits.get(s.origin, s.split) != s.split)
    warn_of("The table moves samples to another split", moved)
    heading = table.label_column if table and not choices.label_pattern else ""
    unchosen = _unchosen(read, heading, choices.where)
    read = [replace(sample, label="") if sample.id in unchosen else sample for sample in read]
    sources, unit = " and ".join(dict.fromkeys(grouping.sources)), grouping.unit
    if not groups and any(sample.group for sample in read):
        sources = unit = "exam"
    return Inventory(read, groups_from=sources, unit=unit, label_column=heading, unchosen=unchosen)


def _unchosen(samples: Sequence[Sample], heading: str, terms: Sequence[str]) -> frozenset[str]:
    if not terms:
        return frozenset()
    names = dict.fromkeys(name for sample in samples for name in sample.columns)
    columns = {name: [sample.columns.get(name, "") for sample in samples] for name in names}
    own = {"split": [s.split for s in samples], "label": [s.label for s in samples]}
    own |= {heading: [s.original or s.label for s in samples]} if heading else {}
    columns |= {name: cells for name, cells in own.items() if not heading_among(name, names)}
    met = zip(samples, chosen(terms, columns), strict=True)
    return frozenset(sample.id for sample, is_chosen in met if not is_chosen)


def _labels(
    samples: Sequence[Sample], rows: list[LabelRow], choices: Choices, folders: Folders | None
) -> list[str]:
    table, ids = choices.table, {sample.id: sample.origin for sample in samples}
    if pattern := choices.label_pattern:
        cells = {sample.id: row.label for sample, row in zip(samples, rows, strict=True)}
        texts = [cells] * ("label_column" in choices.columns) + [ids, {id: id for id in ids}]
        _, found = _first_captures(pattern, "--label-pattern", texts)
        missed = (id for id in ids if id not in found)
        warn_of("Ids that --label-pattern misses stay unlabelled", missed)
        labels = [found.get(id, "") for id in ids]
    elif table and table.label_column:
        log.info("Labels come from column '%s'.", table.label_column)
        labels = [row.label for row in rows]
    else:
        labels = [s.original * bool(choices.recode) or s.label for s in samples]
        if folders and not any(labels):
            classes = _from_folders({exam: exam for exam in ids.values()}, folders, table)
            labels = [classes.get(sample.origin, "") for sample in samples]
        if table and table.other_columns:
            log.warning("The table changes no labels. %s", table.label_question())
    return _spelt_alike(labels, choices)


def _spelt_alike(labels: list[str], choices: Choices) -> list[str]:
    if choices.exact_labels:
        return labels
    if spellings := case_matters(labels):
        raise FeaturebankError(
            f"The labels {some(spellings)} differ only in case. Spell them alike if they are one "
            "class, or keep them apart with --exact-labels."
        )
    return one_spelling(labels)


def _warn_of_initials(labels: Iterable[str]) -> None:
    names = sorted(set(labels))
    short = [name for name in names if re.fullmatch("(?i)[a-z]|pos|neg", name)]
    words = [name for name in names if re.fullmatch("[A-Za-z][a-z]+|[A-Z]{4,}|YES|NO", name)]
    whole = {s: [w for w in words if w != s and w.lower().startswith(s.lower())] for s in short}
    if pairs := [f"{name}={own[0]}" for name, own in whole.items() if len(own) == 1]:
        log.warning(
            "Some labels look like others cut short. If so, add --recode %s.", ",".join(pairs)
        )


def _from_folders(exams: Names, folders: Folders, table: LabelTable | None) -> Names:
    classes = folders.classes
    if "train" in folders.splits.values():
        classes = {exam: name for exam, name in classes.items() if exam in folders.splits}
    if table and table.other_columns and (folders.unsure or not classes):
        raise FeaturebankError(table.label_question())
    patterns = [pattern_for(level) for level in folders.levels]
    offers: dict[str, list[str]] = {}
    for pattern in patterns + list(_IN_FILE_NAMES) * (not classes):
        found = _captures(pattern, exams)
        names = sorted(set(one_spelling(list(found.values()))))
        if len(found) > len(exams) / 2 and 1 < len(names) <= min(MANY, len(found) / 2):
            offers.setdefault(some(names), ["--label-pattern", pattern])
    if folders.unsure:
        inner, outer = patterns[0], patterns[-1]
        both = ["--label-pattern", outer, "--group-pattern", inner]
        offers["the outer folders, with the inner ones as patients"] = both
        raise FeaturebankError(
            f"Which folders are the classes? Give --labels, or:{offer(offers.items())}"
        )
    if offers and not classes:
        log.warning("Nothing is plainly a class, but these could be:%s", offer(offers.items()))
    elif classes:
        outside = (exam for exam in exams if exam not in classes)
        warn_of("Samples in no class folder stay unlabelled", outside)
    if len(names := sorted(set(classes.values()))) > MANY:
        what = f"{len(names)} folders are taken as classes: {some(names, 3)}"
        log.warning("%s. If they are patients, give --labels.", what)
    return classes


def _groups(
    exams: Names,
    folders: Folders,
    labels: Names,
    choices: Choices,
    stated: list[Evidence],
    known: list[Evidence],
) -> Grouping:
    """What the user names replaces the guesses."""
    if choices.ungrouped:
        return Grouping({})
    cells = dict(stated[0].keys) if choices.names_patients else {}
    if choices.group_pattern:
        return weigh([_by_pattern(choices, exams, cells)], {})
    seen, question = path_evidence(exams, folders, labels)
    if "group_column" in choices.columns:
        return weigh(stated + [_for_gaps(each, cells) for each in known + seen], {})
    grouping = weigh(stated + known + seen, labels)
    if question and labels and not grouping.groups:
        raise question
    return grouping


def _for_gaps(evidence: Evidence, filled: Names) -> Evidence:
    wanted = {key for exam, key in evidence.keys if exam not in filled}
    keys = [pair for pair in evidence.keys if pair[1] in wanted]
    return Evidence(evidence.source, evidence.unit, keys)


def _by_pattern(choices: Choices, exams: Names, cells: Names) -> Evidence:
    texts = [cells, exams] if "group_column" in choices.columns else [exams, cells]
    searched, found = _first_captures(str(choices.group_pattern), "--group-pattern", texts)
    if missed := [text for exam, text in searched.items() if exam not in found]:
        raise FeaturebankError(
            f"--group-pattern finds no patient in {len(missed)} of {len(searched)} ids: "
            f"{some(missed)}. Widen the pattern, or leave those files out with --exclude."
        )
    return clue("--group-pattern", "patient", found.items(), True)


def _captures(pattern: str | None, texts: Names) -> Names:
    search = re.compile(pattern or "(?!)").search
    hits = ((id, search(text)) for id, text in texts.items())
    return {id: value for id, hit in hits if hit and (value := (hit[1] or "").strip())}


def _first_captures(pattern: str, option: str, sources: Iterable[Names]) -> tuple[Names, Names]:
    """The first of these sets of texts in which the pattern finds anything, and what it finds."""
    for texts in (sources := list(filter(None, sources))):
        if found := _captures(pattern, texts):
            return texts, found
    examples = some(filter(None, sources[0].values()), 3)
    raise FeaturebankError(f"{option} '{pattern}' matches no id. Ids look like {examples}.")
