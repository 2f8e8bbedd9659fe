"""From options as they were typed or passed to checked values."""

import os
from collections.abc import Mapping
from dataclasses import Field, fields
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import msgspec.inspect

from featurebank.errors import UsageError, unknown
from featurebank.options import LOCAL_DIR, flag
from featurebank.options.objects import Passed, passed, wrong_type

Group = TypeVar("Group")


def options_in(*kinds: type) -> dict[str, Field]:
    """Of groups or calls. Those of a call's first group come first."""
    groups = [group for kind in kinds for group in (*kind.__bases__, kind) if group is not object]
    declared = (field for group in groups for field in fields(group))
    return {field.name: field for field in declared if "help" in field.metadata}


def value_type(field: Field) -> tuple[msgspec.inspect.Type, bool]:
    """The type of one value of an option, and whether the option takes several."""
    info = msgspec.inspect.type_info(field.type)
    if isinstance(info, msgspec.inspect.VarTupleType):
        return info.item_type, True
    return (info.types[0] if isinstance(info, msgspec.inspect.UnionType) else info), False


def shown_default(field: Field) -> str:
    default = ",".join(field.default) if isinstance(field.default, tuple) else field.default
    return "" if default in (None, "") or default is False else f" [default: {default}]"


def checked(options: Mapping[str, Field], given: Mapping[str, Any]) -> dict[str, Any]:
    """None stands for an option that was not given."""
    for name in given:
        if name not in options:
            raise unknown("option", name, options)
    if "groups" in options and (groups := passed("groups", given.get("group_column"))):
        given = {**given, "group_column": None, "groups": groups}
    return {name: _checked(options[name], v) for name, v in given.items() if v is not None}


def pick(group: type[Group], values: Mapping[str, Any]) -> Group:
    """Make a group of those checked values that belong to it."""
    return group(**{name: values[name] for name in options_in(group) if name in values})


def _checked(field: Field, value: Any) -> Any:
    item, several = value_type(field)
    if isinstance(value, Passed):
        return value
    if isinstance(objects := passed(field.name, value), tuple):
        return tuple(
            o for v in objects for o in ([v] if isinstance(v, Passed) else _checked(field, v))
        )
    if objects:
        return objects
    if field.name == "head" and hasattr(value, "fit"):
        raise wrong_type("head", value, "a name. Compare an estimator's settings with `heads`")
    if field.name == "groups":
        raise wrong_type("groups", value, "a value per image; `group_column` names a column")
    value = value.tolist() if hasattr(value, "tolist") else value  # NumPy's arrays and numbers
    values = list(value) if several and isinstance(value, list | tuple) else [value]
    values = [os.fspath(v) if isinstance(v, os.PathLike) else v for v in values]
    values = [v.tolist() if hasattr(v, "tolist") else v for v in values]
    if field.name in ("order", "positive"):  # labels are text, though they may look like numbers
        values = [str(v).removesuffix(".0") if isinstance(v, int | float) else v for v in values]
    if values == ["none"] and field.name == "texture":
        return None
    if several and not (field.name == "order" and len(values) > 1):  # a listed grade is whole
        values = [part for v in values for part in _comma_separated(field.name, v)]
        if not values or (values == ["none"] and not field.default):  # undoes a recipe's choice
            return field.default
    if isinstance(item, msgspec.inspect.LiteralType):
        for v in values:
            if v not in item.values:
                raise unknown(flag(field.name), str(v), map(str, item.values))
    try:
        is_typed = several and isinstance(item, msgspec.inspect.FloatType)  # as "0.5,0.5,0.5"
        return msgspec.convert(values if several else values[0], field.type, strict=not is_typed)
    except msgspec.ValidationError as error:
        reason = str(error).replace("`", "").replace(" | null", "")
        raise UsageError(f"{flag(field.name)} cannot be {value!r:.80}. {reason}.") from None


def _comma_separated(name: str, value: Any) -> list[Any]:
    if not isinstance(value, str) or name == "label_column":  # only the table can tell
        return [value]
    is_path = name in ("labels", "weights", "table") or value.startswith(LOCAL_DIR)
    if is_path and Path(value.removeprefix(LOCAL_DIR)).exists():
        return [value]
    return [part.strip() for part in value.split(",") if part.strip()]
