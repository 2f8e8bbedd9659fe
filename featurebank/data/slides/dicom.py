"""A DICOM slide is a series of files: one for each level, and others that show its label."""

from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from featurebank.data.pixels.failures import decoding
from featurebank.errors import UnreadableError

if TYPE_CHECKING:
    from pydicom import Dataset

_WHOLE_SLIDE = "1.2.840.10008.5.1.4.1.1.77.1.6"
_LAST_TAG = 0x0048_0007  # TotalPixelMatrixRows; a list of every tile's place may follow


@dataclass(frozen=True)
class DicomSlide:
    files: tuple[Path, ...]  # its levels, the largest first; none if only its label is there
    others: tuple[Path, ...]  # label, overview and thumbnail
    patient: str
    is_reduced: bool  # even its largest level was made from a finer one


def is_slide_header(header: "Dataset") -> bool:
    return header.get("SOPClassUID") == _WHOLE_SLIDE


def dicom_slides(paths: Iterable[Path]) -> list[DicomSlide]:
    """The slides among one folder's files. Other files and damaged ones are passed over."""
    from pydicom.filereader import read_partial

    from featurebank.data.pixels.dicom.headers import terms

    series: dict[str, list[tuple[int, Path, str, bool]]] = defaultdict(list)
    for path in sorted(paths):
        with suppress(UnreadableError), decoding(path), path.open("rb") as file:
            header = read_partial(file, lambda tag, *_: tag > _LAST_TAG)
            if is_slide_header(header):
                kind, patient = terms(header.get("ImageType")), str(header.get("PatientID") or "")
                width = int(header.get("TotalPixelMatrixColumns") or 1) * ("VOLUME" in kind[2:3])
                key = str(header.get("SeriesInstanceUID") or path)
                series[key].append((width, path, patient.strip(), "RESAMPLED" in kind))
    slides = []
    for found in series.values():
        found.sort(key=lambda one: -one[0])
        files = tuple(path for width, path, *_ in found if width)
        others = tuple(path for width, path, *_ in found if not width)
        slides.append(DicomSlide(files, others, *found[0][2:]))
    return slides
