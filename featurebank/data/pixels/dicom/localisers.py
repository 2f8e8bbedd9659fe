"""Pictures that come with a DICOM study but are not what it is of."""

import re
from typing import Literal

from featurebank.data.pixels.dicom.headers import PROJECTIONS, StoredFrame, frame_count

Role = Literal[
    "scan",  # CT, MR or PET
    "picture",  # any other real image
    "aside",  # it says that it is a localiser, a dose page or a saved screen
    "named",  # only its series' description says so, which a long series may do for other reasons
    "capture",  # a secondary capture with no position, which beside a scan is a page of some kind
]

LONGEST_LOCALISER = 24  # slices in one plane

_LOCALISER = r"LOCALI[SZ]ER|SCOUT|TOPOGRAM|SURVIEW|SCANOGRAM"
_DOSE = r"DOSE[ _-]?(INFO|REPORT|RECORD|SUMMARY|SCREEN)|(PATIENT|EXAM)[ _]PROTOCOL"
_SCREEN = r"SCREEN[ _]?(SAVE|SHOT|CAPTURE)"
_DOSE_PAGE = re.compile(_DOSE)
_BY_TYPE = re.compile(rf"{_LOCALISER}|{_SCREEN}|SOM\d+ (PROT|TOP)|REF_IMAGE|CSA (REPORT|BLACK)")
_AUTO_ALIGN = re.compile(r"AA\w*SCOUT")  # Siemens' localiser, which is a whole volume
_BY_NAME = re.compile(rf"{_LOCALISER}|{_SCREEN}")
# Siemens, Philips and Canon type their MR localisers like any other series.
_BY_MR_NAME = re.compile(r"^(SMART)?SURVEY|LOCATOR|^(3[ _-]?PL(ANE)?[ _-]?)?LOC(?![A-Z])|\bLOC$")
_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_SCANNERS = ("CT", "MR", "PT")
_UNSPECIFIC = ("", "OT", "SC", "DOC", "SD", "SR")


def role_of(frame: StoredFrame) -> Role:
    header, kind = frame.header, frame.kind()
    modality, typed = header.get("Modality") or "", "\\".join(kind)
    # A whole CT study may be named after its protocol.
    is_ct_slice = modality == "CT" and kind[:1] == ("ORIGINAL",) and "AXIAL" in kind
    name = "" if is_ct_slice else str(header.get("SeriesDescription") or "").upper()
    if _DOSE_PAGE.search(f"{typed}\\{name}"):
        return "aside"
    if modality in PROJECTIONS:  # radiographs and ultrasound are often saved from a screen
        return "picture"
    if _BY_TYPE.search(typed) or _AUTO_ALIGN.match(name):
        return "aside"
    if modality not in _SCANNERS + _UNSPECIFIC:
        return "picture"
    is_named = _BY_NAME.search(name) or (modality == "MR" and _BY_MR_NAME.search(name))
    if is_named and "MOSAIC" not in kind and frame_count(header) <= 3 * LONGEST_LOCALISER:
        return "named"
    if str(header.get("SOPClassUID")).startswith(_SECONDARY_CAPTURE) and not frame.placement():
        return "capture" if frame_count(header) == 1 else "picture"
    return "scan" if modality in _SCANNERS else "picture"
