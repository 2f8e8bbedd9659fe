"""A fitted model: a target, weighted members and a rule. It holds no code and no ids."""

import pkgutil
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from featurebank.bank.layout import FeatureSet
from featurebank.bank.parts import Parts
from featurebank.bank.reader import Bank
from featurebank.classify.familiar import Familiar
from featurebank.classify.heads import Head
from featurebank.classify.heads.neural import Attention
from featurebank.classify.transform import Transform
from featurebank.compute.processes import start_in_worker
from featurebank.errors import FeaturebankError, log
from featurebank.options import PathLike
from featurebank.options.objects import as_path, wrong_type
from featurebank.spec import MISSING
from featurebank.support.loaded import Loaded
from featurebank.targets import Answers, Target
from featurebank.targets.base import AnyRule


@dataclass(frozen=True)
class Input:
    """Some columns of a feature set, with all that is needed to compute it again."""

    name: str
    made: FeatureSet  # with parts only if the model reads them
    columns: np.ndarray

    @property
    def names(self) -> list[str]:
        return [self.made.names[column] for column in self.columns]

    @property
    def sources(self) -> list[tuple[str, str]]:
        """If imported, each column's heading and any category: `sex=f` has one, `BMI>=30` none."""
        names = [] if self.made.spec else [name.removesuffix(MISSING) for name in self.names]
        parts = [(name, *name.rpartition("=")[::2]) for name in names]
        stems = Counter(stem or name for name, stem, _ in set(parts))
        return [
            (stem, category) if stems[stem] > 1 and stem[-1:] not in "<>!" else (name, "")
            for name, stem, category in parts
        ]

    @property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(heading for heading, _ in self.sources))


def extracted_columns(inputs: Sequence[Input]) -> np.ndarray:
    """Of these side by side, a mask of the columns that are computed from files."""
    return np.concatenate([[bool(each.made.spec)] * len(each.columns) for each in inputs])


class Evidence(NamedTuple):
    """What each of a sample's parts adds to the model's logits."""

    logits: np.ndarray  # (parts, outputs)
    places: np.ndarray


@dataclass(frozen=True)
class Member:
    """It adds its head's logits to the model's, times its weight and its sharpness."""

    transform: Transform
    head: Head
    weight: float = 1  # the members' add up to 1
    sharpness: float | tuple[float, ...] = 1  # brings different heads' logits to one scale
    columns: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # empty for all
    reads: str = ""  # the set whose parts its head takes in place of rows

    @property
    def factor(self) -> np.ndarray:
        return self.weight * np.array(self.sharpness)

    def own(self, rows: np.ndarray) -> np.ndarray:
        """From the model's rows, those that its transform takes."""
        return rows[:, self.columns] if len(self.columns) else rows

    def logits(self, rows: np.ndarray) -> np.ndarray:
        prepared = self.transform.apply(self.own(rows))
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
    usual_distance: float  # as `Familiar` measures it; 99% of held-out samples lay within it
    versions: dict[str, str]
    weights: dict[str, float] = field(default_factory=dict, kw_only=True)  # of an ensemble, by name
    label_column: str = field(default="", kw_only=True)  # its heading, if a table gave the labels


