"""The files of a result folder."""

from pathlib import Path

import msgspec

from featurebank.report.kinds import Pictures
from featurebank.report.methods import methods_text
from featurebank.report.terminal import results_text
from featurebank.score.results import Results
from featurebank.support.csv_files import write_csv


def write_results(
    results: Results, folder: Path, with_model: bool, pictures: Pictures | None
) -> None:
    results.text = results_text(results)
    results.summary["methods"] = methods_text(results)
    write_csv(results.predictions, folder / "predictions.csv")
    write_csv(results.duplicates, folder / "duplicates.csv")
    for name, table in (("leaderboard", results.leaderboard), ("trials", results.trials)):
        if len(table):
            write_csv(table, folder / f"{name}.csv")
    if with_model:
        results.model.save(folder / "model.fbm")
    # msgspec writes a score that does not exist as null, where json would write NaN.
    encoded = msgspec.json.encode(results.summary, enc_hook=lambda number: number.item())
    (folder / "results.json").write_bytes(msgspec.json.format(encoded))
    if not results.summary["settings"]["no_report"]:
        from featurebank.report.page import write_report

        write_report(results, folder, pictures)
