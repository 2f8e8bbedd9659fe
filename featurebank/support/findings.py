"""Several findings in one label: `Effusion|Mass` lists them, `Effusion=1|Mass=0` states each."""

import re
from collections.abc import Collection, Iterable, Mapping

NONE = "none"
_NO_FINDING = re.compile(r"(?i)none|nothing|nil|no[ _](findings?|abnormality)|-?")
_STATED = re.compile(r"([^|]+=[^|=]*\|)+([^|]+=[^|=]*)?")
MARKS = {  # present, absent, and not known
    **dict.fromkeys(("1", "yes", "y", "true", "x", "present", "positive", "pos"), 1),
    **dict.fromkeys(("0", "no", "n", "false", "absent", "negative", "neg"), 0),
    **dict.fromkeys(("", "-1", "u", "uncertain", "unsure", "unknown", "equivocal"), -1),
}


def stated(cells: Iterable[tuple[str, str]]) -> str:
    """A label that keeps each finding's cell as it was written, so that it can be recoded later."""
    items = [f"{name.replace('|', '/')}={re.sub('[|=]', '/', cell)}" for name, cell in cells]
    return "|".join(items) + "|" * (len(items) == 1)


def offered(columns: Mapping[str, Iterable[str]]) -> list[tuple[str, list[str]]]:
    """The option that takes the columns of 0 and 1 for findings, if there are several."""
    marks = {name: {MARKS.get(c.casefold()) for c in set(cells)} for name, cells in columns.items()}
    names = [name for name, own in marks.items() if own - {-1} == {0, 1}]
    return [("several findings", ["--label-column", ",".join(names)])] * (len(names) > 1)


def is_stated(label: str) -> bool:
    return bool(_STATED.fullmatch(label))


def cells_in(label: str, separators: str = "|") -> list[tuple[str, str]]:
    """Each finding that a label names, with its cell. In a list, `Mass?` is uncertain."""
    if is_stated(label):
        return [item.rpartition("=")[::2] for item in label.split("|") if item]
    items = (item.strip(" []'\"") for item in re.split(f"[{separators}]", label))
    named = [item for item in items if not _NO_FINDING.fullmatch(item)]
    return [(item.rstrip("? "), "-1" if item.endswith("?") else "1") for item in named]


def listed(cells: Iterable[tuple[str, str]]) -> str:
    marks = ((name, MARKS.get(cell.casefold(), -1)) for name, cell in cells)
    return "|".join(name + "?" * (mark < 0) for name, mark in marks if mark) or NONE


def present_in(label: str) -> list[str]:
    """What to count a sample under: its label, or each of its findings."""
    if "|" not in label:
        return [label]
    return [name for name, cell in cells_in(label) if MARKS.get(cell.casefold()) == 1] or [NONE]


def separator_of(labels: Collection[str]) -> str:
    """The sign that joins findings in these labels, if any does.

    A class's name may hold a comma, so one counts only where each piece is a label by itself too.
    """
    if any("|" in label for label in labels):
        return "|"
    for sign in ";,":
        lists = [[name.casefold() for name, _ in cells_in(label, sign)] for label in labels]
        alone = {names[0] for names in lists if len(names) == 1 and not names[0].isdigit()}
        if any(len(names) > 1 and alone >= set(names) for names in lists):
            return sign
    return ""
