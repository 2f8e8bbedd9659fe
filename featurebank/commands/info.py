import json

import click

import featurebank
from featurebank.commands.printing import show_bank


@click.command("info")
@click.argument("bank")
@click.option("--json", "as_json", is_flag=True, help="Print all details, for scripts.")
def command(bank: str, as_json: bool) -> None:
    """Show what a bank holds."""
    opened = featurebank.open_bank(bank)
    if as_json:
        click.echo(json.dumps(opened.info(), indent=2))
    else:
        show_bank(opened, skipped_lines=20)
