"""From the user's options to the pipelines that are compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import product
from typing import Any

import msgspec
import numpy as np

from featurebank.classify.evaluator import Evaluator, Pipeline, pipeline_name
from featurebank.classify.heads import DEFAULT_HEADS, HEADS
from featurebank.cohort.cohort import Cohort
from featurebank.cohort.splits import Split
from featurebank.errors import UsageError, look_up, unknown
from featurebank.options import CompareOptions
from featurebank.targets.metrics import METRICS
from featurebank.targets.rule import Target


@dataclass(frozen=True)
class Tuned:
    """What a search on one split's training rows chose, with its logits on the inner folds."""

    params: dict[str, Any]
    rows: np.ndarray
    logits: np.ndarray


@dataclass(frozen=True)
class Candidate:
    pipeline: Pipeline
    optimizer: str = ""
    tuned: Mapping[str, Tuned] = field(default_factory=dict)  # by split
    reference: bool = False  # shown for comparison, never saved
    note: str = ""  # for the leaderboard

    def on(self, split: Split) -> Pipeline:
        chosen = self.tuned[split.name].params if self.tuned else {}
        return replace(self.pipeline, params={**self.pipeline.params, **chosen})

    def __str__(self) -> str:
        return pipeline_name(vars(self.pipeline), self.optimizer)


def head_names(wanted: Sequence[str]) -> tuple[str, ...]:
    if "all" in wanted:
        return tuple(HEADS)
    for name in wanted:
        look_up("head", name, HEADS)
    return tuple(dict.fromkeys(wanted)) or DEFAULT_HEADS


def check_options(options: CompareOptions, heads: Sequence[str]) -> None:
    """All that can be checked without data."""
    look_up("metric", options.metric, METRICS)
    fixed_params(options, heads)
    if options.keep and set(options.select) == {"none"}:
        raise UsageError("--keep needs --select elasticnet, pca or rfe.")
    if options.sensitivity and options.specificity:
        raise UsageError("One threshold can meet --sensitivity or --specificity, not both.")
    if (options.sensitivity or options.specificity) and not options.positive:
        raise UsageError("Name the class to detect with --positive CLASS.")
    if options.hold_out and options.test_size:
        raise UsageError("Choose the test rows with --hold-out or --test-size, not both.")


def fixed_params(options: CompareOptions, heads: Sequence[str]) -> dict[str, Any]:
    defaults = {name: value for head in heads for name, value in HEADS[head]().get_params().items()}
    params = {}
    for setting in options.params:
        name, equals, text = (part.strip() for part in setting.partition("="))
        if not equals:
            raise UsageError(f"--params takes KEY=VALUE, not '{setting}'.")
        look_up(f"setting of {', '.join(heads)}", name, defaults)
        try:
            params[name] = msgspec.json.decode("null" if text.lower() == "none" else text)
        except msgspec.DecodeError:
            params[name] = text
    return params


def pipeline(
    features: str, select: str, balance: str, head: str, options: CompareOptions
) -> Pipeline:
    # Only plain accuracy is served by letting the large classes win the close calls.
    weighting = None if options.metric == "accuracy" else "balanced"
    params = {"class_weight": weighting, "random_state": options.seed}
    return Pipeline(features, select, balance, head, params)


def pipelines(
    features: Sequence[str], heads: Sequence[str], options: CompareOptions
) -> list[Pipeline]:
    fixed = fixed_params(options, heads)
    made = []
    for name, select, balance, head in dict.fromkeys(
        product(features, options.select, options.balance, heads)
    ):
        plain = pipeline(name, select, balance, head, options)
        own = {k: v for k, v in fixed.items() if k in HEADS[plain.head]().get_params()}
        made.append(replace(plain, params={**plain.params, **own}))
    return made


def settled(pipeline: Pipeline, evaluator: Evaluator) -> Pipeline:
    """Every fold uses the algorithm that suits the final fit, which has the most rows."""
    cohort, copies = evaluator.cohort, evaluator.matrix(pipeline.features).augmented.shape[1]
    counts = np.bincount(cohort.y[cohort.train])
    rows = counts.max() * len(counts) if pipeline.balance == "smote" else counts.sum()
    head = HEADS[pipeline.head](**pipeline.params)
    return replace(pipeline, params={**pipeline.params, **head.settled(rows * (1 + copies))})


def positive_class(cohort: Cohort, options: CompareOptions) -> str | None:
    if options.positive is None:
        return None
    if len(cohort.classes) != 2:
        raise UsageError(f"--positive needs two classes, and there are {len(cohort.classes)}.")
    for name in sorted(cohort.classes, key=lambda name: name != options.positive):
        if name.casefold() == options.positive.strip().casefold():
            return name
    raise unknown("class", options.positive, cohort.classes)


def operating_target(cohort: Cohort, options: CompareOptions) -> Target | None:
    positive = positive_class(cohort, options)
    if positive and options.sensitivity:
        return Target(cohort.classes.index(positive), options.sensitivity)
    if positive and options.specificity:
        return Target(1 - cohort.classes.index(positive), options.specificity)
    return None
