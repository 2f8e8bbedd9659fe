"""What `sweep`, `tune`, `run` and `evaluate` return."""

import html
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from featurebank.classify.candidates import STEPS
from featurebank.classify.model import Input, Model
from featurebank.cohort.cohort import Cohort
from featurebank.score.answered import Answered
from featurebank.score.bootstrap import Estimate
from featurebank.score.summary import Summary
from featurebank.support.numbers import shown

MAP_ROWS = 600


@dataclass(frozen=True, repr=False)
class Results:
    findings: Summary
    predictions: pd.DataFrame
    duplicates: pd.DataFrame
    model: Model
    mapped: tuple[np.ndarray, np.ndarray]  # see `rows_to_map`
    headline: Answered  # the answers behind the estimate
    inputs: tuple[Input, ...]  # the model's, then any imported sets that it was compared with
    leaderboard: pd.DataFrame = field(default_factory=pd.DataFrame)
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    suspects: pd.DataFrame = field(default_factory=pd.DataFrame)
    all_predictions: pd.DataFrame = field(default_factory=pd.DataFrame)  # every candidate's
    # These are known once the results have been written.
    folder: Path = Path()
    text: str = ""  # what the command prints
    methods: str = ""

    @property
    def estimate(self) -> Estimate:
        return self.findings.estimate

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The contents of results.json."""
        return self.findings.as_dict() | {"methods": self.methods}

    def __str__(self) -> str:
        return self.text or repr(self)

    def _repr_html_(self) -> str:
        """The estimate comes first, and the warnings with it: the leaderboard's scores flatter."""
        found, score = self.findings, self.findings.estimate
        lines = [
            f"{found.chosen.name}: {score.name} {shown(score.value)} (95% interval "
            f"{shown(score.low)} to {shown(score.high)}), {score.scope}.",
            *found.notes,
            *(f"Warning: {text}" for text in found.warnings),
        ]
        wanted = [*STEPS, *self.model.target.compared, "saved", "note"]
        table = self.leaderboard.filter(wanted)
        table = table if len(table) else pd.DataFrame(map(vars, found.intervals))
        shown_table = table.to_html(
            index=False, float_format="{:.3f}".format, na_rep="", max_rows=30
        )
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines) + shown_table

    def __repr__(self) -> str:
        score = f"{self.estimate.name} {shown(self.estimate.value)}"
        return f"<Results in {self.folder}: {self.findings.chosen.name}, {score}>"


def rows_to_map(
    cohort: Cohort, model: Model, rows: np.ndarray, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Some standardised rows and their strata, for the report's map."""
    shown = np.sort(np.random.default_rng(seed).permutation(cohort.used)[:MAP_ROWS])
    return model.familiar.standardise(rows[shown]), cohort.strata[shown]
