"""What the commands print when they finish."""

import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from featurebank.errors import some

if TYPE_CHECKING:
    from pandas import DataFrame

    from featurebank.bank.reader import Bank
    from featurebank.classify.model import Model
    from featurebank.score.results import Results

MOST_CLASSES = 30  # more are seldom worth counting: they are measurements


def show_bank(bank: "Bank", skipped_lines: int = 0) -> None:
    from featurebank.bank.layout import UNITS  # with NumPy, which --help does without

    info = bank.info()
    labels = info["classes"]
    groups = f"{info['groups']}, from {info['groups_from'] or 'the bank'}"
    unlabelled = f", {info['unlabelled']} unlabelled" * bool(info["unlabelled"])
    lines = [
        ("Bank", f"{bank.path}" + (f" (shard {bank.index.shard})" if bank.index.shard else "")),
        ("Samples", f"{info['samples']}{unlabelled}"),
        ("Classes", _counts(labels) or "none")
        if len(labels) <= min(MOST_CLASSES, max(10, info["samples"] / 2))
        else ("Labels", f"{len(labels)} different ones, such as {', '.join(list(labels)[:3])}"),
        (UNITS[info["unit"]].capitalize(), groups if info["groups"] else "unknown"),
        ("Splits", _counts(info["splits"]) or "none"),
    ]
    for name, width in info["feature_sets"].items():
        details = info["details"][name]
        lacking = info["samples"] - details["rows"]
        text = f"{name}: {width} columns" + "".join(f" ({r})" for r in details["runtimes"])
        if kind := details["parts"]:
            count = details["rows_with_parts"]
            text += f", with {kind}" + f" for {count} samples" * (count < details["rows"])
        lines.append(("Features", text + f"; missing for {lacking} samples" * bool(lacking)))
    if info["skipped"]:
        lines.append(("Skipped", str(len(info["skipped"]))))
        lines += [("", f"{s['id']}: {s['reason']}") for s in info["skipped"][:skipped_lines]]
    for heading, text in lines:
        click.echo(f"{heading:<9} {text}")


def _counts(named: Any) -> str:
    return some((f"{name} ({count})" for name, count in named.items()), 20)


def show_model(path: Path, info: dict[str, Any]) -> None:
    positive = f"; positive: {info['positive']}" * bool(info["positive"])
    weights = ", ".join(f"{weight:.2f} {name}" for name, weight in info["weights"].items())
    lines = [
        ("Model", str(path)),
        (
            "Predicts",
            ": ".join(filter(None, [info["predicts"], some(info["classes"], 20)])) + positive,
        ),
        ("Answers", info["answers"]),
        ("Head", f"{info['head']}: {weights or _settings(info['params']) or 'default settings'}"),
        ("Training", _settings({name: info[name] for name in ("select", "balance", "metric")})),
    ]
    for name, held in info["feature_sets"].items():
        runtimes = "".join(f" ({runtime})" for runtime in held["runtimes"])
        parts = f", and {held['parts']}" * bool(held["parts"])
        lines.append(("Features", f"{name}: {held['columns']} columns{runtimes}{parts}"))
        lines += [("", _settings(held["spec"]))] if held["spec"] else []
    lines.append(("Versions", _settings(info["versions"])))
    for heading, text in lines:
        pieces = textwrap.wrap(text, 90, break_on_hyphens=False, break_long_words=False)
        click.echo(f"{heading:<10}" + f"\n{'':<10}".join(pieces))
    click.echo(f"\n{info['card']}" * bool(info["card"]), nl=False)


def _settings(values: dict[str, Any], prefix: str = "") -> str:
    """Every field that is set, however nested: 'size=224, reading.window=auto'."""
    shown = []
    for name, value in values.items():
        if isinstance(value, dict):
            shown.append(_settings(value, f"{prefix}{name}."))
        elif name != "layout":  # a whole config, which --json shows
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            shown.append(f"{prefix}{name}={text}" * (text not in (None, "")))
    return ", ".join(filter(None, shown))


def show_results(results: "Results") -> None:
    click.echo(results)
    report, model = results.folder / "report.html", results.folder / "model.fbm"
    click.echo(f"\nResults: {report if report.exists() else results.folder}")
    if model.exists():
        click.echo(f"Next: featurebank predict {shlex.quote(model.as_posix())} NEW_IMAGES")


def show_predictions(table: "DataFrame", model: "Model") -> None:
    from featurebank.report.wording import wrapped  # too slow an import for --help

    answered = table[~table["note"].str.startswith("skipped")]
    tally = model.target.tally(answered["predicted"].to_numpy())
    click.echo(f"Labelled {len(answered)} samples: {tally}")
    click.echo(wrapped([model.rule_text]))
    if unlikely := (
        answered["predicted"] != answered.get("likeliest", answered["predicted"])
    ).sum():
        click.echo(f"For {unlikely} of them that is not the likeliest answer; the table has both.")
    if "patient" in answered:
        each = answered[answered["patient"] != ""].drop_duplicates("patient")
        tally = model.target.tally(each["patient_predicted"].to_numpy())
        click.echo(f"For {len(each)} patients, {model.target.words.pooled}: {tally}")
    if unusual := (answered["note"] != "").sum():
        click.echo(f"{unusual} samples are unlike the training data; the note column marks them.")


def show_explanations(table: "DataFrame") -> None:
    from featurebank.report.wording import wrapped

    click.echo(f"Explained {(table['picture'] != '').sum()} samples: {table.attrs['tally']}")
    click.echo(wrapped([table.attrs["rule"]]))
    click.echo(f"Wrote a picture of each, and explain.csv, in {table.attrs['folder']}")
    if any(Path(table.attrs["folder"]).glob("*.geojson")):
        click.echo("Drag a slide's .geojson file onto that slide in QuPath to see its evidence.")


def show_entry(kind: str, name: str, entry: Any) -> None:
    if kind == "recipes":
        click.echo(entry.text, nl=False)
        return
    click.echo(f"{name}: {entry.summary}")
    settings = entry().get_params() if kind == "heads" else getattr(entry, "defaults", {})
    for key, value in settings.items():
        searched = getattr(entry, "space", {}).get(key)
        click.echo(f"  {key}={value}" + (f"  (searched: {searched})" if searched else ""))
