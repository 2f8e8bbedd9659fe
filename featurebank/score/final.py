"""From the chosen candidate to the model that is saved."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from sklearn.base import clone

from featurebank.classify.candidates import Candidate, sets_of
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.familiar import Familiar
from featurebank.classify.heads import Head
from featurebank.classify.heads.base import State
from featurebank.classify.model import Description, Input, Member, Model, extracted_columns
from featurebank.classify.transform import Transform
from featurebank.cohort.folds import some_units, stratified_splits
from featurebank.cohort.splits import Split
from featurebank.compute.executor import Failure
from featurebank.errors import FeaturebankError
from featurebank.score.scoring import Scored
from featurebank.support.versions import library_versions

FAMILIAR_ROWS = 1000


def final_model(
    evaluator: Evaluator, chosen: Scored, ranked: Sequence[Scored], final: Split, metric: str
) -> Model:
    bank, cohort, candidate = evaluator.bank, evaluator.cohort, chosen.candidate
    weighted = chosen.members or [(chosen, 1.0)]
    reads = {
        each.candidate.features for each, _ in weighted if each.candidate.head.takes == "parts"
    }
    of_rows = (each for each in ranked if _can_stand_in(each, candidate))
    reserve = next(of_rows, None) if reads else None
    wanted = [each for each, _ in weighted] + ([reserve] if reserve else [])
    fitted = dict(zip(map(id, wanted), _members(evaluator, wanted, candidate, final), strict=True))
    members = tuple(
        replace(
            member,
            weight=weight / len(fitted[id(each)]),
            sharpness=each.rules[final].sharpness if chosen.members else 1,
        )
        for each, weight in weighted
        for member in fitted[id(each)]
    )
    inputs = tuple(
        Input(name, bank.sets[name] if name in reads else replace(bank.sets[name], parts=""), kept)
        for name, kept in bank.locate(candidate.features)
    )
    familiar, usual_distance = _familiar(evaluator, candidate.features, inputs)
    description = Description(
        **candidate.steps,
        metric=metric,
        usual_distance=usual_distance,
        versions=library_versions(),
        weights={str(each.candidate): weight for each, weight in chosen.members},
        label_column=cohort.index.label_column,
    )
    hashes = [bank.facts(i.name, "pixel_hash")[cohort.train] for i in inputs if i.made.spec]
    seen = np.setdiff1d(np.array(hashes[:1], np.uint64), np.zeros(1, np.uint64))
    stand_in = (fitted[id(reserve)][0], reserve.rules[final]) if reserve else None
    rule = chosen.rules[final]
    return Model(description, cohort.target, members, rule, inputs, seen, familiar, stand_in)


def _can_stand_in(other: Scored, chosen: Candidate) -> bool:
    has_inputs = set(sets_of(other.candidate)) <= set(sets_of(chosen))
    return (
        has_inputs
        and other.candidate.head.takes == "rows"
        and not (other.members or other.candidate.reference)
    )


def _members(
    evaluator: Evaluator, wanted: Sequence[Scored], whole: Candidate, final: Split
) -> Iterator[list[Member]]:
    """For each, its head fitted on all training rows; or, where those serve, its folds' heads."""
    refitted = [each for each in wanted if not _keeps_folds(each.candidate)]
    outcomes = iter(evaluator.fit([(e.candidate, final) for e in refitted], "Fitting the model"))
    for each in wanted:
        candidate = each.candidate
        states: Sequence[State]
        if _keeps_folds(candidate):
            states = [state for s, fit in each.fits.items() if not s.repeat for state in fit.states]
        elif isinstance(outcome := next(outcomes), Failure):
            raise FeaturebankError(
                f"{candidate} could not be fitted on all training rows: {outcome.reason}"
            )
        else:
            states = outcome.states
        transform, head = evaluator.prepared(candidate, final).transform, candidate.head_on(final)
        columns = _columns(evaluator, candidate, whole)
        reads = candidate.features if head.takes == "parts" else ""
        classes = np.arange(evaluator.cohort.target.width)
        heads: list[Head] = [clone(head).restore(s, classes, transform.width) for s in states]
        yield [Member(transform, head, columns=columns, reads=reads) for head in heads]


def _keeps_folds(candidate: Candidate) -> bool:
    """Networks differ by chance, so the mean of the folds' beats one more, and costs no fit."""
    return candidate.head.takes == "parts" and not candidate.tuned


def _columns(evaluator: Evaluator, candidate: Candidate, whole: Candidate) -> np.ndarray:
    """Where the candidate's features lie among those of the whole model."""
    if candidate.features == whole.features:
        return np.empty(0, int)
    places, start = {}, 0
    for name in sets_of(whole):
        [(_, columns)] = evaluator.bank.locate(name)
        places[name], start = start + np.arange(len(columns)), start + len(columns)
    return np.concatenate([places[name.strip()] for name in candidate.features.split("+")])


def _familiar(evaluator: Evaluator, names: str, inputs: Sequence[Input]) -> tuple[Familiar, float]:
    """By the images, if there are any; and the distance that 99% of new patients stay within."""
    cohort, features = evaluator.cohort, evaluator.features(names)
    strata, units = cohort.strata[cohort.train], cohort.units[cohort.train]
    used = some_units(strata, units, FAMILIAR_ROWS, 0)
    rows = features.rows[cohort.train[used]]
    of_files = np.flatnonzero(extracted_columns(inputs))

    def fitted(own: np.ndarray) -> Familiar:
        if len(of_files):
            return Familiar.of_images(rows[own], of_files)
        return Familiar(Transform.standardising(rows, own, features.gaps), of_files)

    every = np.arange(len(rows))
    splits = stratified_splits(strata[used], units[used], 5, 0) or [(every, every)]
    distances = [fitted(train).distances(rows[held_out]) for train, held_out in splits]
    return fitted(every), float(np.quantile(np.concatenate(distances), 0.99))
