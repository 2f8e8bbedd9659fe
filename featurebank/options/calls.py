"""The arguments of each public function: its own, and its groups of options.

A function under `@takes(SweepCall)` gets one checked SweepCall. Its callers, `help()`, editors and
mypy see that class's arguments instead, and the command line makes its options from the same class.
"""

import inspect
import re
import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import KW_ONLY, Field, dataclass, field
from functools import wraps
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from featurebank import options
from featurebank.options import Names, PathLike, option
from featurebank.options.checking import Group, checked, options_in, pick, shown_default, value_type
from featurebank.options.objects import as_path

if TYPE_CHECKING:
    from numpy import ndarray
    from pandas import DataFrame
    from PIL.Image import Image

    from featurebank.classify.model import Model

    Images = PathLike | Image | Iterable[Any]

Arguments = ParamSpec("Arguments")
AnyCall = TypeVar("AnyCall", bound="Request")
Result = TypeVar("Result")

OPTIONS_HEADING = (
    "Options, in which --a-b stands for a_b. A tuple may be a list, or text with commas:"
)


@dataclass
class Request:
    given: dict[str, Any] = field(default_factory=dict, init=False)  # the options that were set

    def only(self, group: type[Group]) -> Group:
        return pick(group, self.given)


@dataclass
class FoldsCall(options.CompareOptions, options.LabelOptions, Request):
    bank: PathLike


@dataclass
class Comparing(FoldsCall):
    _: KW_ONLY
    data: options.File | None = option(None, "The bank's data folder, for --thumbnails.", "DIR")


@dataclass
class RunCall(options.ExtractOptions, options.SweepOptions, options.TuneOptions, Request):
    data: "Images"
    output: PathLike | None = None
    recipe: PathLike | None = None


@dataclass
class DemoCall(options.ExtractOptions, options.SweepOptions, Request):
    output: PathLike | None = None


@dataclass
class ExtractCall(options.ExtractOptions, Request):
    data: "Images" = "data"
    output: PathLike = "bank.h5"
    _: KW_ONLY
    shard: str | None = option(None, "Extract only part I of N; I counts from 0.", "I/N")


@dataclass
class PreviewCall(options.ViewOptions, options.FileOptions, options.LabelOptions, Request):
    data: "Images"
    output: PathLike = "preview.png"
    _: KW_ONLY
    per_class: options.Count | None = option(None, "Samples to draw from each class.", "N")


@dataclass
class SweepCall(options.SweepOptions, Comparing):
    output: PathLike | None = None


@dataclass
class TuneCall(options.TuneOptions, Comparing):
    head: str | None = None  # an option, which this function also takes by position
    output: PathLike | None = None


@dataclass
class Applying(options.PredictOptions, Request):
    model: "Model | PathLike"
    data: "Images"
    output: PathLike | None = None


@dataclass
class PredictCall(Applying):
    _: KW_ONLY
    labels: options.OrObjects = option((), "A table that gives each file's patient.", "FILE")
    id_column: str | None = option(None, "Its column that names the files.", "NAME")
    group_column: str | None = option(None, "Its column of patients.", "NAME")
    group_pattern: str | None = option(None, "Its first capture group is the patient.", "REGEX")
    groups: options.Values | None = option(None, "", python="The patient of each image.")


@dataclass
class ExplainCall(Applying):
    _: KW_ONLY
    overwrite: bool = option(False, "Replace the explanations that the folder holds.")


@dataclass
class EvaluateCall(options.ReportOptions, Applying, options.LabelOptions):
    pass


@dataclass
class ImportCall(options.RowOptions, Request):
    features: "PathLike | DataFrame | ndarray"
    bank: PathLike = "bank.h5"
    ids: PathLike | Sequence[str] | None = None
    _: KW_ONLY
    name: str | None = option(None, "The feature set's name. [default: the file's]", "NAME")
    columns: Names = option((), "Take only these columns; * stands for anything.", "NAMES")
    drop: Names = option((), "Leave out these columns.", "NAMES")
    overwrite: bool = option(False, "Replace the imported set of this name.")


def takes(
    kind: Callable[Arguments, AnyCall],
) -> Callable[[Callable[[AnyCall], Result]], Callable[Arguments, Result]]:
    signature, known = inspect.signature(kind), options_in(cast(type, kind))
    own = [n for n, p in signature.parameters.items() if p.kind is not p.KEYWORD_ONLY]

    def decorate(function: Callable[[AnyCall], Result]) -> Any:
        @wraps(function, ("__module__", "__name__", "__qualname__"))
        def public(*args: Any, **keywords: Any) -> Result:
            placed = {name: keywords.pop(name) for name in own if name in keywords}
            arguments = signature.bind(*args, **placed).arguments
            for name in {"output", "recipe", "bank"}.intersection(arguments):
                if arguments[name] is not signature.parameters[name].default:
                    as_path(
                        arguments[name], name, "a Bank or a path" if name == "bank" else "a path"
                    )
            given = checked(known, keywords | {n: v for n, v in arguments.items() if n in known})
            call = cast(Any, kind)(**arguments | given)
            call.given.update(given)
            return function(call)

        returned = function.__annotations__["return"]
        vars(public)["__signature__"] = signature.replace(return_annotation=returned)
        described = [_described(option) for option in known.values()]
        public.__doc__ = "\n".join(
            [inspect.getdoc(function) or "", "", OPTIONS_HEADING, *described]
        )
        return public

    return decorate


def _described(option: Field) -> str:
    text = re.sub(r"{(\w+)}", r"any that `featurebank list \1` shows", option.metadata["help"])
    text = f"{text} {option.metadata['python']}".strip()
    choices = getattr(value_type(option)[0], "values", ())
    text += f" One of {', '.join(choices)}." * bool(choices) + shown_default(option)
    return textwrap.indent(
        textwrap.fill(f"{option.name}: {text}", 90, subsequent_indent="  "), "  "
    )
