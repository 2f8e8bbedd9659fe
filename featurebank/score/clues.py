"""How well the labels follow from things other than the images, each by itself."""

from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.stats import norm

from featurebank.bank.layout import texts
from featurebank.classify.heads import Ridge
from featurebank.cohort.columns import columns_of, in_ranges, levels_of
from featurebank.cohort.folds import some_units, stratified_splits
from featurebank.errors import some
from featurebank.score.answered import Answered
from featurebank.score.summary import Clue
from featurebank.support.extensions import KINDS, extension_of
from featurebank.support.numbers import shown
from featurebank.support.spelling import heading_key

FILES = "image size and file type"
TOGETHER = "all the categories together"
MOST_ROWS = 3000
BINS = 6
FOLDS = 5
PRIOR_ROWS = 2  # so many rows' worth pull a level's answer towards the mean
CLEARLY = 0.05  # of the way from a constant answer's score to the best, at the interval's near end
CLOSE = 0.5  # of the model's lead over a constant answer
MOST_NAMED = 3


def find_clues(
    answered: Answered, metric: str, shapes: np.ndarray | None, inputs: Collection[str]
) -> dict[str, Clue]:
    """The strongest first. The label's own columns, and the model's `inputs`, are no clues."""
    cohort, rows = answered.cohort, np.unique(answered.rows)
    rows = rows[some_units(cohort.strata[rows], cohort.units[rows], MOST_ROWS, answered.seed)]
    strata, units, index = cohort.strata[rows], cohort.units[rows], cohort.index
    splits = stratified_splits(strata, units, FOLDS, answered.seed)
    target, y = cohort.target, cohort.y[rows]
    if not splits or not all(target.lesson(y[train]).varies for train, _ in splits):
        return {}
    own = set(map(heading_key, [*inputs, index.label_column, *index.label_column.split(",")]))
    levels = {
        name: [levels_of(name, values[rows], units, BINS)]
        for name, values in columns_of(index).items()
        if heading_key(name) not in own
    }
    levels = {name: each for name, each in levels.items() if len(each[0].categories) > 1}
    kinds = [one for [one] in levels.values() if not one.categories[0].startswith("up to ")]
    levels |= {TOGETHER: kinds} if len(kinds) > 1 else {}
    if shapes is not None and (facts := _file_facts(index.ids[rows], shapes[rows], units)):
        levels[FILES] = facts

    judge = Answered(cohort, rows, target.baseline(y, len(rows)), answered.seed)
    bootstrap, constant = judge.bootstrap(metric), judge.score(metric)
    sign, shortfall = bootstrap.metric.sign, bootstrap.metric.shortfall(constant)
    model = answered.score(metric)
    clues, many = {}, norm.isf(0.025 / max(len(levels), 1)) / norm.isf(0.025)  # Bonferroni
    for name, each in levels.items():
        X = np.hstack([pd.get_dummies(one, dtype=np.float32) for one in each])
        outputs = np.zeros((len(rows), target.width))
        weighting = "balanced" if target.weighted and metric != "accuracy" else None
        for train, held_out in splits:
            head = Ridge(PRIOR_ROWS / X.shape[1], class_weight=weighting)
            known = head.teach(X[train], target.lesson(y[train])).logits(X[held_out])
            outputs[held_out] = head.completed(known, target.width)
        found = bootstrap.interval(target.trial_answers(outputs, y))
        reach = max(sign * (found.value - end) for end in (found.low, found.high))
        lead = sign * (found.value - constant)
        close = name == FILES or lead >= CLOSE * sign * (model - constant)
        telling = bool(close and lead > max(reach + CLEARLY * shortfall, many * reach))
        clues[name] = Clue(**vars(found), constant=constant, model=model, found=telling)
    return dict(sorted(clues.items(), key=lambda item: -sign * np.nan_to_num(item[1].value)))


def file_type(id: str) -> str:
    """Empty for a series, whose folder may be named after someone."""
    extension = extension_of(id.partition("#")[0])
    return extension if extension in KINDS else ""


def _file_facts(ids: np.ndarray, shapes: np.ndarray, units: np.ndarray) -> list[pd.Categorical]:
    kinds = list(map(file_type, ids))
    height, width, channels, frames = shapes.T
    sizes = [f"size {h} x {w} x {c}" for h, w, c in zip(height, width, channels, strict=True)]
    facts = [levels_of("", texts(own), units) for own in (kinds, sizes)]
    facts += [in_ranges(1.0 * own, BINS) for own in (height, width, height / width.clip(1), frames)]
    return [each for each in facts if len(each.categories) > 1]


def breakdown_columns(asked: Collection[str], clues: dict[str, Clue]) -> list[str]:
    return list(dict.fromkeys([*asked, *_telling_columns(clues)]))


def _telling_columns(clues: dict[str, Clue]) -> list[str]:
    """Those within whose levels the model's score is shown."""
    named = [name for name, clue in clues.items() if clue.found and name not in (FILES, TOGETHER)]
    return named[:MOST_NAMED]


def clue_threats(clues: dict[str, Clue], answered: Answered) -> list[str]:
    def beside(name: str) -> str:
        clue = clues[name]
        return f"{clue.name} {shown(clue.value)}; the model has {shown(clue.model)}"

    columns, found = _telling_columns(clues), []
    if FILES in clues and clues[FILES].found:
        found.append(
            f"Image size and file type alone predict the label ({beside(FILES)}). Samples with "
            "different labels were acquired or saved differently, and the model may have learnt "
            "just that."
        )
    for name in columns:
        found.append(
            f"The column '{name}' alone predicts the label ({beside(name)}). Unless that is "
            f"expected, the model may have learnt to recognise '{name}' instead."
            + _within(answered, name, clues[name].metric)
        )
    if others := [n for n, c in clues.items() if c.found and n not in (FILES, TOGETHER, *columns)]:
        each = (f"'{name}' ({shown(clues[name].value)})" for name in others)
        found.append(f"These columns predict it alone too: {some(each, 20)}.")
    if TOGETHER in clues and clues[TOGETHER].found and not columns:
        found.append(
            f"The table's categories together predict the label ({beside(TOGETHER)}), and the "
            "model may have learnt to recognise those instead."
        )
    return found


def _within(answered: Answered, column: str, metric: str) -> str:
    every = answered.by(column, metric)
    scored = {
        name: at for name, at in every.items() if at.metric == metric and np.isfinite(at.value)
    }
    if not (levels := scored.values()):
        return " No value of it has more than one label."
    model, constant = (
        " to ".join(dict.fromkeys(map(shown, (min(values), max(values)))))
        for values in zip(*((at.value, at.constant) for at in levels), strict=True)
    )
    which = "each of its values" if len(scored) == len(every) else some(scored, 3)
    return f" Within {which}, the model has {model}, and a constant answer {constant}."
