"""What the search for samples finds, and what the pixel readers make of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from featurebank.data.names import whole_file
from featurebank.spec import Slicings
from featurebank.support.ids import exam_of

ASIDES = "localisers or screen captures"  # one of the kinds that are left out


@dataclass(frozen=True)
class Source:
    """Where one picture, volume or clip lies."""

    files: tuple[Path, ...]  # several for a DICOM series, in slice order
    part: str = ""  # an archive's item ("train/7"), a DICOM file's volume or an array's order
    masks: tuple[Path, ...] = ()  # their union is the region of interest
    array: np.ndarray | None = field(default=None, compare=False)  # in place of files
    is_slide: bool = False
    microns: float | None = None  # of a pixel, as the user gave it for a slide that states none

    @property
    def file(self) -> Path | None:
        return self.files[0] if self.files else None


@dataclass(frozen=True)
class Sample:
    """One row of a bank. Unknown text is empty."""

    id: str
    views: Mapping[str, Source]  # by plane for an exam with several, else {"": source}
    frame: int | None = None  # set when each frame is a row of its own
    label: str = ""
    original: str = ""  # the label, if --recode has changed it
    group: str = ""
    split: str = ""
    header_id: str = ""  # the patient, as a DICOM header has it
    columns: Mapping[str, str] = field(default_factory=dict)  # site, scanner, sex and the like

    @property
    def source(self) -> Source:
        """That of its first view, which is usually the only one."""
        return next(iter(self.views.values()))

    @property
    def exam(self) -> str:
        return self.id if self.frame is None else exam_of(self.id)

    @property
    def origin(self) -> str:
        """What has a label and a patient: the exam, or the file if it is one volume of several."""
        return whole_file(self.exam)


@dataclass(frozen=True)
class Inventory:
    samples: list[Sample]  # sorted by id, or as they were listed
    skipped: list[tuple[str, str]] = field(default_factory=list)  # id, and why it cannot be used
    left_out: dict[str, list[str]] = field(default_factory=dict)  # by kind, what was never a sample
    groups_from: str = ""  # a short phrase; empty if there are no groups
    unit: str = "patient"  # what a group is
    label_column: str = ""  # its heading, if a table gave the labels
    unchosen: frozenset[str] = frozenset()  # the ids that --where leaves out; they have no label
    slicings: Slicings = ()  # of its arrays


@dataclass(frozen=True)
class Frame:
    """One upright, windowed image."""

    pixels: np.ndarray  # uint8, (height, width) or (height, width, 3) in RGB order
    mask: np.ndarray | None = None  # bool, (height, width)
    number: int = 0  # in its file, as `frame_numbers` counts

    @cached_property
    def grey(self) -> np.ndarray:
        if self.pixels.ndim == 2:
            return self.pixels
        import cv2

        return cv2.cvtColor(self.pixels, cv2.COLOR_RGB2GRAY)
