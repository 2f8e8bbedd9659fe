"""Spending a time limit: the quick heads first, then more of whatever is doing best.

Further settings are drawn blindly, never from the scores so far. They are then candidates like
any other, and the corrected estimate allows for them without nested folds.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from featurebank.classify.candidates import Candidate, fixed_params
from featurebank.classify.evaluator import Evaluator
from featurebank.classify.heads.space import decode, encode
from featurebank.cohort.splits import Split, final_split
from featurebank.compute.executor import Failure
from featurebank.options import SweepOptions
from featurebank.score.ranking import in_order
from featurebank.score.scoring import Scored, score_candidates

FIRST = ("ridge", "logistic", "svm", "attention")  # the quickest first
LATER = ("mlp", "lightgbm")  # these join, unless the user names the heads
LEADERS = 3  # heads that get more work in a round
MOST_SEEDS = 4
MOST_VARIANTS = 12  # of one head; more would only make the choice among them noisier
SPREAD = 0.35  # of settings about their defaults, in a range from -1 to 1
FEWEST_EPOCHS = 3
REPORT_SECONDS = 4
SCORING_SECONDS = 0.1  # for a candidate's intervals and its part in the ensemble


@dataclass
class _Line:
    """A candidate as it was asked for, and all that has been tried of it."""

    asked: Candidate
    seconds: float  # of one more try
    scored: list[Scored]  # as asked, then with other settings
    tried: list[dict] = field(default_factory=list)


class Budget:
    def __init__(
        self, evaluator: Evaluator, splits: Sequence[Split], options: SweepOptions, end: float
    ) -> None:
        self.evaluator, self.splits, self.options, self.end = evaluator, splits, options, end
        self.rng = np.random.default_rng(options.seed)
        self.lines: list[_Line] = []
        self.failed: list[Candidate] = []
        self.left_out: list[Candidate] = []

    def spend(self, asked: Sequence[Candidate]) -> list[Candidate]:
        """The candidates whose folds are done. The first that can be fitted is, however long."""
        order = (*FIRST, *LATER, *(each.head.name for each in asked))
        waiting = sorted(asked, key=lambda each: order.index(each.head.name))
        for candidate in waiting:
            is_first = candidate.head.name in FIRST
            if not is_first:
                self._improve()
            # How long a new head takes is not known, so it may not use up all that is left.
            self._begin(candidate, share=1 if is_first else 0.6)
        while self._improve():
            pass
        return [each.candidate for line in self.lines for each in line.scored] + self.failed

    def _left(self) -> float:
        """Seconds, less those that the saved model, the intervals and the report will need."""
        scored = [each for line in self.lines for each in line.scored]
        refitted = [s for s in self._ranked(scored)[:LEADERS] if s.candidate.head.takes == "rows"]
        fits = sum(s.select_seconds + s.fits[self.splits[0]].fit_seconds for s in refitted)
        report = 1 if self.options.no_report else REPORT_SECONDS
        return self.end - time.monotonic() - 1.5 * fits - SCORING_SECONDS * len(scored) - report

    def _begin(self, asked: Candidate, share: float) -> None:
        candidate, start = self._shortened(asked), time.monotonic()
        if candidate and (scored := self._try(candidate, share)):
            self.lines.append(_Line(candidate, time.monotonic() - start, [scored]))
        elif candidate not in self.failed:
            self.left_out.append(asked)

    def _shortened(self, asked: Candidate) -> Candidate | None:
        """Attention gets as many epochs as fit, going by the time of one. None if too few do."""
        if asked.head.takes == "rows" or "epochs" in fixed_params(self.options):
            return asked
        epochs, waves = 0, math.ceil(len(self.splits) / self.evaluator.jobs)
        with self.evaluator.until(self._deadline(1)):
            [fit] = self.evaluator.fit([(asked.with_params({"epochs": 1}), self.splits[0])])
            if isinstance(fit, Failure):
                return asked
            epochs = int((self._left() / waves - fit.predict_seconds) / (1.1 * fit.fit_seconds))
        if epochs >= asked.head.get_params()["epochs"]:
            return asked
        if epochs < FEWEST_EPOCHS and self.lines:
            return None
        epochs = max(epochs, FEWEST_EPOCHS)
        return replace(asked.with_params({"epochs": epochs}), varied=f"epochs={epochs}")

    def _improve(self) -> bool:
        """One more seed or setting for each leading head. False if there was room for none."""
        line_of = {id(each): line for line in self.lines for each in line.scored}
        ranked = self._ranked([each for line in self.lines for each in line.scored])
        lines = {id(line_of[id(each)]): line_of[id(each)] for each in ranked}.values()
        done = 0
        for line in lines:
            if done < LEADERS and line.seconds < self._left():
                done += self._extend(line)
        return done > 0

    def _extend(self, line: _Line) -> bool:
        asked, seeds = line.asked, line.scored[0].candidate.seeds + 1
        if asked.head.takes == "parts" and seeds <= MOST_SEEDS:
            varied = ", ".join(filter(None, [asked.varied, f"{seeds} seeds"]))
            if scored := self._try(replace(asked, seeds=seeds, varied=varied)):
                line.scored[0] = scored
            return bool(scored)
        fixed = {*fixed_params(self.options), *asked.head.rowless, *asked.head.idle}
        space = {name: axis for name, axis in asked.head.space.items() if name not in fixed}
        if not space or len(line.tried) == MOST_VARIANTS:
            return False
        point = self.rng.normal(encode(space, asked.head.get_params()), SPREAD)
        params = decode(space, point.clip(-1, 1).tolist())
        is_new = params not in line.tried
        line.tried.append(params)
        varied = ", ".join(filter(None, [asked.varied, *(f"{k}={v}" for k, v in params.items())]))
        if is_new and (scored := self._try(replace(asked.with_params(params), varied=varied))):
            line.scored.append(scored)
        return True

    def _try(self, candidate: Candidate, share: float = 1) -> Scored | None:
        if self.lines and self._left() <= 0:
            return None
        final, metric = final_split(self.evaluator.cohort), self.options.metric
        with self.evaluator.until(self._deadline(share)):
            scored, failed = score_candidates(
                self.evaluator, [candidate], self.splits, final, metric
            )
            self.failed += [each for each, _ in failed]
            return scored[0] if scored else None
        return None

    def _deadline(self, share: float) -> float | None:
        return time.monotonic() + share * self._left() if self.lines else None

    def _ranked(self, scored: list[Scored]) -> list[Scored]:
        return in_order(scored, self.evaluator.cohort.target, self.options.metric)
