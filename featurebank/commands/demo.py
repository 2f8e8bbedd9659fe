from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.commands.printing import show_results
from featurebank.options import ExtractOptions, SweepOptions


@click.command("demo")
@output_option("DIR", "Folder for the phantoms and the results. [default: demo, demo-2...]")
@options_of(ExtractOptions, SweepOptions)
def command(output: str | None, **options: Any) -> None:
    """Do all that `run` does, on generated phantoms."""
    show_results(featurebank.demo(output, **{k: v for k, v in options.items() if v is not None}))
