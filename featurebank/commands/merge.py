import click

import featurebank
from featurebank.commands.parsing import output_option
from featurebank.commands.printing import show_bank


@click.command("merge")
@click.argument("banks", nargs=-1, required=True)
@output_option("FILE", "The bank to write.", required=True)
@click.option("--prefix", is_flag=True, help="Keep the banks' ids and patients apart, as sites.")
def command(banks: tuple[str, ...], output: str, prefix: bool) -> None:
    """Join shards, or the banks of several sites."""
    show_bank(featurebank.merge_banks(banks, output, prefix=prefix))
