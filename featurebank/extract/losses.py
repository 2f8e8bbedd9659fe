"""What an extraction would take out of a bank, or change in it. Nothing goes silently."""

from collections import defaultdict
from collections.abc import Container, Mapping, Sequence
from dataclasses import replace

import numpy as np

from featurebank.bank.layout import UNITS, Index, texts
from featurebank.bank.reader import Bank
from featurebank.data.labels import Choices
from featurebank.data.labels.patients import Evidence, clue
from featurebank.data.labels.table import POSITION
from featurebank.data.names import is_position
from featurebank.data.pixels import frame_numbers
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, UnreadableError, log, offer, some
from featurebank.extract.decode import view_source
from featurebank.options import ExtractOptions
from featurebank.spec import FeatureSpec
from featurebank.support.findings import present_in
from featurebank.support.ids import exam_of


def with_contents(old: Index, new: Index) -> Index:
    """Rows that another program wrote have no hashes, and belong to the files of the same id."""
    found = dict(zip(new.ids, new.samples["content"], strict=True))
    pairs = zip(old.ids, old.samples["content"], strict=True)
    contents = texts([content or found.get(id, "") for id, content in pairs])
    return replace(old, samples=old.samples | {"content": contents})


def has_other_images(old: Index, new: Index) -> bool:
    """Whether labels that were given by position would now fall to other images."""
    table, before = (
        Choices.from_json(old.choices).table,
        dict(zip(old.ids, old.keys(), strict=True)),
    )
    changed = [
        id for id, key in zip(new.ids, new.keys(), strict=True) if before.get(id, key) != key
    ]
    by_position = bool(table and table.id_column == POSITION)
    return any(by_position or is_position(exam_of(id)) for id in changed)


def check_losses(
    old: Bank, new: Index, misread: np.ndarray, extracted: Container[str], options: ExtractOptions
) -> None:
    """The `misread` rows are to be computed again, perhaps under other ids."""
    _check_samples(old.index.take(np.flatnonzero(~misread)), new, options)
    remaining = set(new.ids)
    stays = np.array([id in remaining for id in old.ids], bool) | misread
    for name, held in old.sets.items():
        keys = set(new.keys(held.spec))
        unchanged = np.array([key in keys for key in old.index.keys(held.spec)], bool)
        kept = old.present[name] & unchanged
        kept &= ~misread if held.spec else True
        stale = int((old.present[name] & stays & ~kept).sum())
        if name in extracted or not stale:
            continue
        loss = f"'{name}' loses {stale} rows, whose files or masks have changed or were misread."
        if not options.prune and not (kept.any() and held.spec):
            raise FeaturebankError(f"{loss} Is this the right folder? If so, add --prune.")
        log.warning("%s Extract it again to fill them in.", loss)
    _tell_changes(old.index, new)


def known_groups(index: Index) -> Evidence:
    """The bank's groups, as evidence for the next reading."""
    groups = zip(map(exam_of, index.ids), index.samples["group"], strict=True)
    return clue(index.groups_from or "the bank", index.unit, groups, index.unit == "patient")


def check_masks(samples: Sequence[Sample], spec: FeatureSpec) -> None:
    """A class without a usable mask would vanish from the model."""

    def fault(sample: Sample) -> str:
        try:
            frame_numbers(*view_source(sample, spec.views[0], spec))
        except UnreadableError as error:
            return str(error)
        return ""

    for label, members in _classes(samples).items() if spec.reading.masks else ():
        if all(map(fault, members)):
            in_folder = all(label in sample.id.split("/") for sample in members)
            way = offer([("without it", ["--exclude", label])]) if in_folder else ""
            raise FeaturebankError(
                f"With --masks the class '{label}' would vanish: no sample of it has a usable mask "
                f"({members[-1].id}: {fault(members[-1])}). Leave out --masks, or that class.{way}"
            )


def lost_classes(samples: Sequence[Sample], failed: Mapping[str, str]) -> None:
    classes = _classes(samples).items()
    if lost := sorted(name for name, own in classes if all(s.id in failed for s in own)):
        log.warning("No sample of %s could be read.", some(lost))


def _classes(samples: Sequence[Sample]) -> dict[str, list[Sample]]:
    """Or findings. Measurements, of which most occur once or twice, make none."""
    members = defaultdict(list)
    for sample in samples:
        for name in present_in(sample.label) * bool(sample.label):
            members[name].append(sample)
    return members if len(members) <= max(10, min(30, len(samples) / 3)) else {}


def _tell_changes(old: Index, new: Index) -> None:
    def groups(index: Index) -> str:
        count = len(set(index.samples["group"]) - {""})
        return f"{count} {UNITS[index.unit]} from {index.groups_from}" if count else "no patients"

    row_of = {id: row for row, id in enumerate(old.ids)}
    rows = [(row_of[id], row) for row, id in enumerate(new.ids) if id in row_of]
    before, after = np.array(rows, int).reshape(-1, 2).T
    for name in ("label", "split", "group"):
        if changed := (old.samples[name][before] != new.samples[name][after]).sum():
            how = f": the bank had {groups(old)}, and now has {groups(new)}" * (name == "group")
            log.warning("%d samples change their %s%s.", changed, name, how)


def _check_samples(old: Index, new: Index, options: ExtractOptions) -> None:
    before, after = (dict(zip(index.ids, index.keys(), strict=True)) for index in (old, new))
    arrived = {key for id, key in after.items() if id not in before}
    gone = [id for id, key in before.items() if id not in after and key not in arrived]
    present = set(after.values())  # another batch of arrays takes the same ids
    gone += [
        id
        for id in before
        if id in after and is_position(exam_of(id)) and before[id] not in present
    ]
    if not gone:
        return
    if options.prune:
        log.info("Dropping %d samples: %s.", len(gone), some(gone, 3))
        return
    if is_position(gone[0]):
        raise FeaturebankError(
            f"These arrays lack {len(gone)} of the bank's {len(old)}. Give the old and new ones "
            "together, use another `output`, or pass prune=True to drop them."
        )
    if {id.partition("#")[0] for id in gone} <= {id.partition("#")[0] for id in after}:
        raise FeaturebankError(
            f"The bank's rows ({some(gone, 2)}) are other parts of these files. Repeat its "
            "--per-frame and --frames, use another -o, or add --prune to replace them."
        )
    raise FeaturebankError(
        f"{len(gone)} of the bank's {len(old)} samples are gone or no longer selected: "
        f"{some(gone, 3)}. Check the folder and the options, use another -o, or add --prune "
        "to drop them."
    )
