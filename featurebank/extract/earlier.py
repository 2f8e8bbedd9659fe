"""Extending a bank whose rows were read by the rules of format version 1."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from featurebank.bank.layout import Index
from featurebank.bank.reader import Bank
from featurebank.data.pixels import kind_of
from featurebank.data.sample import ASIDES, Inventory, Sample
from featurebank.errors import log, warn_of
from featurebank.extract.fingerprints import is_version_1
from featurebank.extract.plan import reading_of, views_of
from featurebank.extract.survey import is_plain, look_at
from featurebank.options import ExtractOptions
from featurebank.spec import AUTO, FIRST_WINDOW, FeatureSpec, Reading
from featurebank.support.ids import exam_of

_REFUSED = "files that are now refused"


def tell_kept(
    specs: Mapping[str, FeatureSpec], asked: ExtractOptions, samples: Sequence[Sample]
) -> None:
    """Say where a set goes on with other rules than the default, if these samples would notice."""
    kept = {name: rules for name, spec in specs.items() if (rules := _old_rules(asked, spec))}
    if not kept or all(s.source.is_slide or is_plain(s) for s in samples):
        return
    for name, rules in kept.items():
        log.warning(
            "'%s' keeps its stored rules: %s. For today's defaults, extract it again with "
            "--name NEW, or into a new bank.",
            *(name, "; ".join(rules)),
        )


def _old_rules(asked: ExtractOptions, kept: FeatureSpec) -> list[str]:
    old = {
        f"--window {FIRST_WINDOW}, by which a file's own window can be a clue to its class": (
            reading_of(asked).window != kept.reading.window == FIRST_WINDOW
        ),
        "--pool max, by which a sample's length can be a clue to its class": (
            asked.pool == AUTO and kept.pool == "max" and not kept.reading.per_frame
        ),
        "--volumes first": asked.volumes != kept.reading.volumes,
    }
    return [rule for rule, applies in old.items() if applies]


def misread_rows(old: Bank, new: Index, inventory: Inventory, jobs: int | None) -> np.ndarray:
    """Which of the bank's rows hold files that version 1 took for something else."""
    rows = zip(old.ids, old.index.samples["stamp"], strict=True)
    early = [_file_id(id) if is_version_1(stamp) else "" for id, stamp in rows]
    if not any(early):
        return np.zeros(len(early), bool)
    not_clips = (
        s for s in inventory.samples if kind_of(s.source.file) != "video" and not s.source.is_slide
    )
    exams = {sample.exam: sample for sample in not_clips if not is_plain(sample)}
    views, _ = views_of(inventory.samples, Reading())
    kinds = dict.fromkeys(inventory.left_out.get(ASIDES, ()), ASIDES)
    spec = FeatureSpec(0, reading=Reading(FIRST_WINDOW, volumes="first"), views=views)
    current = {"", *map(_file_id, exams)}
    seen = look_at(exams.values(), spec, jobs)
    for exam, sample in exams.items():
        if kind := max(view.misread for view in seen[exam]) if exam in seen else _REFUSED:
            # Some slices of a series may have been samples of their own.
            id = _file_id(exam)
            names = [file.name for source in sample.views.values() for file in source.files]
            kinds |= dict.fromkeys([id, *names, *(f"{id}/{name}" for name in names)], kind)
            if (folder := id.rpartition("/")[0]) not in current:  # or several files one series
                kinds.setdefault(folder, kind)
    moved = dict(zip(new.keys(), map(_file_id, new.ids), strict=True))
    found = [
        id and (kinds.get(id) or kinds.get(moved.get(content, "")))
        for id, content in zip(early, old.index.keys(), strict=True)
    ]
    for kind in dict.fromkeys(filter(None, found)):
        what = f"featurebank 0.1 misread {kind}. Their rows are recomputed or dropped"
        warn_of(what, (id for id, own in zip(early, found, strict=True) if own == kind))
    return np.array(found, bool)


def _file_id(id: str) -> str:
    return re.sub(r"#(series|volume)\d+$", "", exam_of(id))
