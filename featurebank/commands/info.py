import json
from pathlib import Path

import click

import featurebank
from featurebank.commands.printing import show_bank, show_model


@click.command("info")
@click.argument("file", type=Path, metavar="BANK|MODEL")
@click.option("--json", "as_json", is_flag=True, help="Print all details, for scripts.")
def command(file: Path, as_json: bool) -> None:
    """Show what a bank or a model holds.

    A folder of results stands for its bank, or else for its model.
    """
    from featurebank.support.files import is_model

    if is_model(file / "model.fbm") and not (file / "bank.h5").exists():
        file /= "model.fbm"
    if is_model(file) or (file.suffix == ".fbm" and not file.is_dir()):
        from featurebank.workflows.info import model_info

        info = model_info(file)
        click.echo(json.dumps(info, indent=2)) if as_json else show_model(file, info)
    else:
        bank = featurebank.open_bank(file)
        click.echo(json.dumps(bank.info(), indent=2)) if as_json else show_bank(bank, 20)
