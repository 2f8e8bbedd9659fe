"""The part of a file's or folder's name that stands for the patient, as a pattern."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

from featurebank.data.labels import words
from featurebank.data.labels.patients import (
    HANDFUL,
    MANY,
    Evidence,
    Names,
    clue,
    crowded,
    follows_labels,
    spread,
)
from featurebank.data.names import EXTENSION, stem

# What differs between one patient's pictures.
_ASIDE = (
    rf"(?<![^\W_])(?:(?:img|vid|pxl)[-_](?:{words.DATE})[-_](?:wa)?\d+"
    rf"|(?:{words.DATE})(?:t?\d{{6}}|(?:[-_ t]| at )\d\d?[-_.:]\d\d[-_.:]\d\d)?"
    rf"|{words.VISIT}|{words.TIME}|{words.VIEW}|{words.ALTERED}"
    rf"|(?:slice|frame|{words.PLACE}|batch|class|grade)[-_ ]?\d+"
    r"|(?:tile|patch)(?:[-_ ]?\d+)+|x[-_]?\d+[-_]?y[-_]?\d+)(?![^\W_])[\W_]*"
)
# A DICOM UID, a hash, a number before a side, or a word up to its last digit.
_ID = (
    r"(?<![^\W_])(?:[12](?:\.\d+){5,}|(?=(?:\d*[a-f]){2})[a-f\d]{8,}(?![^\W_])"
    r"|\d{4,}(?=(?:[lr]|o[ds])\d(?![^\W_]))|[^\W_]*\d)"
)
_TELLING = re.compile(rf"[\W_]*(?:{_ASIDE}|[a-z]$)", re.IGNORECASE)
_ALTERED = re.compile(rf"(?<![a-z])(?:{words.ALTERED})(?![a-z])", re.IGNORECASE)
_COUNTER = re.compile(r"\d{1,3}")
_SERIAL = 1000  # a number this large is an id by itself, whatever stands before it
_SOME = 0.1  # of the names: fewer repeats than this do not show who everyone is


class Cut(NamedTuple):
    lead: str
    key: str
    rest: str


@dataclass(frozen=True)
class Guess:
    lead: str  # two regular expressions: what comes before the patient, and the patient
    key: str
    keys: Names
    stated: bool = False
    told: bool = False  # what stands beside it is a side, a visit or the like
    doubtful: bool = False
    unit: str = "patient"

    def pattern(self, or_whole: bool = False) -> str:
        """With `or_whole`, a name that does not fit stands for itself."""
        lead = f"(?:{self.lead})?" if or_whole and self.lead else self.lead
        return f"(?:^|/){lead}({self.key}{'|[^/]+' * or_whole})[^/]*$"


def guess_patients(names: Names, classes: Names, views: Names, fewest: int = 3) -> Guess | None:
    """`views` has the folders, such as left/ and right/, in which one patient's name may recur.

    A number with fewer than `fewest` values is passed over for the next.
    """
    stated = _stated(names, classes)
    others = {exam: name for exam, name in names.items() if exam not in stated}
    cuts = _numbered(others, classes, fewest)
    repeating = _repeating(cuts, classes, views)
    worded = None if stated else _worded(others, classes)
    if not (stated or worded or repeating):  # the name may follow the picture's number
        worded = _worded(others, classes, lead=r"[^/]*?\d[-_ ]+")
    if worded and not worded.doubtful and not (repeating and _is_serial(cuts.values())):
        return worded
    keys = {exam: cut.key for exam, cut in cuts.items()}
    counts = Counter(keys.values())
    if not repeating or follows_labels(keys, classes) or len(counts) + len(stated) < 3:
        return _guess(stated, stated=True) if stated else worded
    if len(repeating) < _SOME * len(cuts):
        return worded or _guess(stated | repeating)
    altered = sum(bool(_ALTERED.search(name)) for name in others.values()) > len(others) / 5
    told = sum(bool(_TELLING.match(c.rest) or _TELLING.match(c.lead)) for c in cuts.values())
    return _guess(
        stated | cuts,
        stated=len(stated) > len(cuts),
        told=told > len(cuts) / 2,
        doubtful=not stated and crowded(keys.values()) and not _is_serial(cuts.values()),
        unit="patient" if stated else "original" if altered else words.unit_in(min(counts)),
    )


def part_of(cells: Iterable[tuple[str, str]]) -> Evidence:
    """Ids such as P01_visit1, or former file names, hold the patient only in part."""
    pairs = [(exam, cell) for exam, cell in cells if cell and not cell.isdigit()]
    guess = guess_patients({cell: stem(cell) for _, cell in pairs}, {}, {})
    files = any(EXTENSION.search(cell) for _, cell in pairs)
    if not guess or "|" in guess.lead or not (guess.stated or guess.told or files):
        return Evidence("", "patient", ())
    parts = ((exam, guess.keys.get(cell, "")) for exam, cell in pairs)
    return clue(f"its part {guess.lead}({guess.key})", "patient", parts, True)


def number_in(key: str) -> int:
    return int(re.findall(r"\d{1,18}", "0 " + key)[-1])


def _stated(names: Names, classes: Names) -> dict[str, Cut]:
    cuts = {}
    for exam, name in names.items():
        if hit := words.PATIENT.search(name):
            start, end = hit.span(hit.lastgroup or 0)
            # p16_001.png in p16_positive/ is named after a stain, and 'benign case 1' only counts.
            short = (hit["short"] or "?").lower()
            counts = short.startswith("case") and start and name[end:] in ("", ")")
            if not (counts or short in classes.get(exam, "").lower()):
                cuts[exam] = Cut(name[:start], name[start:end], name[end:])
    keys = {exam: cut.key for exam, cut in cuts.items()}
    cut_short = all(re.match(r"[a-z]+\d", cut.rest) for cut in cuts.values())
    classes_only = cut_short and (follows_labels(keys, classes) or len(set(keys.values())) < 4)
    return {} if len(set(keys.values())) < 2 or classes_only else cuts


def _numbered(names: Names, classes: Names, fewest: int) -> dict[str, Cut]:
    """Up to the first number that tells people apart, in each style of name."""
    styles: dict[str, dict[str, list[tuple[int, int, int]]]] = defaultdict(dict)
    # Among ids of eight digits, a few look like dates.
    eights = re.findall(r"(?<!\d)\d{8}(?!\d)", " ".join(names.values()))
    dated = sum(bool(re.fullmatch(words.DATE, digits)) for digits in eights) > len(eights) / 2
    field = re.compile(r"(?!\d{8})" * (not dated) + f"{_ASIDE}|(?P<id>{_ID})", re.IGNORECASE)
    for exam, name in names.items():
        start, spans = 0, []
        for hit in field.finditer(name):
            if hit["id"]:
                spans.append((start, *hit.span()))
            else:
                start = hit.end()
        if spans:
            styles[re.sub(r"[^\W_]+", "a", name[spans[0][0] : spans[0][1]])][exam] = spans
    cuts = {}
    for style in styles.values():
        places = [
            {exam: spans[min(depth, len(spans) - 1)] for exam, spans in style.items()}
            for depth in range(max(map(len, style.values())))
        ]
        columns = [{e: names[e][begin:end] for e, (_, begin, end) in at.items()} for at in places]
        counts = [len(set(column.values())) for column in columns]
        depths = [n for n, count in enumerate(counts) if count >= fewest]
        depth = next(
            (n for n in depths if not follows_labels(columns[n], classes)), len(counts) - 1
        )
        # An id that repeats may follow the picture's own number, or a part of the body.
        long = [n for n in depths if HANDFUL < counts[n] < 0.7 * len(style) and n >= depth]
        long = [n for n in long if not any(map(_COUNTER.fullmatch, columns[n].values()))]
        depth = long[0] if long and counts[depth] == len(style) else depth
        alone = (depth in long and spread(columns[depth], columns[0]) > 1.3) or (
            fewest < HANDFUL and median(map(number_in, columns[depth].values())) >= _SERIAL
        )
        for exam, (start, begin, end) in places[depth].items():
            name, start = names[exam], begin if alone else start
            cuts[exam] = Cut(name[:start], name[start:end], name[end:])
    return cuts


def _repeating(cuts: dict[str, Cut], classes: Names, views: Names) -> dict[str, Cut]:
    """The names that repeat for a reason. The 1.png of two classes are strangers."""
    leads = set(filter(re.compile(rf"(?i)\d|{_ASIDE}").search, {cut.lead for cut in cuts.values()}))
    variants = {
        exam: f"{views.get(exam, '')}/{cut.lead * (cut.lead in leads)}/{cut.rest}"
        for exam, cut in cuts.items()
    }
    kinds = Counter(key for key, _ in {(cut.key, variants[exam]) for exam, cut in cuts.items()})
    varied = {exam: cut for exam, cut in cuts.items() if kinds[cut.key] > 1}
    if varied and not follows_labels(variants, classes):
        return varied
    counts = Counter(cut.key for cut in cuts.values())
    if sum(count for count in counts.values() if count > 1) <= len(cuts) / 2:
        return {}
    # Only a long id proves anything by coming again in another folder.
    numbers = sorted(map(number_in, counts))
    bare = not any(cut.lead for cut in cuts.values()) and all(map(str.isdigit, counts))
    scattered = numbers[-1] - numbers[0] > 9 * len(counts)
    return cuts if median(numbers) > _SERIAL and (bare or scattered) else {}


def _is_serial(cuts: Iterable[Cut]) -> bool:
    return median(number_in(cut.key) for cut in cuts) >= _SERIAL


def _worded(names: Names, classes: Names, lead: str = "") -> Guess | None:
    """anna_1 and anna_2 are one patient's, but BNE_378921 and BNE_447437 one kind of cell."""
    shapes = set(re.sub(r"\d+", " ", "/".join(names.values()).lower()).split("/"))
    spoken = [re.findall(r"[^\W\d_]+", shape) for shape in shapes]
    last = {own[-1] for own in spoken if len(own) > 1}
    ends = last if len(last) <= HANDFUL else set()  # as in anna_overview and anna_closeup
    ends |= {word for word in set().union(*spoken) if re.fullmatch(_ASIDE, word)}
    key = r"[^\W\d_][^/\d.]*?(?=[-_ (]*\d|\.|$"
    key += rf"|[-_ ](?i:{'|'.join(sorted(ends))})(?![a-z]))" if ends else ")"
    match = re.compile(f"{lead}({key})(.*)").match
    hits = {exam: hit for exam, name in names.items() if (hit := match(name))}
    keys = {exam: hit[1] for exam, hit in hits.items()}
    counts = Counter(keys.values())
    hashes = sum(bool(re.fullmatch(r"(?i)[a-f]{1,3}", key)) for key in counts) > len(counts) / 2
    repeated = sum(n for key, n in counts.items() if n > 1 and not _TELLING.fullmatch(key + "_"))
    if repeated <= len(names) / 2 or hashes or follows_labels(keys, classes):
        return None
    # Each patient's pictures are counted from the start, while cells are numbered throughout.
    counted = {exam: f"{exam.rpartition('/')[0]}/{hit[2]}" for exam, hit in hits.items()}
    restarts = not lead and spread(counted, keys) > 1.5
    told = sum(bool(_TELLING.match(hit[2])) for hit in hits.values()) > len(hits) / 2
    places = {
        exam: f"{exam.partition('/')[0] * ('/' in exam)}/{classes.get(exam)}" for exam in keys
    }
    many = len(counts) > HANDFUL and spread(places, keys) > 4
    many = many and max(counts.values()) < len(keys) / 3
    if not restarts and (not many or all(map(str.isupper, counts))):
        return None
    size = len(keys) / len(counts)
    sure = size <= 30 if len(counts) > MANY else (restarts or told) and size <= HANDFUL
    return Guess(lead, key, keys, told=True, doubtful=not (many and sure))


def _guess(cuts: dict[str, Cut], **traits: Any) -> Guess:
    lead, key = _either(cut.lead for cut in cuts.values()), _either(c.key for c in cuts.values())
    keys = {exam: cut.key for exam, cut in cuts.items()}
    return Guess(f"(?:{lead})" if "|" in lead else lead, key, keys, **traits)


def _either(texts: Iterable[str]) -> str:
    """A regular expression for texts like these: their words as they are, unless those are many."""
    shapes = {re.sub(r"\d+", "0", text) for text in set(texts)}
    if len(shapes) > HANDFUL:
        shapes = {re.sub(r"[A-Za-z0]*0", "1", shape) for shape in shapes}
        shapes = {re.sub(r"[A-Za-z]+", "2", shape) for shape in shapes}
    signs = {"0": r"\d+", "1": r"[A-Za-z\d]*\d", "2": "[A-Za-z]+", "-": "-", " ": " "}
    ordered = sorted(shapes, key=lambda shape: (-len(shape), shape))
    return "|".join("".join(signs.get(c, re.escape(c)) for c in shape) for shape in ordered)
