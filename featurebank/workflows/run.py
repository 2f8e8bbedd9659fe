"""`run` and `demo`: both stages in one go. scikit-learn loads late, so refusals are quick."""

from dataclasses import fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from featurebank.bank.layout import Index
from featurebank.bank.reader import Bank
from featurebank.data.phantoms import write_phantoms
from featurebank.errors import UsageError, look_up
from featurebank.extract.plan import set_names
from featurebank.extract.update import update_bank
from featurebank.options import (
    CompareOptions,
    ExtractOptions,
    SweepOptions,
    TuneOptions,
    check_names,
    flag,
    pick,
)
from featurebank.recipes import load_recipe
from featurebank.support.files import PathLike
from featurebank.workflows.common.jobs import start_workers
from featurebank.workflows.common.provenance import provenance
from featurebank.workflows.common.result_folder import check_free, choose_folder

if TYPE_CHECKING:
    from featurebank.score.results import Results

CHECKED_FIRST = {"heads", "params", "metric", "keep", "sensitivity", "specificity", "test_size"}
TUNING = {field.name for field in fields(TuneOptions)} - {f.name for f in fields(CompareOptions)}
DEMO_FEATURES = {"backbone": "dinov2_s", "texture": "glcm"}


def run_recipe(
    data: PathLike, output: PathLike | None = None, recipe: PathLike | None = None, **options: Any
) -> "Results":
    """Extract features, compare or tune heads, and save the report and the best model.

    `recipe` is a name or a TOML file; options override it. Takes the options of `featurebank run`.
    """
    check_names(options, ExtractOptions, SweepOptions, TuneOptions)
    given = {name: value for name, value in options.items() if value is not None}
    if recipe is not None:
        given = _overridden(load_recipe(recipe).options, given)
    if "heads" in given and (tuning := TUNING & given.keys()):
        raise UsageError(
            f"--heads compares heads, and {flag(min(tuning))} tunes one. Choose either."
        )
    first = pick(ExtractOptions, given)
    second = pick(TuneOptions if TUNING & given.keys() else SweepOptions, given)
    if (CHECKED_FIRST | TUNING) & given.keys():  # a mistake should not wait for the files
        from featurebank.workflows.common.comparison import checked_heads

        checked_heads(second)
    folder = choose_folder(output, "results", second.overwrite)
    check_free(folder, second.overwrite)
    _check_features(second.features, [*set_names(first)], folder / "bank.h5")

    def check(index: Index) -> None:
        from featurebank.cohort.cohort import make_cohort
        from featurebank.workflows.common.comparison import (
            checked_heads,
            checked_splits,
            with_known_split,
        )

        checked_heads(second)
        everything, no_copies = np.ones(len(index), bool), np.full(len(index), -1)
        cohort = make_cohort(index, everything, no_copies, with_known_split(second, index))
        checked_splits(cohort, second)

    bank = update_bank(Path(data), folder / "bank.h5", first, check=check)
    words = ["run", Path(data).resolve().name] + (["--recipe", Path(recipe).name] if recipe else [])
    origin = provenance(words, options, first, second)
    extracted = replace(second, features=second.features or tuple(set_names(first)))
    jobs = start_workers(bank, extracted)

    from featurebank.workflows.common.comparison import compare_into

    return compare_into(
        folder, bank, extracted, origin, Path(data), jobs, beside_logistic=bool(recipe)
    )


def demo(output: PathLike | None = None, **options: Any) -> "Results":
    """`run_recipe` on generated ultrasound-like phantoms, written to `output`/phantoms."""
    overwrite = bool(options.get("overwrite"))
    folder = choose_folder(output, "demo", overwrite)
    check_free(folder, overwrite)
    write_phantoms(folder / "phantoms")
    shown = {} if options.get("backbone") or options.get("texture") else DEMO_FEATURES
    options = {"thumbnails": True} | options | shown
    return run_recipe(folder / "phantoms", folder, **options)


def _check_features(wanted: tuple[str, ...], names: list[str], bank: Path) -> None:
    """A typo should not wait for the extraction."""
    names += Bank(bank).sets if bank.exists() else []
    choices = dict.fromkeys([*names, *(f"{name}:final" for name in names)])
    for features in wanted:
        for part in features.split("+"):
            look_up("feature set", part.strip(), choices)


def _overridden(recipe: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """An option also displaces those of the recipe's that made sense only with the old value."""
    displaced = set()
    if "heads" in given:
        displaced |= TUNING | {"params"}
    elif TUNING & given.keys() and isinstance(recipe.get("heads"), str):  # tune the head it names
        recipe = recipe | {"head": recipe["heads"]}
        displaced.add("heads")
    if given.get("head", recipe.get("head")) != recipe.get("head"):
        displaced |= {"heads", "objective", "params"}
    if "hold_out" in given:
        displaced.add("test_size")
    return {name: value for name, value in recipe.items() if name not in displaced} | given
