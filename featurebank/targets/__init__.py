"""The kinds of question, each with its metrics, its rule for deciding and its words."""

from collections import ChainMap

from featurebank.errors import UsageError, some
from featurebank.options import CompareOptions
from featurebank.targets.base import Given, Scores, Target
from featurebank.targets.classes import Classes
from featurebank.targets.grades import Grades
from featurebank.targets.metric import Answers, Metric
from featurebank.targets.multilabel import Multilabel
from featurebank.targets.number import Number

TARGETS: dict[str, type[Target]] = {t.name: t for t in (Classes, Grades, Number, Multilabel)}
# Every name that --metric takes. Each target has its own formula for it.
ALL_METRICS = ChainMap(*(kind.metrics for kind in reversed(TARGETS.values())))
ALL_METRICS.maps.insert(0, Classes.metrics)


def target_for(given: Given, options: CompareOptions) -> Target:
    """The question that these labels ask. Labels that ask none are refused."""
    name = options.target or ("grades" if options.order else "")
    if options.order and name != "grades":
        raise UsageError("--order is for --target grades.")
    kind = (
        TARGETS[name] if name else next(k for k in (Number, Multilabel, Classes) if k.fits(given))
    )
    if options.metric and options.metric not in kind.metrics:
        others = [other.name for other in TARGETS.values() if options.metric in other.metrics]
        raise UsageError(
            f"--metric {options.metric} is for --target {' or '.join(others)}, and these labels "
            f"are read as {kind.name}. Choose from: {some(kind.metrics, 20)}."
        )
    return kind.of(given, options)
