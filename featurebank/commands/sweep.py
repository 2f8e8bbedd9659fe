from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.commands.printing import show_results
from featurebank.options import DataOptions, LabelOptions, SweepOptions


@click.command("sweep")
@click.argument("bank")
@output_option("DIR", "Folder for the results. [default: results, results-2...]")
@options_of(SweepOptions, LabelOptions, DataOptions)
def command(bank: str, output: str | None, **options: Any) -> None:
    """Compare features and classifiers on the same folds."""
    show_results(featurebank.sweep(bank, output, **options))
