"""What the commands print when they finish."""

import shlex
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from featurebank.errors import some

if TYPE_CHECKING:
    from featurebank.bank.reader import Bank
    from featurebank.score.results import Results


def show_bank(bank: "Bank", skipped_lines: int = 0) -> None:
    from featurebank.bank.layout import UNITS  # with NumPy, which --help does without

    info = bank.info()
    groups = f"{info['groups']}, from {info['groups_from'] or 'the bank'}"

    def counts(named: dict[str, int]) -> str:
        return some((f"{name} ({count})" for name, count in named.items()), 20) or "none"

    lines = [
        ("Bank", f"{bank.path}" + (f" (shard {bank.index.shard})" if bank.index.shard else "")),
        (
            "Samples",
            f"{info['samples']}" + f", {info['unlabelled']} unlabelled" * bool(info["unlabelled"]),
        ),
        ("Classes", counts(info["classes"])),
        (UNITS[info["unit"]].capitalize(), groups if info["groups"] else "unknown"),
        ("Splits", counts(info["splits"])),
    ]
    for name, width in info["feature_sets"].items():
        details = info["details"][name]
        lacking = info["samples"] - details["rows"]
        text = f"{name}: {width} columns" + "".join(f" ({r})" for r in details["runtimes"])
        lines.append(("Features", text + f"; missing for {lacking} samples" * bool(lacking)))
    if info["skipped"]:
        lines.append(("Skipped", str(len(info["skipped"]))))
        lines += [("", f"{s['id']}: {s['reason']}") for s in info["skipped"][:skipped_lines]]
    for heading, text in lines:
        click.echo(f"{heading:<9} {text}")


def show_model(path: Path, info: dict[str, Any]) -> None:
    positive = f"; positive: {info['positive']}" * bool(info["positive"])
    lines = [
        ("Model", str(path)),
        ("Classes", some(info["classes"], 20) + positive),
        ("Cut-offs", some((f"{name}={at:.4g}" for name, at in info["cutoffs"].items()), 20)),
        ("Head", f"{info['head']}: {_settings(info['params']) or 'default settings'}"),
        ("Training", _settings({name: info[name] for name in ("select", "balance", "metric")})),
    ]
    for name, held in info["feature_sets"].items():
        runtimes = "".join(f" ({runtime})" for runtime in held["runtimes"])
        lines.append(("Features", f"{name}: {held['columns']} columns{runtimes}"))
        lines += [("", _settings(held["spec"]))] if held["spec"] else []
    lines.append(("Versions", _settings(info["versions"])))
    for heading, text in lines:
        parts = textwrap.wrap(text, 90, break_on_hyphens=False, break_long_words=False)
        click.echo(f"{heading:<10}" + f"\n{'':<10}".join(parts))


def _settings(values: dict[str, Any], prefix: str = "") -> str:
    """Every field that is set, however nested: 'size=224, reading.window=auto'."""
    shown = []
    for name, value in values.items():
        if isinstance(value, dict):
            shown.append(_settings(value, f"{prefix}{name}."))
        else:
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else value
            shown.append(f"{prefix}{name}={text}" * (text not in (None, "")))
    return ", ".join(filter(None, shown))


def show_results(results: "Results") -> None:
    click.echo(results)
    report, model = results.folder / "report.html", results.folder / "model.fbm"
    click.echo(f"\nResults: {report if report.exists() else results.folder}")
    if model.exists():
        click.echo(f"Next: featurebank predict {shlex.quote(model.as_posix())} NEW_IMAGES")
