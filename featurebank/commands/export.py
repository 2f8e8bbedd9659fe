import click

import featurebank
from featurebank.commands.parsing import output_option


@click.command("export")
@click.argument("bank")
@output_option("FILE", "Ends in .csv, .parquet or .npz.", required=True)
@click.option(
    "--features", multiple=True, metavar="SETS", help="NAME or NAME:final. [default: all]"
)
def command(bank: str, output: str, features: tuple[str, ...]) -> None:
    """Write a bank's features as a table."""
    featurebank.export_bank(bank, output, features)
    click.echo(f"Wrote {output}")
