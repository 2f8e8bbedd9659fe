"""A row per candidate, best first."""

import numpy as np
import pandas as pd

from featurebank.classify.candidates import STEPS
from featurebank.score.bootstrap import Bootstrap
from featurebank.score.ranking import Ranking
from featurebank.score.scoring import Scored
from featurebank.score.summary import Against


def leaderboard(ranking: Ranking, bootstrap: Bootstrap) -> pd.DataFrame:
    """Times and widths are means per fold. `low` and `high` bound the ranking metric."""
    target, rows = bootstrap.target, []
    tied = bootstrap.could_be_best([scored.answers for scored in ranking.ranked])
    for scored, is_tied in zip(ranking.ranked, tied, strict=True):
        fits = scored.fits.values()
        interval = bootstrap.corrected([scored.answers], best=0)
        notes = [*(note for fit in fits for note in fit.notes), scored.candidate.note]
        rows.append(
            scored.candidate.named
            | scored.scores
            | {
                "n_features": round(scored.width),
                "select_seconds": scored.select_seconds,
                "fit_seconds": np.mean([fit.fit_seconds for fit in fits]),
                "predict_seconds": np.mean([fit.predict_seconds for fit in fits]),
                "low": interval.low,
                "high": interval.high,
                "tied_with_best": bool(is_tied),
                "saved": scored is ranking.chosen,
                "note": " ".join(dict.fromkeys(filter(None, notes))),
            }
        )
    rows += [
        candidate.named | {"tied_with_best": False, "saved": False, "note": f"Failed: {reason}"}
        for candidate, reason in ranking.failed
    ]
    table = pd.DataFrame(rows).astype({"n_features": "Int64"})
    table["ranked_by"] = bootstrap.metric.name
    table["scores_of"] = target.scores_of
    table = table.drop(
        columns=[name for name in ("optimizer", "settings") if not table[name].any()]
    )
    first = (*STEPS, "n_features", *target.compared, "fit_seconds", "predict_seconds")
    return table[[*first, *(name for name in table if name not in first)]]


def add_gains(
    board: pd.DataFrame, ranking: Ranking, bootstrap: Bootstrap, features: str
) -> Against | None:
    """Each candidate's, over the best of those on these features, if any was fitted."""
    own = [each for each in ranking.ranked if _has_only(each, features)]
    others = [each for each in ranking.ranked if not _has_only(each, features)]
    if not own:
        return None
    groups = [[each.answers] for each in ranking.ranked]
    groups += [[each.answers for each in others]] * bool(others)
    gains = bootstrap.gains(groups, [each.answers for each in own])
    rows = [
        (0, 0, 0) if each is own[0] else (gain.value, gain.low, gain.high)
        for each, gain in zip(ranking.ranked, gains, strict=False)
    ]
    board[["gain", "gain_low", "gain_high"]] = pd.DataFrame(rows, dtype=float)
    rival = str(others[0].candidate) if others else ""
    return Against(features, str(own[0].candidate), rival, gains[-1] if others else None)


def _has_only(scored: Scored, features: str) -> bool:
    return all(each.candidate.features == features for each in scored.constituents)
