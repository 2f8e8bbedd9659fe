from typing import Any

import click

import featurebank
from featurebank.commands.parsing import NamingOption, options_of, output_option
from featurebank.commands.printing import show_results
from featurebank.options import ExtractOptions, SweepOptions, TuneOptions


@click.command("run")
@click.argument("data")
@output_option("DIR", "Folder for the bank and the results. [default: results, results-2...]")
@click.option("--recipe", cls=NamingOption, metavar="NAME|FILE", help="{recipes}, or a TOML file.")
@options_of(ExtractOptions, SweepOptions, TuneOptions)
def command(data: str, output: str | None, recipe: str | None, **options: Any) -> None:
    """Extract, compare, and save a report and the best model.

    DATA is a folder of images per class, or of images that --labels describes. With --head, that
    head is tuned.
    """
    show_results(featurebank.run_recipe(data, output, recipe, **options))
