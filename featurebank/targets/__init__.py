"""The kinds of question, each with its metrics and its rule for deciding."""

import numpy as np

from featurebank.options import CompareOptions
from featurebank.targets.base import Scores, Target
from featurebank.targets.classes import Classes
from featurebank.targets.metric import Answers, Metric


def target_for(labels: np.ndarray, options: CompareOptions) -> Target:
    """The question that these labels ask. Labels that ask none are refused."""
    return Classes.of(labels, options)
