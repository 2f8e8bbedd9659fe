"""Stage one: bring a bank up to date with a folder, computing only what it lacks."""

import zlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from featurebank.bank.assemble import assemble, has_parts, has_rows
from featurebank.bank.layout import EXTRACTING, FeatureSet, Index
from featurebank.bank.reader import Bank
from featurebank.bank.workspace import Workspace, writing
from featurebank.compute.devices import choose_devices, cores
from featurebank.data import find_samples
from featurebank.data.labels import Choices, choices_of, to_remember
from featurebank.data.listed import Data
from featurebank.errors import FeaturebankError, UsageError, keeping_warnings, log, some
from featurebank.extract import losses
from featurebank.extract.earlier import misread_rows, tell_kept
from featurebank.extract.encoders import Encoder, encoder_for
from featurebank.extract.fingerprints import as_read, index_samples, is_version_1
from featurebank.extract.keeping import choose_parts
from featurebank.extract.pieces import PieceWriter
from featurebank.extract.pipeline import (
    Job,
    check_strict,
    compute_rows,
    nothing_usable,
    report_skipped,
)
from featurebank.extract.plan import kept_reading, plan_specs, search_reading, set_names
from featurebank.extract.pooling import is_short
from featurebank.extract.precision import for_new_set, for_stored_set
from featurebank.extract.survey import Survey
from featurebank.options import ExtractOptions
from featurebank.spec import FeatureSpec

Check = Callable[[Index], object]


def update_bank(
    data: Data, path: Path, options: ExtractOptions, shard: str = "", check: Check | None = None
) -> Bank:
    """`check` sees the samples before the long work starts, and may refuse them."""
    set_names(options)
    if isinstance(data, Path) and not data.exists():
        raise FeaturebankError(
            f"There is no folder or file at {data}. Name the one with the images."
        )
    if not options.cluster and options.device != "auto":
        choose_devices(options.device)
    with writing(path) as workspace:
        old = Bank(path) if path.exists() else None
        if old and old.index.shard != shard:
            holds = f"shard {old.index.shard}" if old.index.shard else "a whole data set"
            raise FeaturebankError(f"{path} holds {holds}. Give each shard an -o of its own.")
        update = _Update(data, old, workspace, options, shard)
        if old and not options.forget and losses.has_other_images(old.index, update.index):
            update = _Update(data, old, workspace, replace(options, forget=True), shard)
        update.refuse_losses()
        if check:
            check(update.index)
        encoders = update.encoders()
        with keeping_warnings() as notices:
            failed = update.compute(encoders)
        update.save(path, encoders, update.final_index(failed, notices))
    return Bank(path)


