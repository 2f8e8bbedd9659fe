"""When two names, of classes or of patients, are the same name, and what a name's words are."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence


def words(name: str) -> list[str]:
    """'PatientID_2' gives patient, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def spelling_key(name: str) -> str:
    tidy = unicodedata.normalize("NFKC", " ".join(name.split()))
    return tidy.casefold().replace("_", " ").rstrip(".")


def cell_key(cell: str) -> str:
    """Besides, 1.0 is 1."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", spelling_key(cell))


def heading_among(name: str, headings: Iterable[str]) -> str | None:
    """The one that is meant: as written, in other case or punctuation, or without its unit."""
    if name in (headings := list(headings)):
        return name
    key = heading_key(name)
    found = [each for each in headings if heading_key(each) == key]
    found = found or [each for each in headings if heading_key(without_unit(each)) == key]
    return found[0] if len(found) == 1 else None


def without_unit(heading: str) -> str:
    return re.sub(r"[(\[].*", "", heading)


def heading_key(heading: str) -> str:
    return "".join(words(heading))


def one_spelling(names: Sequence[str]) -> list[str]:
    """Names that differ only in case, spacing or a full stop all become the commonest of them."""
    chosen: dict[str, str] = {}
    spelling = {}
    for name, _ in sorted(Counter(names).items(), key=lambda item: (-item[1], item[0])):
        tidy = unicodedata.normalize("NFC", " ".join(name.split()))
        key = spelling_key(name)
        spelling[name] = chosen.setdefault(key, tidy) if key else ""
    return [spelling[name] for name in names]


def case_matters(labels: Sequence[str]) -> list[str]:
    """Spellings that may be classes: genotypes such as Aa and aa, or short ones with no rival."""
    spellings = defaultdict(set)
    for label in filter(None, set(labels)):
        spellings[spelling_key(label)].add(label.strip(". "))
    for key, own in sorted(spellings.items()):
        genotype = re.search(r"^(?:([a-z])\1)+$|(?:^| )([a-z])/?\2$", key)
        if len(own) > 1 and (genotype or (len(spellings) == 1 and len(key) < 4)):
            return sorted(own)
    return []
