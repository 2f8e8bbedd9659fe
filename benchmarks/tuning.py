"""Every optimiser on real heads and real banks, through `tune`.

    python -m benchmarks.tuning

A search's result is the best inner balanced accuracy that it found. Searches on the same training
rows are paired. The outer score says whether that was worth anything on new patients.
"""

import tempfile

import pandas as pd

import featurebank
from benchmarks.common import real_bank, show

BANKS = ("breast-ultrasound", "chest-xray")
TASKS = {"svm": {"budget": 50}, "lightgbm": {"budget": 30, "select": "pca", "keep": 16}}


def against(found, name, rival):
    """The mean paired lead in points, with its standard error."""
    lead = 100 * (found[name] - found[rival])
    return "" if name == rival else f"{lead.mean():+.2f} ± {lead.sem():.2f}"


def main():
    found, outer = {}, {}
    for bank in BANKS:
        for head, options in TASKS.items():
            with tempfile.TemporaryDirectory() as folder:
                results = featurebank.tune_head(
                    real_bank(bank),
                    head,
                    folder,
                    features="dinov2_s:final",
                    optimizer="all",
                    folds=3,
                    no_report=True,
                    **options,
                )
            task, trials = f"{head}, {bank.partition('-')[0]}", results.trials
            best = trials.pivot_table("objective", "fold", "optimizer", "min")
            found[task] = 1 - best.assign(defaults=trials.groupby("fold")["objective"].first())
            outer[task] = results.leaderboard.set_index("optimizer")["balanced_accuracy"]
    inner, scores = pd.concat(found), pd.DataFrame(outer)
    rows = [
        [f"`{name}`", against(inner, name, "random"), against(inner, name, "tpe")]
        + [f"{100 * score:.1f}" for score in (*scores.loc[name], scores.loc[name].mean())]
        for name in inner.mean().sort_values(ascending=False).index
    ]
    show(rows, ["Optimiser", "Inner lead over `random`", "Over `tpe`", *scores, "Outer mean"])


if __name__ == "__main__":
    main()
