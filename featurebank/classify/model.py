"""A fitted model: a target, weighted members and a rule. It holds no code and no ids."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from featurebank.bank.layout import FeatureSet
from featurebank.classify.heads import Head
from featurebank.classify.transform import Transform
from featurebank.compute.processes import start_in_worker
from featurebank.errors import FeaturebankError
from featurebank.options import PathLike
from featurebank.targets import Answers, Target
from featurebank.targets.rule import Rule


@dataclass(frozen=True)
class Input:
    """Some columns of a feature set, with all that is needed to compute it again."""

    name: str
    made: FeatureSet
    columns: np.ndarray


@dataclass(frozen=True)
class Member:
    transform: Transform
    head: Head
    weight: float = 1

    def logits(self, rows: np.ndarray) -> np.ndarray:
        prepared = self.transform.apply(rows)
        if self.head.openmp == "booster":
            return start_in_worker(self.head.logits, prepared)()
        return self.head.logits(prepared)


@dataclass(frozen=True)
class Description:
    features: str
    select: str
    balance: str
    head: str
    metric: str
    usual_distance: float  # from the training mean; 99% of held-out samples lay within it
    versions: dict[str, str]


@dataclass(frozen=True)
class Model:
    description: Description
    target: Target
    members: tuple[Member, ...] = field(repr=False)  # all take the same rows
    rule: Rule = field(repr=False)
    inputs: tuple[Input, ...] = field(repr=False)
    seen: np.ndarray = field(repr=False)  # sorted hashes of the training pixels, for `evaluate`

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    @property
    def cutoffs(self) -> dict[str, float]:
        """The class is predicted whose probability is the largest multiple of its cut-off."""
        return self.rule.cutoffs(self.classes)

    @property
    def lead(self) -> Member:
        """The weightiest member, which reports describe."""
        return max(self.members, key=lambda member: member.weight)

    @property
    def extracted(self) -> dict[str, FeatureSet]:
        """The sets that can be computed from files. The others were imported."""
        return {each.name: each.made for each in self.inputs if each.made.spec}

    def logits(self, rows: np.ndarray) -> np.ndarray:
        each = [member.logits(rows) for member in self.members]
        return np.average(each, axis=0, weights=[member.weight for member in self.members])

    def answer(self, features: ArrayLike) -> Answers:
        """Class numbers and calibrated probabilities, for rows like those of `Bank.features`."""
        rows, width = np.asarray(features, np.float32), len(self.lead.transform.mean)
        if rows.ndim != 2 or rows.shape[1] != width:
            raise FeaturebankError(
                f"This model takes rows of {width} features ({self.description.features}), not an "
                f"array of shape {rows.shape}."
            )
        return self.rule.answer(self.logits(rows))

    def save(self, path: PathLike) -> None:
        from featurebank.classify.model_file import save_model  # which imports this module

        save_model(self, Path(path))

    def predict_features(self, features: ArrayLike) -> np.ndarray:
        """A label for each row."""
        return self.target.decode(self.answer(features).predicted)
