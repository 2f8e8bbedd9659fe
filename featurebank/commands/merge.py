from glob import glob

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
    # Windows shells leave shards/*.h5 to the program.
    files = [file for bank in banks for file in sorted(glob(bank)) or [bank]]  # noqa: PTH207
    show_bank(featurebank.merge_banks(files, output, prefix=prefix))
