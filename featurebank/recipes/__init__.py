"""Published pipelines as TOML files, whose keys are the options of `featurebank run`."""

import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from featurebank.errors import FeaturebankError, UsageError, unknown
from featurebank.options import ExtractOptions, PathLike, SweepOptions, TuneOptions
from featurebank.options.checking import checked, options_in

FILES = {path.stem: path for path in sorted(Path(__file__).parent.glob("*.toml"))}
OPTIONS = options_in(ExtractOptions, SweepOptions, TuneOptions)


@dataclass(frozen=True)
class Recipe:
    summary: str
    options: dict[str, Any]
    text: str


def load_recipe(name: PathLike) -> Recipe:
    path = FILES.get(str(name), Path(name))
    if not path.is_file():
        raise unknown("recipe (or file)", str(name), FILES)
    try:
        text = path.read_text(encoding="utf-8-sig")
        options = {
            key.lower().replace("-", "_"): value for key, value in tomllib.loads(text).items()
        }
        summary = str(options.pop("summary", ""))
        if not options:
            raise UsageError("It sets nothing. `featurebank list recipes acl` prints an example.")
        options = checked(OPTIONS, options)
    except (UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise FeaturebankError(f"The recipe {path} is not TOML in UTF-8: {error}.") from None
    except UsageError as error:
        raise UsageError(f"In the recipe {path}: {error}") from None
    return Recipe(summary, options, text)


RECIPES = {name: load_recipe(name) for name in FILES}
