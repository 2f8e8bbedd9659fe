"""What the names that people give to files, folders and classes mean."""

import re
from functools import lru_cache

PLANES = ("axial", "coronal", "sagittal")

# Listed, because a dot may be part of a name: DICOM UIDs are full of them.
EXTENSION = re.compile(
    r"\.(?:png|jpe?g|jfif|jp2|j2k|tiff?|bmp|webp|avif|gif|p[bgnp]m|dcm|dicom|dic|ima"
    r"|nii(?:\.gz)?|np[yz]|mp4|m4v|avi|mov|mpe?g|mkv|webm|wmv|ogv)(?=#|$)",
    re.IGNORECASE | re.MULTILINE,
)
_SPLITS = {
    **dict.fromkeys(["train", "training", "trainset"], "train"),
    **dict.fromkeys(["val", "valid", "validate", "validation", "valset", "dev"], "val"),
    **dict.fromkeys(["test", "testing", "testset", "holdout"], "test"),
}
_PACKAGING = re.compile(
    r"images?|imgs?|pictures?|photos?|scans?|files?|data|dataset|set|frames|slices"
    r"|volumes|videos|clips|tiles|patches|png|jpe?g|tiff?|bmp|dicoms?|dcm|nifti|nii|npy"
    r"|part|batch|fold"
)
_NUMBERED_PACKAGING = {"images", "part", "batch", "fold"}


def words(name: str) -> list[str]:
    """'PatientID_2' gives patient, id and 2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W\d_]+|\d+", spaced.casefold())


def stem(name: str) -> str:
    return EXTENSION.sub("", name)


@lru_cache(maxsize=4096)
def split_in(name: str) -> tuple[str, str]:
    """The split that a name mentions, and the rest: 'Training_benign' gives train and benign."""
    parts = words(name)
    found = [word for word in parts if word in _SPLITS]
    if len(found) != 1:
        return "", name
    # Signs belong to the rest: HER2+ is not HER2-.
    word = rf"[_ .-]?(?:(?<![a-zA-Z])|(?<=[a-z])(?=[A-Z]))(?i:{found[0]})(?![a-z])[_ .-]?"
    return _SPLITS[found[0]], re.sub(word, " ", name, count=1).strip()


def split_name(name: str) -> str:
    """'train', 'val' or 'test' for any spelling of them. Other names stay as they are."""
    split, rest = split_in(name)
    return split if split and (not rest or rest.isdigit() or is_packaging(rest)) else name


@lru_cache(maxsize=4096)
def is_packaging(folder: str) -> bool:
    """Whether a folder's name, like 'png' or 'images_002', says nothing about what it shows."""
    parts = words(folder)
    lettered = [word for word in parts if not word.isdigit()]
    if lettered != parts and not _NUMBERED_PACKAGING.intersection(lettered):
        return False  # scan_07 may hold one patient's slices
    return bool(lettered) and all(_PACKAGING.fullmatch(word) for word in lettered)
