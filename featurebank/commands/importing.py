import shlex
from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.commands.printing import show_bank
from featurebank.options import ImportOptions


@click.command("import")
@click.argument("table")
@output_option("FILE", "The bank to extend or make.", default="bank.h5")
@click.option("--ids", metavar="FILE", help="For an array: its rows' ids, one on each line.")
@options_of(ImportOptions)
def command(table: str, output: str, ids: str | None, **options: Any) -> None:
    """Add features that were made elsewhere to a bank.

    TABLE is CSV, TSV, Excel, Parquet, .npz or .npy. Its rows join the bank's samples by id.
    """
    bank = featurebank.import_features(table, output, ids, **options)
    show_bank(bank)
    *others, name = bank.sets
    features = ",".join([name, *(f"{other},{other}+{name}" for other in others[:1])])
    click.echo(f"Next: {shlex.join(['featurebank', 'sweep', output, '--features', features])}")
