import shlex
from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.commands.printing import show_bank
from featurebank.options import ExtractOptions, ShardOptions


@click.command("extract")
@click.argument("data", default="data")
@output_option("FILE", "The bank to make or extend.", default="bank.h5")
@options_of(ExtractOptions, ShardOptions)
def command(data: str, output: str, **options: Any) -> None:
    """Compute the features that a bank lacks. DATA defaults to data/."""
    bank = featurebank.extract_features(data, output, **options)
    show_bank(bank)
    if not bank.index.shard:
        click.echo(f"Next: featurebank sweep {shlex.quote(output)}")
