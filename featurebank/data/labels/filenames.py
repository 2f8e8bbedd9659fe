"""The part of a file's or folder's name that stands for the patient, as a pattern."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, NamedTuple

from featurebank.data.labels import words
from featurebank.data.labels.patients import HANDFUL, MANY, Names, crowded, follows_labels, spread
from featurebank.support.giveaways import PLACE

# What differs between one patient's pictures.
_ASIDE = (
    rf"(?<![^\W_])(?:(?:img|vid|pxl)[-_](?:{words.DATE})[-_](?:wa)?\d+"
    rf"|(?:{words.DATE})(?:t?\d{{6}}|(?:[-_ t]| at )\d\d?[-_.:]\d\d[-_.:]\d\d)?"
    rf"|{words.VISIT}|{words.TIME}|{words.VIEW}|{words.ALTERED}"
    rf"|(?:slice|frame|{PLACE}|batch|class|grade)[-_ ]?\d+"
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


class _Field(NamedTuple):
    prefix: int  # where the words start that belong to it
    begin: int
    end: int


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
    keys = {exam: cut.key for exam, cut in cuts.items()}
    if worded and not worded.doubtful and not (repeating and _are_serial(keys.values())):
        return worded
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
        doubtful=not stated and crowded(keys.values()) and not _are_serial(keys.values()),
        unit="patient" if stated else "original" if altered else words.unit_in(min(counts)),
    )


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
    cuts = {}
    for style in _styles(names):
        columns = [
            {exam: fields[min(depth, len(fields) - 1)] for exam, fields in style.items()}
            for depth in range(max(map(len, style.values())))
        ]
        texts = [{e: names[e][f.begin : f.end] for e, f in column.items()} for column in columns]
        depth, alone = _patient_field(texts, classes, fewest)
        for exam, field in columns[depth].items():
            name, start = names[exam], field.begin if alone else field.prefix
            cuts[exam] = Cut(name[:start], name[start : field.end], name[field.end :])
    return cuts


def _styles(names: Names) -> Iterable[dict[str, list[_Field]]]:
    """Each name's ids, with the names sorted by the shape of what comes before the first."""
    styles: dict[str, dict[str, list[_Field]]] = defaultdict(dict)
    # Among ids of eight digits, a few look like dates.
    eights = re.findall(r"(?<!\d)\d{8}(?!\d)", " ".join(names.values()))
    dated = sum(bool(re.fullmatch(words.DATE, digits)) for digits in eights) > len(eights) / 2
    token = re.compile(r"(?!\d{8})" * (not dated) + f"{_ASIDE}|(?P<id>{_ID})", re.IGNORECASE)
    for exam, name in names.items():
        prefix, fields = 0, []
        for hit in token.finditer(name):
            if hit["id"]:
                fields.append(_Field(prefix, *hit.span()))
            else:
                prefix = hit.end()
        if fields:
            styles[re.sub(r"[^\W_]+", "a", name[fields[0].prefix : fields[0].begin])][exam] = fields
    return styles.values()


def _patient_field(fields: Sequence[Names], classes: Names, fewest: int) -> tuple[int, bool]:
    """Which of the names' ids is the patient's, and whether it needs nothing before it."""
    counts, total = [len(set(field.values())) for field in fields], len(fields[0])
    varying = [n for n, count in enumerate(counts) if count >= fewest]
    first = next((n for n in varying if not follows_labels(fields[n], classes)), len(fields) - 1)
    # An id that repeats may follow the picture's own number, or a part of the body.
    shared = [n for n in varying if HANDFUL < counts[n] < 0.7 * total and n >= first]
    shared = [n for n in shared if not any(map(_COUNTER.fullmatch, fields[n].values()))]
    chosen = shared[0] if shared and counts[first] == total else first
    wanders = chosen in shared and spread(fields[chosen], fields[0]) > 1.3
    return chosen, wanders or (fewest < HANDFUL and _are_serial(fields[chosen].values()))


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


def _are_serial(keys: Iterable[str]) -> bool:
    return median(map(number_in, keys)) >= _SERIAL


def _worded(names: Names, classes: Names, lead: str = "") -> Guess | None:
    """anna_1 and anna_2 are one patient's, but BNE_378921 and BNE_447437 one kind of cell."""
    key = _leading_words(names.values())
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
    size = len(keys) / len(counts)
    aside = sum(bool(_TELLING.match(hit[2])) for hit in hits.values()) > len(hits) / 2
    # A class has a few kinds, but many patients.
    places = {e: f"{e.partition('/')[0] * ('/' in e)}/{classes.get(e)}" for e in keys}
    many = len(counts) > HANDFUL and spread(places, keys) > 4
    many = many and max(counts.values()) < len(keys) / 3
    if size <= HANDFUL and (aside or (restarts and len(counts) > HANDFUL)):
        return Guess(lead, key, keys, told=True)
    if not restarts and (not many or all(map(str.isupper, counts))):
        return None
    is_sure = many and len(counts) > MANY and size <= 30
    return Guess(lead, key, keys, told=True, doubtful=not is_sure)


def _leading_words(names: Iterable[str]) -> str:
    """A regular expression for the words before a number, a side or the like."""
    shapes = set(re.sub(r"\d+", " ", "/".join(names).lower()).split("/"))
    spoken = [re.findall(r"[^\W\d_]+", shape) for shape in shapes]
    last = {own[-1] for own in spoken if len(own) > 1}
    ends = last if len(last) <= HANDFUL else set()  # as in anna_overview and anna_closeup
    ends |= {word for word in set().union(*spoken) if re.fullmatch(_ASIDE, word)}
    ending = rf"|[-_ ](?i:{'|'.join(sorted(ends))})(?![a-z])" if ends else ""
    return rf"[^\W\d_][^/\d.]*?(?=[-_ (]*\d|\.|${ending})"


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
