from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.options import PreviewOptions


@click.command("preview")
@click.argument("data")
@output_option("FILE", "The picture to write.", default="preview.png")
@options_of(PreviewOptions)
def command(data: str, output: str, **options: Any) -> None:
    """Draw what the backbone will see, after each filter."""
    click.echo(f"Wrote {featurebank.preview(data, output, **options)}")
