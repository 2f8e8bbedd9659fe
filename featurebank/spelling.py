"""When two names, of classes or of patients, are the same name."""

import unicodedata
from collections import Counter
from collections.abc import Sequence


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
