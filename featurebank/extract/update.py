"""Stage one: bring a bank up to date with a folder, computing only what it lacks."""

import logging
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from featurebank.bank.assemble import assemble, has_rows, holders
from featurebank.bank.layout import EXTRACTING, FeatureSet, Index
from featurebank.bank.reader import Bank
from featurebank.bank.workspace import Workspace, writing
from featurebank.compute.devices import choose_devices
from featurebank.data import find_samples
from featurebank.data.labels import Choices, choices_of, to_remember
from featurebank.data.sample import Sample
from featurebank.errors import FeaturebankError, keeping_warnings
from featurebank.extract.decode import Skipped
from featurebank.extract.earlier import misread_rows, tell_kept
from featurebank.extract.encoders.base import Encoder
from featurebank.extract.fingerprints import index_samples, is_version_1
from featurebank.extract.losses import (
    check_losses,
    check_masks,
    known_groups,
    lost_classes,
    with_contents,
)
from featurebank.extract.pieces import PieceWriter
from featurebank.extract.pipeline import (
    compute_rows,
    local_options,
    report_notices,
    report_skipped,
    strict_error,
)
from featurebank.extract.plan import kept_reading, plan_specs, search_reading, set_names
from featurebank.extract.pooling import is_short
from featurebank.extract.survey import settled
from featurebank.options import ExtractOptions
from featurebank.spec import gives_rows_of

Check = Callable[[Index], object]

log = logging.getLogger(__name__)


def update_bank(
    data: Path, path: Path, chosen: ExtractOptions, shard: str = "", check: Check | None = None
) -> Bank:
    """`check` sees the samples before the long work starts, and may refuse them."""
    set_names(chosen)
    if not data.exists():
        raise FeaturebankError(
            f"There is no folder or file at {data}. Name the one with the images."
        )
    if not chosen.cluster and chosen.device != "auto":
        choose_devices(chosen.device)
    with writing(path) as workspace:
        _update(data, path, workspace, chosen, shard, check)
    return Bank(path)


def _update(
    data: Path,
    path: Path,
    workspace: Workspace,
    options: ExtractOptions,
    shard: str,
    check: Check | None,
) -> None:
    old = Bank(path) if path.exists() else None
    if old and old.index.shard != shard:
        holds = f"shard {old.index.shard}" if old.index.shard else "a whole data set"
        raise FeaturebankError(f"{path} holds {holds}. Give each shard an -o of its own.")
    remembered = Choices.from_json(old.index.choices if old and not options.forget else "")
    stored = dict(old.sets) if old else {}
    with keeping_warnings() as warnings:
        choices = choices_of(options, options, remembered)
        if old and remembered.names_patients and not choices.names_patients:
            choices = replace(choices, known=(known_groups(old.index),))
        inventory = find_samples(data, choices, search_reading(kept_reading(options, stored)))
    specs = plan_specs(options, inventory.samples, stored)

    # What version 1 left unfinished is done again: it may hold misread files.
    pieces = workspace.pieces()
    workspace.discard(early := [p for p in pieces if is_version_1(p.index.samples["stamp"][0])])
    banks = ([old] if old else []) + [piece for piece in pieces if piece not in early]
    samples = [sample for sample in inventory.samples if _in_shard(sample.exam, shard)]
    index = replace(
        index_samples(samples, [bank.index for bank in banks]),
        groups_from=inventory.groups_from,
        unit=inventory.unit,
        warnings=tuple(warnings),
    )
    skipped = {id: why for id, why in inventory.skipped if _in_shard(id, shard)} | index.skipped
    if options.strict and skipped:
        raise strict_error(*next(iter(skipped.items())))
    if old:
        old.index = with_contents(old.index, index)
        misread = misread_rows(old, index, inventory, options.jobs)
        check_losses(old, index, misread, specs, options)
        old.present |= {n: old.present[n] & ~misread for n, held in old.sets.items() if held.spec}
    check_masks(inventory.samples, next(iter(specs.values())))  # masks are for all sets or none
    if check:
        check(index)

    tell_kept(specs, options, inventory.samples)
    encoders = {}
    survey = cache(lambda spec: settled(spec, inventory.samples, options.jobs))
    for name, spec in specs.items():
        # Shards must agree, so each of them surveys the whole data set.
        if shard or name not in stored or not has_rows(name, stored[name], index, banks).all():
            spec = spec.following(survey(replace(spec, size=0, network=None, texture=None)))
        wanted = FeatureSet(spec, (), np.empty(0))
        earlier = [bank.sets[name] for bank in holders(name, wanted, banks)]
        encoders[name] = Encoder(spec, local_options(options), earlier[0] if earlier else None)
        stored[name] = replace(stored.get(name, wanted), spec=spec)
    with keeping_warnings() as notices:
        failed = _compute(samples, index, banks, stored, encoders, workspace, options)
        lost_classes(samples, failed)
    warnings += old.index.extraction_warnings if old else ()
    warnings += [EXTRACTING + text for text in notices]

    pieces = workspace.pieces()
    banks = ([old] if old else []) + pieces
    present = {name: has_rows(name, held, index, banks) for name, held in stored.items()}
    index = replace(
        index.take(np.flatnonzero(np.any(list(present.values()), axis=0))),
        skipped=dict(sorted((skipped | failed).items())),
        warnings=tuple(dict.fromkeys(warnings)),
        choices=to_remember(choices, inventory.samples),
        shard=shard,
    )
    report_skipped(index.skipped)
    if not shard and not any(present[name].any() for name in specs):
        raise FeaturebankError("No sample could be used, so nothing was written.")
    # Pieces that another, interrupted command left behind wait for that command.
    used = [
        p
        for p in pieces
        if all(n in stored and gives_rows_of(s.spec, stored[n].spec) for n, s in p.sets.items())
    ]
    if len(banks) > 1 or old is None or not index.same_as(old.index):
        assemble(path, index, stored, banks, workspace.folder)
    workspace.discard(used)


