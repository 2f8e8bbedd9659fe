"""When two names, of classes or of patients, are the same name, and what a name's words are."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Sequence


def words(name: str) -> list[str]:
    """'PatientID_2' gives patient, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def spelling_key(name: str) -> str:
    tidy = unicodedata.normalize("NFKC", " ".join(name.split()))
    return tidy.casefold().replace("_", " ").rstrip(".")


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
