import click

from featurebank.commands.parsing import catalogue
from featurebank.errors import look_up


@click.command("list")
@click.argument("kind")
@click.argument("name", required=False)
def command(kind: str, name: str | None) -> None:
    """List the names that options take.

    KIND is backbones, filters, heads, metrics, objectives, optimizers or recipes.

    With NAME, show that one in full: a recipe's file, or a head's settings and search space.
    """
    entries = catalogue(kind)
    if name is None:
        for key, entry in entries.items():
            click.echo(f"{key:<{max(map(len, entries))}}  {getattr(entry, 'summary', entry)}")
        return
    entry = look_up("name", name, entries)
    if kind == "recipes":
        click.echo(entry.text, nl=False)
        return
    click.echo(f"{name}: {getattr(entry, 'summary', entry)}")
    settings = entry().get_params() if kind == "heads" else getattr(entry, "defaults", {})
    for key, value in settings.items():
        searched = getattr(entry, "space", {}).get(key)
        click.echo(f"  {key}={value}" + (f"  (searched: {searched})" if searched else ""))
