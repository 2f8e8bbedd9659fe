"""`--where`: conditions on a table's columns, which a sample must all meet."""

import operator
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from featurebank.errors import FeaturebankError, UsageError, log, some, suggestion
from featurebank.support.findings import present_in
from featurebank.support.spelling import cell_key, heading_among
from featurebank.support.units import usual_unit, values_of

_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass
class Condition:
    column: str
    sign: str
    values: list[str]

    def met_by(self, cells: Sequence[str]) -> list[bool]:
        """A blank cell meets only `COLUMN=`. One that lists findings equals each of them."""
        if self.sign in _ORDERS:
            return self._compared(cells)
        keys = {cell: set(map(cell_key, [cell, *present_in(cell)])) for cell in set(cells)}
        wanted = {cell_key(value): value for value in self.values}
        for value in (wanted[key] for key in wanted.keys() - set().union(*keys.values())):
            problem = f"No sample has {self.column} = {value or 'blank'}."
            choices = f"There are: {some(sorted(filter(None, keys)), 30)}."
            if len(wanted) == 1 and self.sign == "=":
                raise FeaturebankError(f"{problem}{suggestion(value, keys)} {choices}")
            log.warning("%s%s", problem, suggestion(value, keys))
        if self.sign == "=":
            return [not keys[cell].isdisjoint(wanted) for cell in cells]
        return [bool(cell) and keys[cell].isdisjoint(wanted) for cell in cells]

    def _compared(self, cells: Sequence[str]) -> list[bool]:
        dicom_ages = any(re.fullmatch(r"\d{3}[DWMY]", cell) for cell in set(cells))
        unit = "years" if dicom_ages else usual_unit(cells, self.column)
        numbers, [bound] = values_of(cells, unit, self.column), self.values
        if unit:
            log.info("--where compares %s in %s.", self.column, unit)
        gaps = {"", "inf", "infinity"}
        unread = (cell for cell, number in numbers.items() if number != number)
        if words := [cell for cell in unread if cell.lstrip("+-").lower() not in gaps]:
            raise FeaturebankError(
                f"--where cannot compare '{words[0]}' in the column '{self.column}' with a "
                "number. Correct it, or list the values that you want after an =."
            )
        return [_ORDERS[self.sign](numbers[cell], float(bound)) for cell in cells]


def conditions(terms: Sequence[str]) -> list[Condition]:
    """`view=PA,AP` arrives as two terms, and the second adds a value to the first."""
    found: list[Condition] = []
    for term in terms:
        if hit := re.fullmatch(r"(.+?)\s*(!=|<=|>=|=|<|>)=?\s*(.*)", term):
            found.append(Condition(hit[1], hit[2], [hit[3]]))
        elif found and found[-1].sign not in _ORDERS:
            found[-1].values.append(term)
        else:
            raise UsageError(f"--where takes COLUMN=A,B, COLUMN!=A or COLUMN>=18, not '{term}'.")
    for each in found:
        if each.sign in _ORDERS and not re.fullmatch(r"-?\d*\.?\d+", each.values[0]):
            raise UsageError(f"--where needs a plain number after {each.column}{each.sign}.")
    return found


def chosen(terms: Sequence[str], columns: Mapping[str, Sequence[str]]) -> list[bool]:
    met = []
    for condition in conditions(terms):
        if (name := heading_among(condition.column, columns)) is None:
            hint = suggestion(condition.column, columns)
            raise FeaturebankError(
                f"--where finds no column '{condition.column}'.{hint} There are: "
                f"{some(columns, 30)}. A bank keeps only numbers and categories; for any other, "
                "give the table with --labels."
            )
        met.append(condition.met_by(columns[name]))
    if not any(rows := [all(each) for each in zip(*met, strict=True)]):
        raise FeaturebankError(f"No sample meets all of --where {','.join(terms)}.")
    return rows
