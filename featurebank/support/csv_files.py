"""Writing CSV files in which users' text stays text."""

import re
from pathlib import Path

import pandas as pd

from featurebank.support.files import replacing

# `export` writes these before the features, and `import` knows them again.
EXPORTED = ("id", "label", "group", "split")

# What a spreadsheet would run. A plain number such as -1 is harmless, and is left alone.
FORMULA = re.compile(r"^(?=[=+\-@\t\r])(?![+-]?\d*\.?\d+$|[+-]$)")


def for_spreadsheet(table: pd.DataFrame) -> pd.DataFrame:
    """Defuse formulas: an id gets `./`, which names the same file, and other text a quote."""
    safe = table.copy(deep=False)
    for name in table.select_dtypes(exclude=["number", "bool"]):
        text, guard = table[name].astype(object), "./" if name == "id" else "'"
        risky = [cell for cell in text.unique() if isinstance(cell, str) and FORMULA.match(cell)]
        safe[name] = text.mask(text.isin(risky), guard + text[text.isin(risky)])
    return safe.set_axis(table.columns.astype(object).str.replace(FORMULA, "'", regex=True), axis=1)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    with replacing(path) as draft:
        for_spreadsheet(table).to_csv(draft, index=False, float_format="%.8g", lineterminator="\n")
