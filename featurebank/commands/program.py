"""The commands. Each parses, calls one Python function and prints."""

import json
import shlex
from glob import glob
from pathlib import Path
from typing import Any

import click

import featurebank
from featurebank.commands import printing
from featurebank.commands.parsing import NamingOption, catalogue, options_of, output_option
from featurebank.errors import look_up
from featurebank.options import calls


class _InOrder(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(
    cls=_InOrder,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="featurebank")
def program() -> None:
    """Classify medical images from cached features, with scores that hold on new patients.

    Start with `featurebank demo`, or `featurebank run FOLDER` on a folder of images per class.
    """


@program.command()
@click.argument("data")
@output_option("DIR", "Folder for the bank and the results. [default: results, results-2...]")
@click.option("--recipe", cls=NamingOption, metavar="NAME|FILE", help="{recipes}, or a TOML file.")
@options_of(calls.RunCall)
def run(**arguments: Any) -> None:
    """Extract, compare, and save a report and the best model.

    DATA is a folder of images per class, or of images that --labels describes. With --head, that
    head is tuned.
    """
    printing.show_results(featurebank.run_recipe(**arguments))


@program.command()
@output_option("DIR", "Folder for the phantoms and the results. [default: demo, demo-2...]")
@options_of(calls.DemoCall)
def demo(**arguments: Any) -> None:
    """Do all that `run` does, on generated phantoms."""
    printing.show_results(featurebank.demo(**arguments))


@program.command()
@click.argument("data", default="data")
@output_option("FILE", "The bank to make or extend.", default="bank.h5")
@options_of(calls.ExtractCall)
def extract(data: str, output: str, **options: Any) -> None:
    """Compute the features that a bank lacks. DATA defaults to data/."""
    bank = featurebank.extract_features(data, output, **options)
    printing.show_bank(bank)
    if not bank.index.shard:
        click.echo(f"Next: featurebank sweep {shlex.quote(output)}")


@program.command()
@click.argument("data")
@output_option("FILE", "The picture to write.", default="preview.png")
@options_of(calls.PreviewCall)
def preview(**arguments: Any) -> None:
    """Draw what the backbone will see, after each filter."""
    click.echo(f"Wrote {featurebank.preview(**arguments)}")


@program.command()
@click.argument("file", type=Path, metavar="BANK|MODEL")
@click.option("--json", "as_json", is_flag=True, help="Print all details, for scripts.")
def info(file: Path, as_json: bool) -> None:
    """Show what a bank or a model holds.

    A folder of results stands for its bank, or else for its model.
    """
    from featurebank.workflows.info import model_file_at, model_info

    if model := model_file_at(file):
        facts = model_info(model)
        click.echo(json.dumps(facts, indent=2)) if as_json else printing.show_model(model, facts)
    else:
        bank = featurebank.open_bank(file)
        click.echo(json.dumps(bank.info(), indent=2)) if as_json else printing.show_bank(bank, 20)


@program.command()
@click.argument("bank")
@output_option("DIR", "Folder for the results. [default: results, results-2...]")
@options_of(calls.SweepCall)
def sweep(**arguments: Any) -> None:
    """Compare features and classifiers on the same folds."""
    printing.show_results(featurebank.sweep(**arguments))


@program.command()
@click.argument("bank")
@output_option("DIR", "Folder for the results. [default: results, results-2...]")
@options_of(calls.TuneCall)
def tune(**arguments: Any) -> None:
    """Search one head's settings, in nested cross-validation."""
    printing.show_results(featurebank.tune_head(**arguments))


@program.command()
@click.argument("model")
@click.argument("data")
@output_option("FILE", "The table to write.", default="predictions.csv")
@options_of(calls.PredictCall)
def predict(model: str, data: str, output: str, **options: Any) -> None:
    """Give a model's answers for new files."""
    loaded = featurebank.load_model(model, bool(options["trust"]))
    printing.show_predictions(featurebank.predict(loaded, data, output, **options), loaded)
    click.echo(f"Wrote {output}")


@program.command()
@click.argument("model")
@click.argument("data")
@output_option("DIR", "Folder for the pictures. [default: explanation, explanation-2...]")
@options_of(calls.ExplainCall)
def explain(**arguments: Any) -> None:
    """Draw where a model found its evidence in new files."""
    printing.show_explanations(featurebank.explain(**arguments))


@program.command()
@click.argument("model")
@click.argument("data")
@output_option("DIR", "Folder for the results. [default: evaluation, evaluation-2...]")
@options_of(calls.EvaluateCall)
def evaluate(**arguments: Any) -> None:
    """Score a saved model on a labelled second cohort."""
    printing.show_results(featurebank.evaluate(**arguments))


@program.command("import")
@click.argument("table")
@output_option("FILE", "The bank to extend or make.", default="bank.h5")
@click.option("--ids", metavar="FILE", help="For an array: its rows' ids, one on each line.")
@options_of(calls.ImportCall)
def import_table(table: str, output: str, **options: Any) -> None:
    """Add features that were made elsewhere to a bank.

    TABLE is CSV, TSV, Excel, Parquet, .npz or .npy. Its rows join the bank's samples by id.
    """
    bank = featurebank.import_features(table, output, **options)
    printing.show_bank(bank)
    *others, name = bank.sets
    features = ",".join([name, *(f"{other},{other}+{name}" for other in others[:1])])
    click.echo(f"Next: {shlex.join(['featurebank', 'sweep', output, '--features', features])}")


@program.command()
@click.argument("bank")
@output_option("FILE", "Ends in .csv, .parquet or .npz.", required=True)
@click.option(
    "--features", multiple=True, metavar="SETS", help="NAME or NAME:final. [default: all]"
)
def export(bank: str, output: str, features: tuple[str, ...]) -> None:
    """Write a bank's features as a table."""
    featurebank.export_bank(bank, output, features)
    click.echo(f"Wrote {output}")


@program.command()
@click.argument("banks", nargs=-1, required=True)
@output_option("FILE", "The bank to write.", required=True)
@click.option("--prefix", is_flag=True, help="Keep the banks' ids and patients apart, as sites.")
def merge(banks: tuple[str, ...], output: str, prefix: bool) -> None:
    """Join shards, or the banks of several sites."""
    # Windows shells leave shards/*.h5 to the program.
    files = [file for bank in banks for file in sorted(glob(bank)) or [bank]]  # noqa: PTH207
    printing.show_bank(featurebank.merge_banks(files, output, prefix=prefix))


@program.command("list")
@click.argument("kind")
@click.argument("name", required=False)
def list_names(kind: str, name: str | None) -> None:
    """List the names that options take.

    KIND is backbones, filters, heads, metrics, objectives, optimizers or recipes.

    With NAME, show that one in full: a recipe's file, or a head's settings and search space.
    """
    entries = catalogue(kind)
    if name is not None:
        return printing.show_entry(kind, name, look_up("name", name, entries))
    for key, entry in entries.items():
        click.echo(f"{key:<{max(map(len, entries))}}  {entry.summary}")
