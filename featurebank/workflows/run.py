"""`run`: both stages in one go. scikit-learn loads late, so refusals are quick."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from featurebank.bank.layout import Index
from featurebank.bank.reader import check_features
from featurebank.data.listed import Data, as_data, ids_of, name_of, refuse_rows
from featurebank.errors import UsageError
from featurebank.extract.plan import set_names
from featurebank.extract.update import update_bank
from featurebank.options import ExtractOptions, Passed, PathLike, SweepOptions, TuneOptions, flag
from featurebank.options.calls import RunCall, takes
from featurebank.options.checking import options_in, pick
from featurebank.options.provenance import provenance
from featurebank.recipes import load_recipe
from featurebank.workflows.common.result_folder import check_free, choose_folder

if TYPE_CHECKING:
    from featurebank.score.results import Results

TUNING = options_in(TuneOptions).keys() - options_in(SweepOptions)


@takes(RunCall)
def run_recipe(call: RunCall) -> "Results":
    """Extract features from `data`, compare or tune heads, and save a report and the best model.

    They go to the folder `output`, or else to `results`. `recipe` is a name or a TOML file, which
    the options override. `heads` compares heads as they are, and `head` tunes one.
    """
    refuse_rows(call.data, None, "`import_features` makes a bank of them.")
    return run(as_data(call.data), call.output, call.recipe, call.given)


def run(
    data: Data, output: PathLike | None, recipe: PathLike | None, typed: dict[str, Any]
) -> "Results":
    """`typed` are the options that were set, already checked."""
    given = typed if recipe is None else _overridden(load_recipe(recipe).options, typed)
    if "heads" in given and (tuning := TUNING & given.keys()):
        raise UsageError(
            f"--heads compares heads, and {flag(min(tuning))} tunes one. Choose either."
        )
    first = pick(ExtractOptions, given)
    second = pick(TuneOptions, given) if TUNING & given.keys() else pick(SweepOptions, given)
    if isinstance(second, SweepOptions):
        second = replace(second, heads=second.heads or ("ensemble",))
    if isinstance(second.folds, Passed) and (ids := ids_of(data)):
        from featurebank.cohort.given_folds import by_id

        second = replace(second, folds=Passed.of(second.folds, by_id(second.folds.value, ids)))
    # A mistake should not wait for the files.
    if given.keys() - options_in(ExtractOptions) - {"no_report", "overwrite"}:
        from featurebank.workflows.common.comparison import checked_heads

        checked_heads(second)
    folder = choose_folder(output, "results", second.overwrite)
    check_free(folder, second.overwrite)
    wanted = filter(None, [*second.features, second.against])
    check_features(wanted, folder / "bank.h5", set_names(first))

    def check(index: Index) -> None:
        from featurebank.workflows.common.comparison import check_samples

        check_samples(index, second)

    bank = update_bank(data, folder / "bank.h5", first, check=check)
    words = ["run", name_of(data)] + (["--recipe", Path(recipe).name] if recipe else [])
    extracted = replace(second, features=second.features or tuple(set_names(first)))
    origin = provenance(words, typed, first, second)
    from featurebank.workflows.common.comparison import compare_into

    return compare_into(folder, bank, extracted, origin, data, beside_logistic=bool(recipe))


def _overridden(recipe: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """An option also displaces those of the recipe's that made sense only with the old value."""
    displaced = set()
    if "heads" in given:
        displaced |= TUNING | {"params"}
    elif TUNING & given.keys() and len(recipe.get("heads", ())) == 1:  # tune the head it names
        recipe = recipe | {"head": recipe["heads"][0]}
        displaced.add("heads")
    if given.get("head", recipe.get("head")) != recipe.get("head"):
        displaced |= {"heads", "objective", "params"}
    if "hold_out" in given:
        displaced.add("test_size")
    return {name: value for name, value in recipe.items() if name not in displaced} | given
