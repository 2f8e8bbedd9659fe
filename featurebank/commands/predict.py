from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.errors import some
from featurebank.options import PredictOptions


@click.command("predict")
@click.argument("model")
@click.argument("data")
@output_option("FILE", "The table to write.", default="predictions.csv")
@options_of(PredictOptions)
def command(model: str, data: str, output: str, **options: Any) -> None:
    """Give labels and probabilities for new files."""
    from featurebank.report.wording import cutoffs_text, wrapped  # too slow an import for --help

    loaded = featurebank.load_model(model)
    table = featurebank.predict(loaded, data, output, **options)
    answered = table[table["predicted"] != ""]
    counts = (f"{name} ({count})" for name, count in answered["predicted"].value_counts().items())
    click.echo(f"Labelled {len(answered)} samples: {some(counts, 20)}")
    click.echo(wrapped([cutoffs_text(loaded.cutoffs, loaded.description.positive)]))
    if unlikely := (answered["predicted"] != answered["likeliest"]).sum():
        click.echo(f"For {unlikely} samples that is not the likeliest class; the table has both.")
    if unusual := (answered["note"] != "").sum():
        click.echo(f"{unusual} samples are unlike the training data; the note column marks them.")
    click.echo(f"Wrote {output}")
