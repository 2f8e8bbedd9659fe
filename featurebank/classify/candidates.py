"""The pipelines that are compared. Here the user's names become estimators, once and for all."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import msgspec
import numpy as np

from featurebank.bank.reader import Bank
from featurebank.classify.features import Features
from featurebank.classify.heads import DEFAULT_HEADS, NAMED, Head
from featurebank.classify.heads.ensemble import Ensemble
from featurebank.classify.heads.estimator import Estimator
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split
from featurebank.errors import UsageError, look_up
from featurebank.options import CompareOptions, Passed
from featurebank.select import SELECTORS, Selector, Smote

STEPS = ("features", "select", "balance", "head")
ENSEMBLE = Ensemble()
THOROUGH = (*DEFAULT_HEADS, "attention", ENSEMBLE.name)  # what `run` compares


@dataclass(frozen=True)
class Tuned:
    """What a search on one split's training rows chose, with its logits on the inner folds."""

    params: dict[str, Any]
    rows: np.ndarray
    logits: np.ndarray


@dataclass(frozen=True)
class Candidate:
    """Its estimators are never fitted themselves: each fold gets clones."""

    features: str
    selector: Selector | None
    sampler: Smote | None
    head: Head
    optimizer: str = ""
    tuned: Mapping[str, Tuned] = field(default_factory=dict)  # by split
    reference: bool = False  # shown for comparison, never saved
    note: str = ""  # for the leaderboard
    varied: str = ""  # how it differs from the same head as it was asked for
    seeds: int = 1  # of a head that takes parts: so many fits are averaged

    @property
    def steps(self) -> dict[str, str]:
        """Their names, by STEPS."""
        names = [step.name if step else "none" for step in (self.selector, self.sampler, self.head)]
        return dict(zip(STEPS, [self.features, *names], strict=True))

    def head_on(self, split: Split) -> Head:
        return replace(self.head, **self.tuned[split.name].params) if self.tuned else self.head

    def seeded(self) -> list["Candidate"]:
        first = self.head.random_state or 0
        return [
            self,
            *(self.with_params({"random_state": first + n}) for n in range(1, self.seeds)),
        ]

    @property
    def named(self) -> dict[str, str]:
        """The leaderboard's columns that tell it from the others."""
        return self.steps | {"optimizer": self.optimizer, "settings": self.varied}

    def with_params(self, params: Mapping[str, Any]) -> "Candidate":
        return replace(self, head=replace(self.head, **params))

    def settled(self, y: np.ndarray, features: Features) -> "Candidate":
        """Every fold uses the algorithm that suits the final fit, which has the most rows."""
        rows = self.sampler.rows_after(y) if self.sampler else len(y)
        return self.with_params(self.head.settled(rows * (1 + features.augmentations.shape[1])))

    def __str__(self) -> str:
        return pipeline_name(self.named)


def pipeline_name(row: Any) -> str:
    """From the STEPS and any optimiser or settings, by name, as in a row of the leaderboard."""
    name = " > ".join(row[step] for step in STEPS if row[step] != "none")
    detail = row.get("optimizer") or row.get("settings")
    return f"{name} ({detail})" if detail else name


def sets_of(*candidates: Candidate) -> list[str]:
    """The terms of their features, each once."""
    terms = (term.strip() for each in candidates for term in each.features.split("+"))
    return list(dict.fromkeys(terms))


def named_heads(
    names: Sequence[str], options: CompareOptions, cohort: Cohort | None = None
) -> list[Head]:
    """With the settings that suit the cohort, if it is known yet, and those of the options."""
    target = cohort.target if cohort else None
    able = [name for name, head in NAMED.items() if not target or target.name in head.targets]
    if "all" in names:
        names = [*able, *(name for name in names if isinstance(name, Passed))]
    names = list(dict.fromkeys(names or DEFAULT_HEADS))
    if set(names) - {"attention"} == {ENSEMBLE.name}:  # it has to be made of something
        names = list(THOROUGH)
    # Only plain accuracy is served by letting the large classes win the close calls.
    weighting = (
        "balanced" if options.metric != "accuracy" and (not target or target.weighted) else None
    )
    objects = [_passed_head(name, options.seed) for name in names if isinstance(name, Passed)]
    names = [name for name in names if not isinstance(name, Passed)]
    heads = [
        look_up("head", name, NAMED)(class_weight=weighting, random_state=options.seed)
        for name in names
    ]
    if cohort:
        heads = [replace(head, **head.suited(cohort.target, len(cohort.train))) for head in heads]
    fixed = fixed_params(options)
    settings = {name: value for head in heads for name, value in head.get_params().items()}
    for name in fixed:
        look_up(f"setting of {', '.join(names) or 'a named head'}", name, settings)
    heads = [replace(h, **{k: v for k, v in fixed.items() if k in h.get_params()}) for h in heads]
    return objects + heads


def _passed_head(passed: Passed, seed: int) -> Head:
    """One of ours keeps its settings, and its plain form in a model file."""
    own = passed.value
    return replace(own) if type(own) in NAMED.values() else Estimator.of(str(passed), own, seed)


def fixed_params(options: CompareOptions) -> dict[str, Any]:
    params = {}
    for setting in options.params:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise UsageError(f"--params takes KEY=VALUE, not '{setting}'.")
        try:
            params[name] = msgspec.json.decode("null" if text.lower() == "none" else text)
        except msgspec.DecodeError:
            params[name] = text
    return params


def combinations(
    bank: Bank, features: Sequence[str], heads: Sequence[Head], options: CompareOptions
) -> list[Candidate]:
    """All but the ensemble. A head that takes parts gets the sets that have them, as they are."""
    selectors = [
        None if name == "none" else SELECTORS[name](options.keep, options.seed)
        for name in dict.fromkeys(options.select)
    ]
    samplers = [
        None if name == "none" else Smote(options.seed) for name in dict.fromkeys(options.balance)
    ]
    of_rows = [head for head in heads if head.takes == "rows" and not isinstance(head, Ensemble)]
    of_parts = [head for head in heads if head.takes == "parts"]
    sets = list(dict.fromkeys(features))
    steps = [
        *product(sets, selectors, samplers, of_rows),
        *product(filter(bank.has_parts, sets), [None], [None], of_parts),
    ]
    # Two of one kind, passed as objects, differ only in their settings.
    names = Counter(head.name for head in heads)
    return [Candidate(*each, varied=repr(each[3]) * (names[each[3].name] > 1)) for each in steps]
