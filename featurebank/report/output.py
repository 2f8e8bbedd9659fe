"""The files of a result folder."""

from dataclasses import replace
from pathlib import Path

import msgspec

from featurebank.report import Pictures
from featurebank.report.card import card_text
from featurebank.report.methods import methods_text
from featurebank.report.terminal import results_text
from featurebank.score.results import Results
from featurebank.support.csv_files import write_csv


def write_results(
    results: Results, folder: Path, draft: Path, pictures: Pictures | None
) -> Results:
    """Write into `draft`, whose files will be moved to `folder`."""
    results = replace(
        results, folder=folder, text=results_text(results), methods=methods_text(results)
    )
    write_csv(results.predictions, draft / "predictions.csv")
    write_csv(results.duplicates, draft / "duplicates.csv")
    if len(results.trials):
        write_csv(results.trials, draft / "trials.csv")
    if results.findings.comparison:
        results = replace(results, model=replace(results.model, card=card_text(results)))
        (draft / "model-card.txt").write_text(results.model.card, encoding="utf-8")
        write_csv(results.suspects, draft / "suspects.csv")
        write_csv(results.all_predictions, draft / "all-predictions.csv")
        write_csv(results.leaderboard, draft / "leaderboard.csv")
        results.model.save(draft / "model.fbm")
    # msgspec writes a score that does not exist as null, where json would write NaN.
    encoded = msgspec.json.encode(results.summary, enc_hook=lambda number: number.item())
    (draft / "results.json").write_bytes(msgspec.json.format(encoded))
    if not results.findings.origin.settings["no_report"]:
        from featurebank.report.page import write_report  # matplotlib takes a while to load

        write_report(results, draft, pictures)
    return results