def _compute(
    samples: Sequence[Sample],
    index: Index,
    banks: Sequence[Bank],
    sets: Mapping[str, FeatureSet],
    encoders: Mapping[str, Encoder],
    workspace: Workspace,
    options: ExtractOptions,
) -> dict[str, str]:
    """Save the missing rows as pieces, and give the reason for each sample that fails."""
    known = {name: has_rows(name, sets[name], index, banks) for name in encoders}
    by_id = {sample.id: sample for sample in samples}
    passes = defaultdict(list)  # sets that read a file alike share its decoding
    for name, encoder in encoders.items():
        passes[encoder.spec.reading].append(name)
    jobs = []
    for row, (id, content) in enumerate(zip(index.samples["id"], index.keys(), strict=True)):
        for names in passes.values():
            if lacking := tuple(name for name in names if not known[name][row]):
                # Seeded by content, a sample's copies are the same in any order, shard or folder.
                jobs.append((by_id[id], int(content[:12], 16), lacking))
    for name, has in known.items():
        log.info("%s: %d samples to compute, %d already done.", name, (~has).sum(), has.sum())

    needed = {name: encoder for name, encoder in encoders.items() if not known[name].all()}
    pieces = PieceWriter(workspace, index, needed)
    failed: dict[str, str] = {}
    notices: Counter[str] = Counter()
    short = 0
    try:
        for outcome in compute_rows(jobs, needed, options):
            if isinstance(outcome, Skipped):
                failed[outcome.id] = outcome.reason
            else:
                pieces.add(outcome)
                notices.update(outcome.notices)
                frames = outcome.facts["shape"][3]
                short += any(is_short(frames, needed[name].spec) for name in outcome.features)
    finally:
        pieces.flush()
    report_notices(notices)
    if short > 0.1 * len(index):
        log.warning(
            "%d samples have fewer frames than their set pools, so their length can be a clue to "
            "their class. Extract into a new bank, and leave out --pool.",
            short,
        )
    return failed


def _in_shard(exam: str, shard: str) -> bool:
    """By a hash of the exam's id, so that new files move no old ones to another shard."""
    if not shard:
        return True
    number, count = map(int, shard.split("/"))
    return zlib.crc32(exam.encode()) % count == number