class _Update:
    """The samples that there are now, the banks that have rows so far, and the steps between."""

    def __init__(
        self, data: Data, old: Bank | None, space: Workspace, options: ExtractOptions, shard: str
    ) -> None:
        self.old, self.workspace, self.options = old, space, options
        self.stored = old.sets if old else {}
        with keeping_warnings() as warnings:
            self.choices = _choices(options, old, data)
            reading = search_reading(kept_reading(options, self.stored))
            self.inventory = find_samples(data, self.choices, reading, jobs=options.jobs)
        self.specs = plan_specs(options, self.inventory, self.stored)
        self.samples = [s for s in self.inventory.samples if _in_shard(s.exam, shard)]

        # What version 1 left unfinished is done again: it may hold misread files.
        pieces = space.pieces()
        space.discard(early := [p for p in pieces if is_version_1(p.index.samples["stamp"][0])])
        self.banks = ([old] if old else []) + [piece for piece in pieces if piece not in early]

        index = index_samples(
            self.samples, [bank.index for bank in self.banks], options.jobs or cores()
        )
        skipped = {id: why for id, why in self.inventory.skipped if _in_shard(id, shard)}
        self.index = replace(
            as_read(index, self.inventory),
            skipped=skipped | index.skipped,
            warnings=tuple(warnings),
            shard=shard,
        )

    def refuse_losses(self) -> None:
        """Stop if samples, rows or classes would go unasked. Misread rows are forgotten."""
        check_strict(self.options, self.index.skipped)
        if old := self.old:
            old.index = losses.with_contents(old.index, self.index)
            misread = misread_rows(old, self.index, self.inventory, self.options.jobs)
            losses.check_losses(old, self.index, misread, self.specs, self.options)
            old.present |= {n: old.present[n] & ~misread for n, s in old.sets.items() if s.spec}
        # Masks are for all sets or none.
        losses.check_masks(self.inventory.samples, next(iter(self.specs.values())))

    def encoders(self) -> dict[str, Encoder]:
        """Each with its window, pooling and parts settled, and bound to its set's rows."""
        tell_kept(self.specs, self.options, self.inventory.samples)
        # Shards must agree, so each of them surveys the whole data set.
        survey = Survey(self.inventory.samples, self.options.jobs)
        encoders = {}
        for name, spec in self.specs.items():
            held = self.stored.get(name)
            is_whole = held and self._has_rows(name, held.spec).all()
            if self.index.shard or not is_whole:
                spec = survey.settled(spec)
            if not held:
                spec = for_new_set(
                    spec, self.options, bool(self.index.shard or self.options.cluster)
                )
            elif not is_whole or self.options.patches or self.options.precision != "auto":
                spec = self._in_one_precision(name, spec)
            earlier = (bank.sets[name] for bank in self.banks if bank.holds(name, spec))
            encoders[name] = encoder_for(spec, self.options, next(earlier, None))
            if held and not encoders[name].stored:  # in another precision
                encoders[name].parts = held.parts
            if spec.is_from_module:  # its code may have changed, which only the probe can show
                assert encoders[name].feature_set
        choose_parts(
            encoders,
            self.options.patches,
            self.stored,
            lambda name: survey.frames(self.specs[name]),
            total=len(self.inventory.samples),
            missing=lambda name: int((~self._has_parts(name, encoders[name])).sum()),
            bank=self.workspace.bank,
        )
        return encoders

    def compute(self, encoders: Mapping[str, Encoder]) -> dict[str, str]:
        """Save the missing rows as pieces, and give the reason for each sample that fails."""
        pieces = PieceWriter(self.workspace, self.index, encoders)
        failed: dict[str, str] = {}
        short = 0
        try:
            for encoded in compute_rows(self._jobs(encoders), encoders, self.options, failed):
                pieces.add(encoded)
                frames = encoded.facts["shape"][3]
                short += any(is_short(frames, encoders[name].spec) for name in encoded.features)
        finally:
            pieces.flush()
        if short > len(self.index) / 8:  # more than a new set would leave short
            log.warning(
                "%d samples have fewer frames than their set pools, so their length can be a clue "
                "to their class. Extract into a new bank, and leave out --pool.",
                short,
            )
        losses.lost_classes(self.samples, failed)
        if failed and not self.options.prune:
            self._refuse_lost_rows(encoders, failed)
        return failed

    def _refuse_lost_rows(self, encoders: Mapping[str, Encoder], failed: Mapping[str, str]) -> None:
        """A set that changes its precision keeps none of its old rows."""
        for name in encoders.keys() & self.stored:
            had = self._has_rows(name, self.stored[name].spec)
            lost = failed.keys() & self.index.ids[had & ~self._has_rows(name, encoders[name].spec)]
            if lost:
                raise FeaturebankError(
                    f"'{name}' would lose the rows of {some(sorted(lost))}, which cannot be "
                    f"computed again ({failed[min(lost)]}). Add --prune to drop them."
                )

    def final_index(self, failed: dict[str, str], notices: list[str]) -> Index:
        earlier = self.old.index.extraction_warnings if self.old else ()
        warnings = [*self.index.warnings, *earlier, *(EXTRACTING + text for text in notices)]
        return replace(
            self.index,
            skipped=dict(sorted((self.index.skipped | failed).items())),
            warnings=tuple(dict.fromkeys(warnings)),
            choices=to_remember(self.choices, self.inventory.samples),
        )

    def save(self, path: Path, encoders: Mapping[str, Encoder], index: Index) -> None:
        """Write the samples that have a row in any set, unless the bank is like that already."""
        report_skipped(index.skipped)
        sets = self.stored | {n: FeatureSet(e.spec, parts=e.parts) for n, e in encoders.items()}
        pieces = self.workspace.pieces()
        banks = ([self.old] if self.old else []) + pieces
        present = {name: has_rows(name, held.spec, index, banks) for name, held in sets.items()}
        if not index.shard and not any(present[name].any() for name in encoders):
            raise nothing_usable(index.skipped, ", so nothing was written")
        index = index.take(np.flatnonzero(np.any(list(present.values()), axis=0)))
        dropped = any(held.parts != sets[name].parts for name, held in self.stored.items())
        if pieces or dropped or not (self.old and index.same_as(self.old.index)):
            assemble(path, index, sets, banks, self.workspace.folder)
        # Pieces that another, interrupted command left behind wait for that command.
        used = [p for p in pieces if all(n in sets and p.holds(n, sets[n].spec) for n in p.sets)]
        if self.options.patches is None:  # as do those of an interrupted --patches
            used = [p for p in used if all(sets[n].parts or not s.parts for n, s in p.sets.items())]
        self.workspace.discard(used)

    def _in_one_precision(self, name: str, stored: FeatureSpec) -> FeatureSpec:
        spec = for_stored_set(stored, self.options)
        if spec.network and stored.network and spec != stored:
            log.warning(
                "The precision of '%s' was %s and is now %s, so all its rows are computed again.",
                *(name, stored.network.precision, spec.network.precision),
            )
        return spec

    def _jobs(self, encoders: Mapping[str, Encoder]) -> list[Job]:
        known = {name: self._has_rows(name, encoder.spec) for name, encoder in encoders.items()}
        for name, has in known.items():
            if self.options.patches and encoders[name].parts:
                has &= self._has_parts(name, encoders[name])
            log.info("%s: %d samples to compute, %d already done.", name, (~has).sum(), has.sum())
        by_id = {sample.id: sample for sample in self.samples}
        ids, contents = self.index.ids, self.index.keys()
        return [
            # Seeded by content, augmentations are the same in any order, shard or folder.
            (by_id[id], int(contents[row][:12], 16), lacking)
            for row, id in enumerate(ids)
            if (lacking := tuple(name for name, has in known.items() if not has[row]))
        ]

    def _has_rows(self, name: str, spec: FeatureSpec | None) -> np.ndarray:
        return has_rows(name, spec, self.index, self.banks)

    def _has_parts(self, name: str, encoder: Encoder) -> np.ndarray:
        wanted = FeatureSet(encoder.spec, parts=encoder.parts)
        return has_parts(name, wanted, self.index, self.banks)


def _choices(options: ExtractOptions, old: Bank | None, data: Data) -> Choices:
    remembered = Choices.from_json(old.index.choices if old and not options.forget else "")
    if options.groups and not options.labels and remembered.table and remembered.table.label_column:
        raise UsageError("`groups` replaces the table that this bank remembers. Give `labels` too.")
    choices = choices_of(options, options, data, remembered)
    if old and remembered.names_patients and not choices.names_patients:
        return replace(choices, known=(losses.known_groups(old.index),))
    return choices


def _in_shard(exam: str, shard: str) -> bool:
    """By a hash of the exam's id, so that new files move no old ones to another shard."""
    if not shard:
        return True
    number, count = map(int, shard.split("/"))
    return zlib.crc32(exam.encode()) % count == number
