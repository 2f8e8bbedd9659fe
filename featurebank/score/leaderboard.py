"""A row per candidate, best first."""

import numpy as np
import pandas as pd

from featurebank.classify.candidates import STEPS, Candidate
from featurebank.score.bootstrap import Bootstrap
from featurebank.score.ranking import Ranking


def leaderboard(ranking: Ranking, bootstrap: Bootstrap) -> pd.DataFrame:
    """Times and widths are means per fold. `low` and `high` bound the ranking metric."""
    evaluator, target, rows = ranking.evaluator, bootstrap.target, []
    tied = bootstrap.could_be_best([scored.answers for scored in ranking.ranked])
    for scored, is_tied in zip(ranking.ranked, tied, strict=True):
        prepared = [evaluator.prepared(scored.candidate, split) for split in ranking.splits]
        interval = bootstrap.corrected([scored.answers], best=0)
        notes = [*(note for fit in scored.fits for note in fit.notes), scored.candidate.note]
        rows.append(
            _named(scored.candidate)
            | scored.scores
            | {
                "n_features": round(float(np.mean([p.transform.width for p in prepared]))),
                "select_seconds": np.mean([p.select_seconds for p in prepared]),
                "fit_seconds": np.mean([fit.fit_seconds for fit in scored.fits]),
                "predict_seconds": np.mean([fit.predict_seconds for fit in scored.fits]),
                "low": interval.low,
                "high": interval.high,
                "tied_with_best": bool(is_tied),
                "saved": scored is ranking.chosen,
                "note": " ".join(dict.fromkeys(filter(None, notes))),
            }
        )
    rows += [
        _named(candidate) | {"tied_with_best": False, "saved": False, "note": f"Failed: {reason}"}
        for candidate, reason in ranking.failed
    ]
    table = pd.DataFrame(rows).astype({"n_features": "Int64"})
    table["ranked_by"] = bootstrap.metric.name
    table["scores_of"] = target.positive or "mean of classes"
    if not table["optimizer"].any():
        table = table.drop(columns="optimizer")
    first = (*STEPS, "n_features", *target.compared, "fit_seconds", "predict_seconds")
    return table[[*first, *(name for name in table if name not in first)]]


def _named(candidate: Candidate) -> dict[str, str]:
    return candidate.steps | {"optimizer": candidate.optimizer}
