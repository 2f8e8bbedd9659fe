"""What an extraction would take out of a bank. Nothing goes silently."""

import logging
from collections.abc import Container
from dataclasses import replace

import numpy as np

from featurebank.bank.layout import Index, texts
from featurebank.bank.reader import Bank
from featurebank.errors import FeaturebankError, some
from featurebank.options import ExtractOptions

log = logging.getLogger(__name__)


def with_contents(old: Index, new: Index) -> Index:
    """Rows that another program wrote have no hashes, and belong to the files of the same id."""
    found = dict(zip(new.samples["id"], new.samples["content"], strict=True))
    pairs = zip(old.samples["id"], old.samples["content"], strict=True)
    contents = texts([content or found.get(id, "") for id, content in pairs])
    return replace(old, samples=old.samples | {"content": contents})


def check_losses(old: Bank, new: Index, extracted: Container[str], options: ExtractOptions) -> None:
    _check_samples(old.index, new, options)
    remaining = set(new.samples["id"])
    stays = np.array([id in remaining for id in old.ids], bool)
    for name, held in old.sets.items():
        keys = set(new.keys(held.masked))
        kept = old.present[name] & np.array(
            [key in keys for key in old.index.keys(held.masked)], bool
        )
        stale = int((old.present[name] & stays & ~kept).sum())
        if name in extracted or not stale:
            continue
        loss = f"'{name}' loses {stale} rows, whose files or masks have changed."
        if not options.prune and not (kept.any() and held.spec):
            raise FeaturebankError(f"{loss} Is this the right folder? If so, add --prune.")
        log.warning("%s Extract it again to fill them in.", loss)
    if any(old.groups) and not any(new.samples["group"]) and not options.ungrouped:
        log.warning("The bank had patients, from %s, and now has none.", old.index.groups_from)


def _check_samples(old: Index, new: Index, options: ExtractOptions) -> None:
    old_ids, new_ids = set(old.samples["id"]), set(new.samples["id"])
    arrived = {
        key for id, key in zip(new.samples["id"], new.keys(), strict=True) if id not in old_ids
    }
    gone = [
        id
        for id, key in zip(old.samples["id"], old.keys(), strict=True)
        if id not in new_ids and key not in arrived
    ]
    if not gone:
        return
    if options.prune:
        log.info("Dropping %d samples: %s.", len(gone), some(gone, 3))
        return
    if {id.partition("#")[0] for id in gone} <= {id.partition("#")[0] for id in new_ids}:
        raise FeaturebankError(
            f"The bank's rows ({some(gone, 2)}) are other parts of these files. Repeat its "
            "--per-frame and --frames, use another -o, or add --prune to replace them."
        )
    raise FeaturebankError(
        f"{len(gone)} of the bank's {len(old)} samples are gone or no longer selected: "
        f"{some(gone, 3)}. Check the folder and the options, use another -o, or add --prune "
        "to drop them."
    )
