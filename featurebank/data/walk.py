"""Every file under a folder, less what operating systems and featurebank itself leave there."""

import fnmatch
import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from featurebank.errors import FeaturebankError
from featurebank.support.files import EVIDENCE_ENDINGS, EXPLAIN_TABLE

MOST_DEPTH = 64  # folders within folders; an export from a PACS has about ten
_SPARE_VISITS = 8

_SYSTEM = {"__macosx", "thumbs.db", "desktop.ini", "dicomdir", "$recycle.bin", "@eadir"}


@dataclass
class Listing:
    """Files by id, and an account of everything that was set aside."""

    files: dict[str, Path] = field(default_factory=dict)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    left_out: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def glob(patterns: Sequence[str]) -> re.Pattern[str]:
    """Matches an id if a pattern fits its path, its name or any of its folders."""
    tidy = [pattern.replace("\\", "/").removeprefix("./").strip("/") for pattern in patterns]
    forms = [form for p in tidy for form in (p, f"*/{p}", f"{p}/*", f"*/{p}/*")]
    return re.compile("|".join(map(fnmatch.translate, forms)) or "(?!)", re.IGNORECASE)


def walk(root: Path, include: Sequence[str]) -> Listing:
    """Hidden files and folders are listed only if a part of a pattern in `include` names them."""
    listing = Listing()
    parts = [part for pattern in include for part in re.split(r"[/\\]", pattern)]
    wanted = glob([part for part in parts if part != "." and _is_hidden(part)])

    visits: Counter[Path] = Counter()
    links_to: dict[Path, set[Path]] = defaultdict(set)

    def visit(folder: Path, prefix: str, above: tuple[Path, ...], links: set[Path]) -> None:
        if len(above) > MOST_DEPTH:
            raise FeaturebankError(
                f"The folders in {root / prefix.partition('/')[0]} are nested deeper than the "
                f"limit of {MOST_DEPTH}. Move the images up, or move that folder away."
            )
        plain = above[-1] / folder.name if above else folder.resolve()
        if (real := plain.resolve()) != plain:
            if any(place.parts[: len(real.parts)] == real.parts for place in above):
                listing.left_out["links that loop"].append(prefix[:-1])
                return
            links = links | {plain}
        # Each link adds one way to a folder. Only links behind links give more, up to billions.
        visits[real] += 1
        links_to[real] |= links
        if visits[real] > len(links_to[real]) + _SPARE_VISITS:
            raise FeaturebankError(
                f"Links within linked folders lead to {real} over and over, so its files would "
                "count many times. Remove the links that repeat, or give the real folder."
            )
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            listing.skipped.append((prefix[:-1] or ".", f"cannot be opened: {error.strerror}"))
            return
        names = {entry.name for entry in entries}
        if prefix and {"results.json", "duplicates.csv"} <= names:
            listing.left_out["featurebank's own output"].append(prefix[:-1])
            return
        for entry in entries:
            id_, path = prefix + entry.name, folder / entry.name
            readable = id_.encode(errors="replace").decode()
            if _is_hidden(entry.name) and not wanted.match(entry.name):
                listing.left_out["hidden and system files"].append(readable)
            elif entry.name == EXPLAIN_TABLE or entry.name.endswith(EVIDENCE_ENDINGS):
                listing.left_out["featurebank's own output"].append(readable)
            elif readable != id_:
                listing.skipped.append((readable, "its name is not valid UTF-8; rename it"))
            elif entry.is_symlink() and not path.exists():
                listing.skipped.append((id_, "a link to something that is not there"))
            elif entry.is_dir():
                visit(path, id_ + "/", (*above, real), links)
            elif entry.is_file():
                listing.files[id_] = path

    if root.is_dir():
        visit(root, "", (), set())
    else:
        listing.files[root.name] = root
    return listing


def _is_hidden(name: str) -> bool:
    return name.startswith((".", "~$")) or name.lower() in _SYSTEM
