"""DICOM. The modules here import pydicom, which is slow, so import them late."""

from pathlib import Path


def looks_like_dicom(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return starts_like_dicom(file.read(132))
    except OSError:
        return False


def starts_like_dicom(start: bytes) -> bool:
    # Old archives leave out the preamble, and begin with an early element of group 2 or 8.
    bare = start[:2] in (b"\2\0", b"\10\0") and start[2:4] <= b"\x16\0" and start[3:4] == b"\0"
    return start[128:132] == b"DICM" or (bare and len(start) >= 132)
