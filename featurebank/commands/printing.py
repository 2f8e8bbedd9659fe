"""What the commands print when they finish."""

import shlex
from typing import TYPE_CHECKING

import click

from featurebank.errors import some

if TYPE_CHECKING:
    from featurebank.bank.reader import Bank
    from featurebank.classify.results import Results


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


def show_results(results: "Results") -> None:
    click.echo(results)
    report, model = results.folder / "report.html", results.folder / "model.fbm"
    click.echo(f"\nResults: {report if report.exists() else results.folder}")
    if model.exists():
        click.echo(f"Next: featurebank predict {shlex.quote(model.as_posix())} NEW_IMAGES")
