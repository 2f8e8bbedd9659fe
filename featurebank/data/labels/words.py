"""The words in folder and file names that tell a split, a patient, or neither."""

import re
from functools import lru_cache

from featurebank.data.names import is_packaging
from featurebank.support.spelling import words

_SPLITS = {  # of two in one name, as in train_val, the first here counts
    "test": {"test", "testing", "testset", "holdout"},
    "external": {"external"},
    "train": {"train", "training", "trainset", "trainval"},
    "val": {"val", "valid", "validate", "validation", "valset", "dev"},
}
PERSON = "patient|person|subject|subj|participant|donor|volunteer|animal|mouse|rat|paciente"
# 'P' and 'case' may also count what lies within something else, as in slide12_p3.
PATIENT = re.compile(
    rf"(?<![a-z])(?:{PERSON}|sub|pat|pt|pid|mrn)[-_ #(]*(?:(?:id|no)[-_ ]?)?\d+"
    r"|(?<![a-z])(?:sub-[a-z]+\d+|tcga[-_]\w\w[-_][a-z\d]{4})"
    r"|^\D*?(?<![a-z])(?P<short>case[-_ #(]*\d+|p[-_]?\d{1,6}(?!\d))",
    re.IGNORECASE,
)
MONTH = (
    "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|t?ember|ober|t)?"
)
DATE = (
    r"(?:19|20)\d\d[-_.]?(?:0[1-9]|1[0-2])[-_.]?[0-3]\d|\d\d?[-_.]\d\d?[-_.](?:19|20)\d\d"
    rf"|\d\d?[-_ ]?{MONTH}[-_ ]?\d{{2,4}}|{MONTH}[-_ ]?(?:19|20)\d\d"
)
VISIT = r"(?:visit|ses|session|time(?:point)?|tp|day|week|month|year)[-_ ]?\d+|v\d"
TIME = "pre|post|before|after|early|late|base(?:line)?|final|follow[-_ ]?up|retest"
VIEW = (
    r"left|right|[lr]|o[ds]|[lr]?(?:cc|mlo)|ap|pa|lat|lateral|frontal|axial|coronal|sagittal"
    r"|flair|t\d(?:w|ce?|gd)?|dwi|adc|anat|\d{1,4}x|view[-_ ]?\d+"
)
_UNITS = {
    "lesion": "lesion|nodule",
    "slide": "slide|wsi",
    "study": "study|exam|scan|series|acc|video|clip",
    "original": "image|img|photo|picture",
}
ALTERED = (
    r"(?:aug[a-z]*|[hv]?flip[a-z]*|mirror[a-z]*|copy|original|nois[ey]|(?:zoom|blurr?|shift|shear"
    r"|cropp?|bright|resiz|scal)(?:ed?|ness)?)\d*"
    r"|rot(?:ated?|ation)?\d*(?:[-_]\d+(?=[-_]))?"
)


@lru_cache(maxsize=4096)
def split_in(name: str) -> tuple[str, str]:
    """The split that a name mentions, and the rest: 'Training_benign' gives train and benign."""
    own = set(words(name))
    found = [split for split, spellings in _SPLITS.items() if own & spellings]
    if not found or {"test", "train"} <= set(found):
        return "", name
    # Signs belong to the rest: HER2+ is not HER2-.
    either = "|".join(own & set().union(*_SPLITS.values()))
    word = rf"[_ .-]?(?:(?<![a-zA-Z])|(?<=[a-z])(?=[A-Z]))(?i:{either})(?![a-z])[_ .-]?"
    rest = re.sub(word, " ", name).strip()
    return found[0], "" if rest.isdigit() or is_packaging(rest) else rest


def mentions_split(text: str) -> bool:
    folded = text.casefold()
    return any(word in folded for spellings in _SPLITS.values() for word in spellings)


def split_name(name: str) -> str:
    """The split for any spelling of one, as Test_internal. 'not for training' stays as it is."""
    split, rest = split_in(name)
    is_split = split and (rest.lower() in ("", "internal") or split_in(words(name)[0])[0])
    return split if is_split else name


def unit_in(name: str) -> str:
    """What an id such as slide_12 stands for. One that does not say is taken for a patient's."""
    return next((unit for unit, word in _UNITS.items() if re.match(word, name, re.I)), "patient")