@dataclass(frozen=True)
class Model:
    description: Description
    target: Target
    members: tuple[Member, ...] = field(repr=False)  # the weightiest candidate's come first
    rule: AnyRule = field(repr=False)
    inputs: tuple[Input, ...] = field(repr=False)  # their columns, side by side, make its rows
    seen: np.ndarray = field(repr=False)  # sorted hashes of the training pixels, for `evaluate`
    familiar: Familiar = field(repr=False)
    card: str = field(default="", repr=False, kw_only=True)  # what it is for, and how well it does
    # For a model that reads parts: the member and rule that answer rows which come without any.
    stand_in: tuple[Member, AnyRule] | None = field(default=None, repr=False)
    loaded: Loaded = field(
        default_factory=Loaded, init=False, repr=False, compare=False
    )  # networks

    @property
    def classes(self) -> tuple[str, ...]:
        return self.target.classes

    @property
    def cutoffs(self) -> dict[str, float]:
        """By which `predicted` follows from the probabilities, as `rule_text` says."""
        return self.rule.cutoffs(self.classes)

    @property
    def rule_text(self) -> str:
        return self.target.rule_text(self.rule)

    @property
    def lead(self) -> Member:
        """The member that reports describe."""
        return self.members[0]

    @property
    def width(self) -> int:
        return sum(len(each.columns) for each in self.inputs)

    @property
    def held(self) -> tuple[Member, ...]:
        """Its members, and then any stand-in."""
        return (*self.members, self.stand_in[0]) if self.stand_in else self.members

    @property
    def extracted(self) -> dict[str, FeatureSet]:
        """The sets that can be computed from files. The others were imported."""
        return {each.name: each.made for each in self.inputs if each.made.spec}

    @property
    def takes_slides(self) -> bool:
        return any(each.made.spec and each.made.spec.reading.is_tiled for each in self.inputs)

    @property
    def headings(self) -> list[str]:
        return [heading for each in self.inputs for heading in each.headings]

    @property
    def reads(self) -> list[str]:
        """The sets whose parts it needs, the weightiest first."""
        return list(dict.fromkeys(member.reads for member in self.members if member.reads))

    def evidence(self, name: str, parts: Parts) -> Evidence:
        """From one sample's parts of one set."""
        each = [
            member.factor * member.head.evidence(parts)
            for member in self.members
            if member.reads == name and isinstance(member.head, Attention)
        ]
        return Evidence(np.sum(each, axis=0), parts.places)

    def logits_in(self, bank: Bank, rows: np.ndarray) -> np.ndarray:
        """What the parts of these samples of a bank add to their logits."""
        logits = np.zeros((len(rows), self.target.width))
        for name in self.reads:
            for total, parts in zip(logits, bank.parts(name).take(rows), strict=True):
                total += self.evidence(name, parts).logits.sum(axis=0)
        return logits

    def logits_of(self, evidence: Sequence[Mapping[str, Evidence]]) -> np.ndarray:
        """The same from each sample's evidence, by set."""
        nothing = np.zeros(self.target.width)
        return np.array([sum((e.logits.sum(0) for e in own.values()), nothing) for own in evidence])

    def answer(self, features: ArrayLike, from_parts: np.ndarray | None = None) -> Answers:
        """Class numbers and calibrated probabilities, for rows like those of `Bank.features`.

        Findings get a 0 or 1 and a probability each, and a number its value and its interval.
        A model that reads parts finds them in the rows' bank, unless it is given their logits.
        """
        try:
            rows, width = np.asarray(features, np.float32), self.width
        except (TypeError, ValueError):
            raise wrong_type(
                "features", features, "rows of numbers; `predict` takes images"
            ) from None
        if rows.ndim != 2 or rows.shape[1] != width:
            raise FeaturebankError(
                f"This model takes rows of {width} features ({self.description.features}), not an "
                f"array of shape {rows.shape}."
            )
        if from_parts is None and self.reads:
            if not (found := self._find(rows, getattr(features, "bank", None))):
                return self._without_parts().answer(rows)
            from_parts = self.logits_in(*found)
        total = np.zeros((len(rows), self.target.width)) if from_parts is None else from_parts
        each = (m.factor * (m.head.centre if m.reads else m.logits(rows)) for m in self.members)
        return self.rule.answer(sum(each, total))

    def save(self, path: PathLike) -> None:
        from featurebank.classify.model_file import save_model  # which imports this module

        save_model(self, as_path(path, "path"))

    def predict(self, images: Any, **options: Any) -> np.ndarray:
        """A label for each image, in order, or a 0 or 1 for each finding.

        `images` and the options are those of `featurebank.predict`, which gives a whole table.
        The networks stay loaded for the next call.
        """
        predicted = self._answers(images, options).predicted
        if predicted.ndim == 2:
            return predicted
        labels = self.target.decode(predicted)
        if self.classes and all(re.fullmatch(r"0|-?[1-9]\d{0,9}", name) for name in self.classes):
            return labels.astype(int)  # a bank holds them as text
        return labels == "True" if set(self.classes) == {"False", "True"} else labels

    def predict_proba(self, images: Any, **options: Any) -> np.ndarray:
        """Calibrated, in the order of `classes`. For a number, the ends of its interval."""
        return self._answers(images, options)[1]

    def _answers(self, images: Any, options: dict[str, Any]) -> Answers:
        # By name, since stage two must load without stage one.
        return pkgutil.resolve_name("featurebank.workflows.predict:answers_for")(
            self, images, options
        )

    def predict_features(self, features: ArrayLike) -> np.ndarray:
        """A label for each row."""
        return self.target.decode(self.answer(features).predicted)

    def _find(self, rows: np.ndarray, path: Path | None) -> tuple[Bank, np.ndarray] | None:
        """Rows are known by their values, however they have been picked or ordered."""
        if path is None:
            return None
        with suppress(FeaturebankError, KeyError):
            bank, sets = Bank(path), self.extracted
            alike = (bank.sets[name].parts == sets[name].parts for name in self.reads)
            if all(alike) and all(map(bank.has_parts, self.reads)):
                stored = bank.features(self.description.features)
                place = {hash(row.tobytes()): number for number, row in enumerate(stored)}
                return bank, np.array([place[hash(row.tobytes())] for row in rows], int)
        return None

    def _without_parts(self) -> "Model":
        problem = "reads each sample's patches or frames, which these rows do not lead to"
        advice = "Use `predict`, or rows from `features` of a bank that has parts."
        if self.stand_in is None:
            raise FeaturebankError(f"This model {problem}. {advice}")
        member, rule = self.stand_in
        log.warning(
            "This model also %s. So its %s head answers alone, with cut-offs of its own, and the "
            "reported score does not apply. %s",
            *(problem, member.head.name, advice),
        )
        return replace(self, members=(member,), rule=rule)
