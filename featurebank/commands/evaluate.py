from typing import Any

import click

import featurebank
from featurebank.commands.parsing import options_of, output_option
from featurebank.commands.printing import show_results
from featurebank.options import EvaluateOptions


@click.command("evaluate")
@click.argument("model")
@click.argument("data")
@output_option("DIR", "Folder for the results. [default: evaluation, evaluation-2...]")
@options_of(EvaluateOptions)
def command(model: str, data: str, output: str | None, **options: Any) -> None:
    """Score a saved model on a labelled second cohort."""
    show_results(featurebank.evaluate(model, data, output, **options))
