"""From a bank's feature sets to Features, which must be fit to learn from."""

import re

import numpy as np

from featurebank.bank.reader import Bank
from featurebank.classify.features import Features
from featurebank.cohort.cohort import Cohort
from featurebank.errors import FeaturebankError, log
from featurebank.spec import MISSING
from featurebank.support.giveaways import identifies

LONG_NUMBER = 1e8  # longer than a date


def load_features(bank: Bank, cohort: Cohort, names: str, flags_count: bool) -> Features:
    rows = np.ascontiguousarray(bank.features(names), np.float32)
    broken = cohort.used[~np.isfinite(rows.sum(axis=1, dtype=np.float64))[cohort.used]]
    if len(broken):
        raise FeaturebankError(
            f"'{names}' holds values that are not numbers, first for {bank.ids[broken[0]]}. "
            "Fill them in, or leave those columns out."
        )
    _check_imported(bank, cohort, names, rows)
    augmentations = _augmentations(bank, names, len(rows))
    parts = bank.parts(names) if bank.has_parts(names) else None
    widths = [len(columns) for _, columns in bank.locate(names)]
    sets = np.repeat(np.arange(len(widths)), widths)
    return Features(rows, augmentations, gaps_of(bank.names(names)), parts, sets, flags_count)


def _augmentations(bank: Bank, names: str, samples: int) -> np.ndarray:
    """Imported values stay as they are beside each augmentation of the image."""
    sets = {term: bank.sets[bank.locate(term)[0][0]] for term in names.split("+")}
    counts = {made.augmentations for made in sets.values() if made.spec}
    if len(counts) > 1:
        log.warning("The sets in %s have unequal numbers of augmentations, so none is used.", names)
    if len(counts) != 1 or not (count := counts.pop()):
        return np.empty((samples, 0, len(bank.names(names))), np.float32)
    blocks = [
        bank.features(term, augmented=True)
        if sets[term].spec
        else bank.features(term)[:, None].repeat(count, axis=1)
        for term in names.split("+")
    ]
    return np.ascontiguousarray(blocks[0] if len(blocks) == 1 else np.concatenate(blocks, axis=2))


def gaps_of(names: list[str]) -> np.ndarray:
    """Each column that has missing values, as `age` and `sex=f` may, with its flag."""
    flags = {n.removesuffix(MISSING): at for at, n in enumerate(names) if n.endswith(MISSING)}
    pairs = []
    for column, name in enumerate(names):
        stems = (name, *(name[: sign.start()] for sign in re.finditer("=", name)))
        own = [flags[stem] for stem in stems if stem in flags and not name.endswith(MISSING)]
        pairs += [(column, flag) for flag in own[:1]]
    return np.array(pairs, int).reshape(-1, 2)


def _check_imported(bank: Bank, cohort: Cohort, features: str, values: np.ndarray) -> None:
    """`import` left out what gave away the labels of that time, but they may have changed."""
    columns = [(name, column) for name, kept in bank.locate(features) for column in kept]
    train = cohort.train
    for (name, column), own in zip(columns, values.T, strict=True):
        heading, category, _ = bank.sets[name].names[column].removesuffix(MISSING).partition("=")
        personal = not bank.sets[name].spec and identifies(heading)
        if personal and (category or np.nanmax(own) >= LONG_NUMBER):
            problem = "identifies people, which a model must not"
        elif bank.sets[name].imported and cohort.target.given_away_by(own[train], cohort.y[train]):
            problem = "only spells out the label"
        else:
            continue
        raise FeaturebankError(
            f"The column '{heading}' of '{name}' {problem}. Import the table again with "
            f"--drop '{heading}' --overwrite, or choose other --features."
        )
