from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.commands.printing import show_results
from featurebank.options import DataOptions, LabelOptions, TuneOptions


@click.command("tune")
@click.argument("bank")
@output_option("DIR", "Folder for the results. [default: results, results-2...]")
@options_of(TuneOptions, LabelOptions, DataOptions)
def command(bank: str, head: str, output: str | None, **options: Any) -> None:
    """Search one head's settings, in nested cross-validation."""
    show_results(featurebank.tune_head(bank, head, output, **options))
