"""What the names that people give to files, folders and classes mean."""

import re
from functools import lru_cache

from featurebank.support.extensions import KINDS
from featurebank.support.spelling import words

IN_MEMORY = "image"  # before its position, the id of an array or a PIL image
PLANES = ("axial", "coronal", "sagittal")

# Listed, because a dot may be part of a name: DICOM UIDs are full of them.
EXTENSION = re.compile(
    rf"\.(?:{'|'.join(map(re.escape, KINDS))})(?=#|$)", re.IGNORECASE | re.MULTILINE
)
_OME = re.compile(r"\.ome(?=#|$)", re.IGNORECASE | re.MULTILINE)  # as in slide.ome.tif
_FILE_PART = re.compile(rf"({EXTENSION.pattern})#series\d+$|#(?:volume|copy)\d+$", re.IGNORECASE)
_PACKAGING = re.compile(
    r"images?|imgs?|pictures?|photos?|scans?|files?|data|dataset|set|frames|slices"
    r"|volumes|videos|clips|tiles|patches|png|jpe?g|tiff?|bmp|dicoms?|dcm|nifti|nii|npy"
    r"|nrrds?|mha|mhd|part|batch|fold"
)
_NUMBERED_PACKAGING = {"images", "part", "batch", "fold", "set"}


def stem(name: str) -> str:
    return _OME.sub("", EXTENSION.sub("", name))


def is_position(id: str) -> bool:
    return id.startswith(IN_MEMORY) and id.removeprefix(IN_MEMORY).isdigit()


def whole_file(exam: str) -> str:
    """The file's id, for one of a DICOM file's volumes or a repeat in a list; else as it is."""
    return _FILE_PART.sub(r"\1", exam) if "#" in exam else exam


@lru_cache(maxsize=4096)
def is_packaging(folder: str) -> bool:
    """Whether a folder's name, like 'png' or 'images_002', says nothing about what it shows."""
    parts = words(folder)
    if parts[-2:-1] in (["part"], ["batch"]) and parts[-1].isdigit():
        return True
    lettered = [word for word in parts if not word.isdigit()]
    if lettered != parts and not _NUMBERED_PACKAGING.intersection(lettered):
        return False  # scan_07 may hold one patient's slices
    return bool(lettered) and all(_PACKAGING.fullmatch(word) for word in lettered)
