"""Python objects where the command line takes a name or a file."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from featurebank.errors import UsageError

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
TABLES = (".csv", ".tsv", ".txt", *WORKBOOKS)


class Passed(str):
    """An object under a name, so that only the code which uses it need know that it is one."""

    value: Any

    @classmethod
    def of(cls, name: str, value: object) -> "Passed":
        passed = cls(name)
        passed.value = value
        return passed


def passed(option: str, value: Any) -> Passed | tuple[Any, ...] | None:
    """The option's value if it holds objects, with a Passed for each."""
    if option in _SINGLY:
        values = list(value) if isinstance(value, list | tuple) else [value]
        is_object, wanted = _SINGLY[option]
        if all(isinstance(each, str | os.PathLike) for each in values):
            return None
        seen: Counter[str] = Counter()
        for number, each in enumerate(values):
            if isinstance(each, str | os.PathLike):
                continue
            if isinstance(each, type) or not is_object(each):
                raise wrong_type(option, each, wanted)
            seen[name := _name_of(each)] += 1
            values[number] = Passed.of(name + f"-{seen[name]}" * (seen[name] > 1), each)
        return tuple(values)
    if option not in ("labels", "groups", "folds") or isinstance(value, str | os.PathLike):
        return None
    value = list(value) if isinstance(value, Iterator) else value
    is_list = isinstance(value, list | tuple | range | Mapping)
    if option == "labels" and isinstance(value, list | tuple) and _are_files(value):
        return None
    if is_list or getattr(value, "ndim", 0) > 0 or (option == "folds" and hasattr(value, "split")):
        whole = Passed.of(type(value).__name__, value)
        return (whole,) if option == "labels" else whole
    return None


def wrong_type(argument: str, value: object, wanted: str) -> UsageError:
    kind = f"the class {value.__name__}" if isinstance(value, type) else type(value).__name__
    return UsageError(
        f"`{argument}` cannot be {'a ' * (' ' not in kind)}{kind}. It takes {wanted}."
    )


def as_path(value: Any, argument: str, wanted: str = "a path") -> Path:
    if not isinstance(value, str | os.PathLike):
        raise wrong_type(argument, value, wanted)
    return Path(value)


def _is_module(value: object) -> bool:
    return hasattr(value, "state_dict") and hasattr(value, "forward")


def _is_estimator(value: object) -> bool:
    return all(hasattr(value, method) for method in ("fit", "predict", "get_params"))


_SINGLY: dict[str, tuple[Callable[[object], bool], str]] = {
    "backbone": (_is_module, "names or instances of torch.nn.Module"),
    "weights": (_is_module, "files, folders or instances of torch.nn.Module"),
    "heads": (_is_estimator, "names or instances of scikit-learn's classifiers and regressors"),
}


def _name_of(value: Any) -> str:
    """A pipeline goes by its last step."""
    steps = getattr(value, "steps", None)
    return _name_of(steps[-1][1]) if isinstance(steps, list) else type(value).__name__


def _are_files(values: list[Any] | tuple[Any, ...]) -> bool:
    """Otherwise they are the labels themselves."""
    return all(
        isinstance(v, os.PathLike)
        or (isinstance(v, str) and (len(values) < 2 or v.lower().endswith(TABLES)))
        for v in values
    )
