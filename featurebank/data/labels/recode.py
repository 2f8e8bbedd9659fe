"""`--recode`: labels, findings or a finding's cells become others."""

import re
from collections.abc import Collection, Sequence

from featurebank.errors import UsageError, log, unknown
from featurebank.support import findings
from featurebank.support.spelling import cell_key


def recodings(terms: Sequence[str], labels: Collection[str] = ()) -> dict[str, str]:
    """From OLD to NEW. In `a,b=c`, which arrives as two terms, both become c.

    That is unless `a,b` is one of the labels, as `12,5` may be.
    """
    whole = {cell_key(re.sub(" *, *", ",", label)): label for label in labels if "," in label}
    changes: dict[str, str] = {}
    waiting = []
    for term in terms:
        old, equals, new = (part.strip() for part in term.rpartition("="))
        waiting.append(old if equals else new)
        if equals and (label := whole.get(cell_key(",".join(waiting)))):
            waiting = [label]
        for each in waiting * bool(equals):
            if changes.setdefault(each, new) != new:
                raise UsageError(f"--recode gives '{each}' two meanings. Keep one.")
        waiting *= not equals
    if waiting:
        raise UsageError(f"--recode takes OLD=NEW, or OLD= to unlabel, not '{waiting[0]}'.")
    return changes


def recoded(labels: Sequence[str | None], terms: Sequence[str]) -> list[str]:
    """All changes happen at once. "" is a blank cell, and None no label at all, which stays so."""
    distinct = {label for label in labels if label is not None}
    changes = recodings(terms, distinct)
    by_key = {cell_key(old): old for old in changes}
    separator, met = findings.separator_of(distinct), set[str]()

    def changed(text: str) -> str:
        met.add(text)
        # As written first: with --exact-labels, Aa and aa are two labels.
        rival = text not in changes and by_key.get(cell_key(text)) in distinct
        return changes.get(
            text if text in changes or rival else by_key.get(cell_key(text), text), text
        )

    def label_of(old: str) -> str:
        cells = findings.cells_in(old, separator) if separator else []
        if separator and not old and findings.MARKS.get(changed(old).casefold()) == 0:
            return findings.NONE
        if not cells or (len(cells) > 1 and changed(old) != old):
            return changed(old)
        cells = [(changed(name), cell) for name, cell in cells]
        if findings.is_stated(old):
            return findings.stated((name, changed(cell)) for name, cell in cells if name)
        return findings.listed(pair for pair in cells if pair[0])

    new = {label: label_of(label) for label in distinct}
    known = set(map(cell_key, met))
    for old in (old for old in changes if cell_key(old) not in known):
        if not re.fullmatch(r"[-+\d.]*", old):  # a cohort may well lack a blank or a -1
            raise unknown("label in --recode", old, sorted(t for t in met if t and "|" not in t))
        log.warning("--recode finds no label that is %s.", old or "blank")
    return ["" if label is None else new[label] for label in labels]
