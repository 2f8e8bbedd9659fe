"""What a bank holds, apart from its large arrays. docs/formats.md gives the file's layout."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from featurebank.spec import FeatureSpec

FORMAT = "featurebank"
FORMAT_VERSION = 2

SAMPLE_TEXTS = (
    "id",
    "label",
    "original",
    "group",
    "split",
    "header_id",
    "content",
    "mask",
    "stamp",
)
# What decoding finds out about a sample. Each set has its own: they depend on window and frames.
PICTURE_FACTS = ("pixel_hash", "shape", "signature")
# What a set can hold for each sample. Only "values" is always there.
SET_ARRAYS = ("values", "augmented", *PICTURE_FACTS)
# What a set keeps of a sample beside its pooled row: nothing, patches, frames or a slide's tiles.
PartKind = Literal["", "patches", "frames", "tiles"]

# What a group of samples can be, with its plural. Only the first lets a score speak of patients.
UNITS = {
    "patient": "patients",
    "lesion": "lesions",
    "slide": "slides",
    "study": "studies",
    "folder": "folders",
    "original": "originals",  # each with its augmentations
    "group": "groups",
    "exam": "exams",  # whose frames are the samples
}

EXTRACTING = "While extracting: "  # starts the warnings that hold whatever the labels are

IMPORTED = "imported"  # in place of a runtime

# How far a probe's features may move, as a share of their length.
DRIFT = {"fp32": 0.01, "fp16": 0.01, "bf16": 0.06, "int8": 0.08}  # two patients differ by about 0.2


@dataclass(frozen=True)
class Index:
    """The samples, in the order of the rows. Text is held in arrays of Python strings."""

    samples: dict[str, np.ndarray]  # by SAMPLE_TEXTS
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)  # id to reason
    groups_from: str = ""
    unit: str = "patient"  # what a group is, as one of UNITS
    warnings: tuple[str, ...] = ()  # from reading the labels and extracting, for the results
    choices: str = ""  # how samples and labels were found, as JSON, for the next extraction
    shard: str = ""  # "I/N" for one part of a larger job
    label_column: str = ""  # its heading, if a table gave the labels
    # What the folder held that never became a sample, counted by kind. A stray file is no reason
    # to write a bank again.
    left_out: dict[str, int] = field(default_factory=dict, compare=False)
    unchosen: frozenset[str] = frozenset()  # the ids that a sweep's --where leaves out; not stored

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def ids(self) -> np.ndarray:
        return self.samples["id"]

    @property
    def extraction_warnings(self) -> tuple[str, ...]:
        return tuple(text for text in self.warnings if text.startswith(EXTRACTING))

    def take(self, rows: np.ndarray) -> "Index":
        return replace(
            self,
            samples={name: values[rows] for name, values in self.samples.items()},
            columns={name: values[rows] for name, values in self.columns.items()},
        )

    def same_as(self, other: "Index") -> bool:
        def plain(index: Index) -> list[object]:
            tables = [{k: v.tolist() for k, v in t.items()} for t in (index.samples, index.columns)]
            return [tables, replace(index, samples={}, columns={})]

        return plain(self) == plain(other)

    def keys(self, spec: FeatureSpec | None = None) -> np.ndarray:
        """What identifies each row's features by this spec, wherever its file has moved."""
        content = np.where(self.samples["content"] == "", self.ids, self.samples["content"])
        return content + self.samples["mask"] if spec and spec.reading.masks else content


@dataclass(frozen=True)
class FeatureSet:
    spec: FeatureSpec | None  # None for features that were made elsewhere
    names: tuple[str, ...] = ()
    # The features of a generated image, by which a machine is checked.
    probe: np.ndarray = field(default_factory=lambda: np.empty(0, np.float32))
    runtimes: tuple[str, ...] = ()  # where its rows were computed
    seconds: float = 0  # spent on extraction
    parts: PartKind = ""

    @property
    def imported(self) -> bool:
        return IMPORTED in self.runtimes

    @property
    def augmentations(self) -> int:
        return self.spec.augment if self.spec else 0

    def reproduced_by(self, probe: np.ndarray, runtimes: Sequence[str]) -> bool:
        allowed = max(DRIFT.get(each[-4:], 0) for each in ("fp32", *runtimes, *self.runtimes))
        if probe.shape != self.probe.shape:
            return False
        if self.spec and self.spec.texture:  # these differ in scale, so each counts by itself
            return np.allclose(probe, self.probe, rtol=allowed, atol=1e-4)
        return bool(np.linalg.norm(probe - self.probe) <= allowed * np.linalg.norm(self.probe))


def texts(values: object) -> np.ndarray:
    return np.array(values, dtype=object)
